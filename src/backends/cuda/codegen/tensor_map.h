// What Hopper's tensor copy engine must know to fetch a Contraction's operands.
#pragma once

#include "backends/cuda/codegen/contraction.h"

namespace tenon::cuda {

/// Float16, copied in lines of 64 elements with the 128-byte swizzle. Axes are innermost first.
struct TensorMap {
  BufferId buffer = -1;
  /// In elements, as are the strides. The innermost stride is 1, and is left out.
  int64_t offset = 0;
  Ints sizes;
  Ints strides;
  /// What one copy fetches: a size per axis, or for windows the channels and the pixels.
  Ints box;
  /// Only for windows, per spatial axis: how far the windows' corners lie from the image's first
  /// and last pixels, and their spacing.
  Ints lower;
  Ints upper;
  Ints steps;
};

/// The maps of a, for tiles of `rows`, and of b, for tiles of `columns`, if the engine can fetch
/// both. All sizes must be static for that.
std::optional<std::pair<TensorMap, TensorMap>> tensor_maps(const Contraction& form, int rows,
                                                           int columns);

}  // namespace tenon::cuda
