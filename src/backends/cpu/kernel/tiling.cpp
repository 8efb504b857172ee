#include "backends/cpu/kernel/tiling.h"

#include <algorithm>
#include <numeric>

#include "backends/cpu/loops/loop.h"

namespace tenon::cpu {
namespace {

/// Long enough to hide the dispatch; short enough for several tiles to fit the first-level cache.
constexpr int64_t kTileElements = 1024;
/// Up to this length a reduced row stays whole, so that later phases find its values.
constexpr int64_t kLongestKeptRow = 8192;
/// Fewer elements than this do not fill a vector.
constexpr int64_t kShort = 8;
/// Two cache lines of float32.
constexpr int64_t kFewestColumns = 32;

int64_t extent(const Axis& axis) { return axis.extent.value(); }

TileSide side(const Axis* axis, int64_t most) {
  if (axis == nullptr || most <= 1) return {};
  return {axis->index, std::min(extent(*axis), most)};
}

/// Covers an axis that is a little too long, rather than leave a short tile over.
TileSide columns_along(const Axis& axis) {
  return side(&axis, extent(axis) <= 2 * kTileElements ? extent(axis) : kTileElements);
}

/// Fills the tile up with rows, if possible to a size that loops can work on in place.
Tiling with_rows(const TileSide& columns, const Axis* axis) {
  const int64_t unit = kPadding / std::gcd<int64_t>(columns.size, kPadding);
  const int64_t most = kTileElements / columns.size;
  const bool covers = axis != nullptr && extent(*axis) <= most;
  return {side(axis, covers || most < unit ? most : most / unit * unit), columns};
}

/// The innermost of `axes`, unless that makes a tiny tile and another is longer.
const Axis* next_axis(std::span<const Axis> axes, int64_t columns) {
  if (axes.empty()) return nullptr;
  if (extent(axes.back()) * columns >= kTileElements / 8) return &axes.back();
  return &*std::ranges::max_element(axes.rbegin(), axes.rend(), {}, extent);
}

bool is_contiguous(const Instruction& load, const Axis& axis) {
  return stride_of(load.index, axis.index) == Expr(1);
}

/// Whether a load that varies along both axes is contiguous along the first.
bool prefers(const Kernel& kernel, const Axis& first, const Axis& second) {
  return std::ranges::any_of(kernel.body, [&](const Instruction& load) {
    return load.opcode == Opcode::Load && is_contiguous(load, first) &&
           depends_on(load.index, second.index) && !is_contiguous(load, second);
  });
}

std::span<const Axis> outer(const std::vector<Axis>& axes) {
  return std::span(axes).first(axes.size() - 1);
}

/// A parallel axis along which a load is contiguous, where the store is so along the last.
const Axis* transposed_axis(const Kernel& kernel) {
  for (const Axis& axis : outer(kernel.parallel)) {
    if (prefers(kernel, axis, kernel.parallel.back())) return &axis;
  }
  return nullptr;
}

/// Columns for a tile that is to have `height` rows, or as many of them as fit.
TileSide columns_under(int64_t height, const Axis& axis) {
  const int64_t fitting = kTileElements / height / kPadding * kPadding;
  return side(&axis, std::max(kFewestColumns, fitting));
}

Tiling pointwise_tiling(const Kernel& kernel) {
  if (kernel.parallel.empty()) return {};
  const Axis& last = kernel.parallel.back();
  if (const Axis* axis = transposed_axis(kernel)) {
    return with_rows(columns_under(extent(*axis), last), axis);
  }
  const TileSide columns = columns_along(last);
  return with_rows(columns, next_axis(outer(kernel.parallel), columns.size));
}

/// Each row of the tile is reduced, or a part of it.
Tiling row_tiling(const Kernel& kernel) {
  const Axis& last = kernel.reduce.back();
  if (extent(last) > kLongestKeptRow) return {{}, side(&last, kTileElements)};
  const auto others = outer(kernel.reduce);
  return with_rows(side(&last, kLongestKeptRow),
                   next_axis(others.empty() ? kernel.parallel : others, extent(last)));
}

/// Each column of the tile belongs to another result.
Tiling column_tiling(const Kernel& kernel) {
  const Axis& last = kernel.parallel.back();
  const bool revisits = std::ranges::any_of(kernel.stores, &Store::inner);
  if (revisits && kernel.reduce.size() == 1 &&
      extent(kernel.reduce[0]) <= kLongestKeptRow / kFewestColumns) {
    const int64_t height = extent(kernel.reduce[0]);
    return {side(kernel.reduce.data(), height), columns_under(height, last)};
  }
  // There is more to load than to store, so it is the store that gets transposed.
  if (const Axis* axis = transposed_axis(kernel); axis != nullptr && extent(*axis) >= kShort) {
    return with_rows(columns_along(*axis), &last);
  }
  const TileSide columns = columns_along(last);
  const Axis* parallel = next_axis(outer(kernel.parallel), columns.size);
  const Axis* reduced = next_axis(kernel.reduce, columns.size);
  const bool longer = parallel == nullptr || extent(*reduced) > extent(*parallel);
  return with_rows(columns, longer ? reduced : parallel);
}

bool reduces_rows(const Kernel& kernel) {
  if (kernel.parallel.empty()) return true;
  const Axis& reduced = kernel.reduce.back();
  const Axis& parallel = kernel.parallel.back();
  if (extent(reduced) < kShort) return false;
  return prefers(kernel, reduced, parallel) || !prefers(kernel, parallel, reduced);
}

}  // namespace

Tiling choose_tiling(const Kernel& kernel) {
  if (kernel.reduce.empty()) return pointwise_tiling(kernel);
  return reduces_rows(kernel) ? row_tiling(kernel) : column_tiling(kernel);
}

}  // namespace tenon::cpu
