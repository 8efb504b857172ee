// Tensors of positions, as models build them from Iota and sizes, read as index expressions.
#pragma once

#include "ir/graph.h"

namespace tenon::passes {

/// One index variable for each axis of `shape`, or 0 where the size is 1.
Dims any_position(const Dims& shape);

/// The element of the int64 or bool `value` at `position`, if a short expression gives it.
/// The expression's arithmetic does not wrap.
std::optional<Expr> formula_of(const Graph& graph, Value value, const Dims& position);

/// Neighbouring axes that a reshape turns into other neighbouring axes.
struct AxisGroup {
  Ints from;
  Ints to;
};

/// The smallest such groups, without the axes of size 1. Nothing if the sizes are not provably
/// equal in total, or are 0.
std::optional<std::vector<AxisGroup>> regroup(const Dims& from, const Dims& to);

}  // namespace tenon::passes
