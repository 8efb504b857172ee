// Gives each task its tactics: from an engine's artifacts, from timing, or from heuristics.
#pragma once

#include "backends/cuda/tactics/tactic.h"
#include "backends/cuda/weights.h"

namespace tenon::cuda {

struct Step {
  /// The buffers that the tactics' Problem numbers from 0.
  std::vector<BufferId> buffers;
  /// For any sizes, with nothing left to compile.
  Tactic general;
  /// For the typical sizes: the same, unless a tactic was tuned for them.
  Tactic typical;
  Origins origins;
  Precision precision = Precision::Fp32;
};

/// One step per task. Adds to `artifacts` what the chosen tactics need, and nothing of the others.
std::vector<Step> select_tactics(const Weights& weights, const Gpu& gpu,
                                 const CompileOptions& options, Artifacts& artifacts,
                                 Reporter& reporter);

}  // namespace tenon::cuda
