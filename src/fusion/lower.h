// From a portable Graph to a Program: layout, regions, and a Kernel for each region.
#pragma once

#include <functional>

#include "fusion/program.h"

namespace tenon {

/// What lowering needs to know of a backend.
struct Target {
  /// Whether the backend takes this Conv, ConvTranspose, MatMul or Attention as a task of that
  /// kind. What it does not claim becomes Kernels, so every graph can run.
  std::function<bool(const Graph&, const Node&)> claims;
  /// Whether this convolution's ConvTask::x may have any strides that are not negative.
  /// If unset, none may.
  std::function<bool(const Graph&, const Node&)> convolves_any_layout;
  /// Whether it has a use for Task::is_prologue.
  bool takes_prologues = false;
};

/// The graph is one stage: its nodes are pure, but for inputs and plugins.
/// Without `fusion`, no task does the work of two ONNX nodes, reshapes and other views aside.
Program lower(const Graph& graph, const Target& target, bool fusion = true);

}  // namespace tenon
