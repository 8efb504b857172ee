#include "fusion/indexing.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {
namespace {

/// The ends of the shortest runs of axes, from `from_start` and `to_start`, with equal products.
std::pair<size_t, size_t> matching_runs(const Dims& from, size_t from_start, const Dims& to,
                                        size_t to_start) {
  Expr from_product = 1;
  for (size_t i = from_start; i < from.size(); ++i) {
    from_product = from_product * from[i];
    Expr to_product = 1;
    for (size_t j = to_start; j < to.size(); ++j) {
      to_product = to_product * to[j];
      if (to_product == from_product) return {i + 1, j + 1};
    }
  }
  return {from.size(), to.size()};
}

}  // namespace

std::vector<Axis> make_axes(std::string_view prefix, const Dims& shape) {
  std::vector<Axis> axes;
  for (const Expr size : shape) {
    axes.push_back({Expr::index(text("{}{}", prefix, axes.size()), size), size});
  }
  return axes;
}

Position position_of(const std::vector<Axis>& axes) {
  Position position;
  for (const Axis& axis : axes) position.push_back(axis.extent == 1 ? 0 : axis.index);
  return position;
}

Expr total_extent(const std::vector<Axis>& axes) {
  Expr total = 1;
  for (const Axis& axis : axes) total = total * axis.extent;
  return total;
}

Expr flat_index(const std::vector<Axis>& axes) {
  Expr rank = 0;
  for (const Axis& axis : axes) rank = rank * axis.extent + axis.index;
  return rank;
}

Expr offset_of(const View& view, const Position& position) {
  Expr offset = view.offset;
  for (size_t axis = 0; axis < position.size(); ++axis) {
    offset = offset + position[axis] * view.strides[axis];
  }
  return recombine(offset);
}

Position reshaped_position(const Position& position, const Dims& from, const Dims& to) {
  if (from == to) return position;
  Position result(to.size(), 0);
  if (product(to) == 0) return result;
  for (size_t i = 0, j = 0; j < to.size();) {
    if (to[j] == 1) {
      ++j;
      continue;
    }
    const auto [from_end, to_end] = matching_runs(from, i, to, j);
    Expr linear = 0;
    for (; i < from_end; ++i) linear = linear * from[i] + position[i];
    linear = recombine(linear);
    for (size_t axis = to_end - 1; axis > j; --axis) {
      result[axis] = mod(linear, to[axis]);
      linear = floor_div(linear, to[axis]);
    }
    result[j] = linear;
    j = to_end;
  }
  return result;
}

Position operand_position(const Graph& graph, const Node& view, const Position& position) {
  const Dims& source = graph.shape(view.inputs.front());
  if (view.is<op::Reshape>()) return reshaped_position(position, view.type.shape, source);
  Position result(source.size());
  for (size_t axis = 0; axis < source.size(); ++axis) {
    if (const auto* transpose = view.as<op::Transpose>()) {
      result[transpose->permutation[axis]] = position[axis];
    } else if (const auto* slice = view.as<op::Slice>()) {
      result[axis] = slice->starts[axis] + position[axis] * slice->steps[axis];
    } else {
      // A size that may or may not be 1 gives a stride that is known at run time.
      const bool kept = source[axis] == view.type.shape[axis];
      result[axis] = kept ? position[axis] : position[axis] * less_equal(2, source[axis]);
    }
  }
  return result;
}

Expr window_position(const Window& window, size_t axis, bool transposed, Expr input_size, Expr at,
                     Expr tap, Guards& guards) {
  const auto require = [&](Expr guard) {
    if (!provably_non_negative(guard)) guards.push_back(guard);
  };
  const Expr reach = tap * window.dilations[axis] - window.pads_before[axis];
  const int64_t stride = window.strides[axis];
  if (transposed) require(-mod(at - reach, stride));
  const Expr position = transposed ? floor_div(at - reach, stride) : at * stride + reach;
  // Without padding the window stays inside, though floor divisions may hide that from a proof.
  if (transposed || window.pads_before[axis].range().max > 0) require(position);
  if (transposed || window.pads_after[axis].range().max > 0) require(input_size - 1 - position);
  return position;
}

std::optional<View> strided_view(BufferId buffer, DType dtype, Expr offset,
                                 const std::vector<Axis>& axes) {
  View view{buffer, dtype, offset, {}, {}};
  for (const Axis& axis : axes) {
    const std::optional<Expr> stride = stride_of(offset, axis.index);
    if (!stride || stride->has_index()) return std::nullopt;
    view.shape.push_back(axis.extent);
    view.strides.push_back(*stride);
    view.offset = view.offset - *stride * axis.index;
  }
  return view.offset.has_index() ? std::nullopt : std::optional(view);
}

int64_t nominal_stride(Expr offset, Expr index) {
  constexpr int64_t kOrdinarySize = 48;
  std::vector<Expr> variables;
  collect_variables(offset, variables);
  Bindings values;
  for (const Expr variable : variables) {
    const Range range = variable.range();
    values.set(variable,
               variable.has_index() ? 0 : std::clamp(kOrdinarySize, range.min, range.max));
  }
  const int64_t start = values.evaluate(offset);
  values.set(index, 1);
  return std::abs(values.evaluate(offset) - start);
}

}  // namespace tenon
