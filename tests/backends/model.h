// Lowers a graph, runs it on the device under test, and compares with the reference evaluator.
#pragma once

#include "engine/device.h"
#include "support/graphs.h"

namespace tenon::test {

using Sizes = std::vector<std::pair<std::string, int64_t>>;

/// The CPU, or what the program's `--device=` names.
const Device& device_under_test();
inline bool on_cpu() { return device_under_test().kind == DeviceKind::Cpu; }

/// A Program of Kernels alone.
inline Program lower_to_kernels(const Graph& graph) {
  return lower(graph, {[](const Graph&, const Node&) { return false; }});
}

struct ModelOptions {
  /// As for `random_inputs`, as are all Sizes here.
  Sizes typical;
  int threads = 3;
  bool fusion = true;
  /// The tuner compares every tactic with the first, and a warning from it fails the test. So
  /// checking the winner checks them all.
  bool tune = true;
  bool tf32 = false;
  size_t workspace_limit = SIZE_MAX;
  std::optional<size_t> forced_tactic;
  /// Changes the Program before it is compiled. All its tasks are then Kernels.
  std::function<void(Program&)> edit;
};

class Model {
 public:
  explicit Model(Graph graph, const ModelOptions& options = {});
  explicit Model(std::string_view source, const ModelOptions& options = {})
      : Model(graph_of(source), options) {}

  std::vector<Tensor> inputs(const Sizes& sizes = {}) const { return random_inputs(graph_, sizes); }
  /// Each buffer starts out full of NaN, and a write past its end fails the test. On the CPU it
  /// also ends at a page that cannot be touched.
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

/// Compiles for the first sizes, and runs at each.
::testing::AssertionResult agrees(const Graph& graph, Tolerance tolerance = {},
                                  const std::vector<Sizes>& sizes = {{}}, bool fusion = true);

inline ::testing::AssertionResult agrees(std::string_view source, Tolerance tolerance = {}) {
  return agrees(graph_of(source), tolerance);
}

}  // namespace tenon::test
