// What the operators that pick or place elements by index share.
#pragma once

#include "onnx/call.h"

namespace tenon::importer {

/// An input of integers, as int64.
Value indices_input(Call& call, size_t index);
/// For an axis of `size` on which a negative index is out of range, and does not count from the
/// end.
Value without_wrapping(Call& call, Value indices, Expr size);
/// The index operands of a Gather or a Scatter of `shape`, whose leading axes are those of `tuples`
/// but for the last, which is static and lists coordinates.
Values index_operands(Call& call, Value tuples, const Dims& shape);

/// The vector of `length` zeros, with `updates` at `positions`.
Value spread_out(Call& call, Value updates, Value positions, Expr length);
/// The ascending row-major positions at which `mask` is true. Their number is read while running.
Value true_positions(Call& call, Value mask);
/// Per axis of `shape`, the coordinates of row-major `positions`.
Values coordinates_of(Call& call, Value positions, const Dims& shape);

}  // namespace tenon::importer
