// The part of an epilogue that NVIDIA's precompiled kernels take: relu(x + bias + residual).
#pragma once

#include "fusion/epilogue.h"

namespace tenon::cuda {

struct LinearEpilogue {
  /// Contiguous along the channels, and the same everywhere else.
  std::optional<View> bias;
  /// Dense, in the result's order.
  std::optional<View> residual;
  bool relu = false;
  /// The last instruction that it covers, which is a cut point.
  int cut = 0;
};

/// The longest such prefix, for a result that is dense in `order`, whose last axis is the channels.
LinearEpilogue linear_prefix(const Kernel& epilogue, const AxisOrder& order);

/// Whether the view starts at a multiple of 16 bytes, as the libraries want.
bool is_aligned(const View& view);

/// The address of the view's first element. Its offset must be constant.
void* address_of(const View& view, const std::vector<void*>& addresses);

}  // namespace tenon::cuda
