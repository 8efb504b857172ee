// Chooses the two axes of a Kernel along which its tiles lie, and the size of a tile.
#pragma once

#include <optional>

#include "fusion/kernel.h"

namespace tenon::cpu {

struct TileSide {
  /// The index of an axis, unless `size` is 1.
  std::optional<Expr> axis;
  int64_t size = 1;
};

/// If the columns lie along a reduction axis and do not cover it, there is one row.
struct Tiling {
  TileSide rows;
  TileSide columns;
};

/// The Kernel is normalized, and its extents are constants other than 0. The result does not depend
/// on the number of threads, so neither does the order of a sum.
Tiling choose_tiling(const Kernel& kernel);

}  // namespace tenon::cpu
