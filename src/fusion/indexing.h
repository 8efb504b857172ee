// Movement as index arithmetic: from a position in a result to the position in its operand.
#pragma once

#include "fusion/program.h"
#include "ir/view.h"

namespace tenon {

/// One expression per axis.
using Position = std::vector<Expr>;

/// Conditions that hold where each is at least 0.
using Guards = std::vector<Expr>;

/// One axis per size, named `prefix0`, `prefix1`...
std::vector<Axis> make_axes(std::string_view prefix, const Dims& shape);
/// The axes' indices, with 0 for those of extent 1.
Position position_of(const std::vector<Axis>& axes);
/// How many positions the axes have together.
Expr total_extent(const std::vector<Axis>& axes);
/// The row-major rank of the axes' position among those.
Expr flat_index(const std::vector<Axis>& axes);

Expr offset_of(const View& view, const Position& position);
/// The position in `to` with the same row-major rank as `position` has in `from`.
Position reshaped_position(const Position& position, const Dims& from, const Dims& to);

/// `view` is a node for which `is_view` holds.
Position operand_position(const Graph& graph, const Node& view, const Position& position);

/// The input's position on spatial axis `axis` that output position `at` meets at `tap`.
/// Appends the guards under which there is one.
Expr window_position(const Window& window, size_t axis, bool transposed, Expr input_size, Expr at,
                     Expr tap, Guards& guards);

/// The view that `offset` amounts to over `axes`, if it is linear in them.
std::optional<View> strided_view(BufferId buffer, DType dtype, Expr offset,
                                 const std::vector<Axis>& axes);

/// How far `offset` moves per step of `index`, at ordinary sizes. For choosing orders only.
int64_t nominal_stride(Expr offset, Expr index);

}  // namespace tenon
