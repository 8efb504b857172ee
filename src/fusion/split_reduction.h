// Spreads a few long reductions over many workers.
#pragma once

#include <optional>

#include "fusion/kernel.h"

namespace tenon {

struct SplitReduction {
  /// Normalized, to be run in order. They keep partial results in the scratch buffer.
  std::vector<Kernel> kernels;
  DType scratch_type = DType::F32;
  Expr scratch_elements;
};

/// Each Reduce becomes two kernels: one that reduces `chunks` parts of the first reduction axis
/// apart, and one that combines them. Gives nothing for a kernel whose Reduces differ in type, or
/// that has both inner and outer stores.
std::optional<SplitReduction> split_reduction(Kernel kernel, int64_t chunks, BufferId scratch);

}  // namespace tenon
