// The device-independent rewrites: from an imported Graph to the portable one that engines store.
#pragma once

#include "base/reporter.h"
#include "ir/graph.h"
#include "ir/precision.h"

namespace tenon {

struct PassOptions {
  Precision precision = Precision::Fp32;
  /// Without it, nothing is folded into weights, joined with its siblings or raised to Attention.
  /// Constants are still folded, and norms, GELU and softmax raised: precision relies on that.
  bool fusion = true;
};

/// Inputs and outputs keep their names, order and types. Declined rewrites go to `detail`.
Graph optimize(Graph graph, const PassOptions& options, Reporter& reporter = Reporter::silent());

}  // namespace tenon
