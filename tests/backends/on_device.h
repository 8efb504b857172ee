// Runs a test on each device, against the reference evaluator.
#pragma once

#include "engine/context.h"
#include "support/graphs.h"

namespace tenon::test {

using Sizes = std::vector<std::pair<std::string, int64_t>>;

/// The parameter is the device. Where there is no GPU, the CUDA tests compile their kernels, and
/// skip.
class OnDevice : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
  void TearDown() override;
  bool can_run() const { return device_.present; }

  /// Tunes at `typical`, which is as for `random_inputs`. The tuner compares every tactic with the
  /// first, so a warning from it fails the test, and checking the winner checks them all.
  std::shared_ptr<const Engine> build(const Graph& graph, const Sizes& typical = {},
                                      bool fusion = true) const;

  /// Builds at the first sizes, and runs at each.
  ::testing::AssertionResult agrees(const Graph& graph, Tolerance tolerance = {},
                                    const std::vector<Sizes>& sizes = {{}},
                                    bool fusion = true) const;

 private:
  Device device_;
};

std::vector<Tensor> run(Context& context, const Graph& graph, const std::vector<Tensor>& inputs);

}  // namespace tenon::test

#define TENON_ON_EACH_DEVICE(Suite)                                   \
  class Suite : public OnDevice {};                                   \
  INSTANTIATE_TEST_SUITE_P(, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& test) { return std::string(test.param); })
