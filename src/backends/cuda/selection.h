// Gives each task its tactics: from an engine's artifacts, from timing, or from heuristics.
#pragma once

#include "backends/cuda/tactics/tactic.h"
#include "backends/cuda/weights.h"

namespace tenon::cuda {

/// How a task is run. A prologue that the next task computes has no calls.
struct Step {
  /// The buffers that the tactic's Problem numbers from 0.
  std::vector<BufferId> buffers;
  Tactic tactic;
  Origins origins;
  Precision precision = Precision::Fp32;
};

/// Each has one step per task.
struct Steps {
  /// For any sizes, with nothing left to compile.
  std::vector<Step> general;
  /// For the typical sizes: the same, but where a tactic was tuned for them.
  std::vector<Step> typical;
};

/// Adds to `artifacts` what the chosen tactics need, and nothing of the others.
Steps select_tactics(const Weights& weights, const Gpu& gpu, const CompileOptions& options,
                     Artifacts& artifacts, Reporter& reporter);

}  // namespace tenon::cuda
