// Lowers a graph, runs it on the CPU backend, and compares with the reference evaluator.
#pragma once

#include "plan/backend.h"
#include "support/graphs.h"

namespace tenon::test {

using Sizes = std::vector<std::pair<std::string, int64_t>>;

class CpuModel {
 public:
  /// `typical` and `sizes` below are as for `random_inputs`.
  explicit CpuModel(std::string_view source, const Sizes& typical = {}, int threads = 3);

  std::vector<Tensor> inputs(const Sizes& sizes = {}) const { return random_inputs(graph_, sizes); }
  /// Each buffer ends at a page that cannot be touched, and starts out full of NaN.
  std::vector<Tensor> run(const std::vector<Tensor>& inputs, Queue* queue = nullptr) const;

  ::testing::AssertionResult agrees(const std::vector<Tensor>& inputs,
                                    Tolerance tolerance = {}) const;
  ::testing::AssertionResult agrees_at(const Sizes& sizes, Tolerance tolerance = {}) const {
    return agrees(inputs(sizes), tolerance);
  }

  const Plan& plan() const { return *plan_; }
  /// Such as "conv pointwise".
  std::string kinds() const;

 private:
  Bindings sizes_of(const std::vector<Tensor>& inputs) const;

  Graph graph_;
  std::shared_ptr<const Program> program_;
  std::unique_ptr<Plan> plan_;
  std::unique_ptr<Queue> queue_;
};

inline ::testing::AssertionResult agrees(std::string_view source, Tolerance tolerance = {}) {
  return CpuModel(source).agrees_at({}, tolerance);
}

}  // namespace tenon::test
