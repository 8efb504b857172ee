// Operators that order elements, or keep some of them: how many may depend on the data.
#include "onnx/operators/selection.h"

#include <algorithm>

#include "onnx/operators/table.h"

namespace tenon::importer {
namespace {

using enum Function;

Range up_to(Expr size) { return {0, std::min(size.range().max, kAnySize.max)}; }

/// Exchanges two axes, so it is its own inverse.
Value swapped(Call& call, Value x, int64_t axis, int64_t other) {
  Ints permutation = axis_range(0, call.rank(x));
  std::swap(permutation[axis], permutation[other]);
  return call.transpose(x, permutation);
}

Operands top_k(Call& call) {
  const Value x = call.input_of_rank(0, 1);
  const int64_t last = call.rank(x) - 1;
  const int64_t axis = normal_axis(call.integer("axis", -1), call.rank(x));
  const Expr count = call.opset() < 10
                         ? call.integer("k")
                         : call.read_size(call.scalar_input(1), up_to(call.shape(x)[axis]));
  call.ignore("sorted");  // Any order will do for 0.
  const op::TopK top{count, call.flag("largest", true)};
  const Value positions = swapped(call, call.add(top, {swapped(call, x, axis, last)}), axis, last);
  return {call.take_along(x, positions, axis), positions};
}

Value is_nonzero(Call& call, Value x) {
  return call.dtype(x) == DType::Bool ? x : call.map(Not, {call.map(Equal, x, 0)});
}

Operands non_zero(Call& call) {
  const Value x = call.input(0);
  const Value positions = true_positions(call, is_nonzero(call, x));
  if (call.rank(x) == 0) return {call.broadcast(call.index(0), {0, call.shape(positions)[0]})};
  return {call.concat(coordinates_of(call, call.aligned(positions, 1, 2), call.shape(x)), 0)};
}

Operands compress(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : flattened(call, call.input(0));
  const int64_t axis = normal_axis(call.integer("axis", 0), call.rank(x));
  const Value condition = is_nonzero(call, call.input_of_rank(1, 1, 1));
  const Expr length = min(call.shape(condition)[0], call.shape(x)[axis]);
  return {call.take(x, true_positions(call, call.slice(condition, 0, 0, length)), axis)};
}

/// The distinct values of a vector, in ascending order. All NaNs are one value.
struct Classes {
  Classes(Call& call, Value keys) {
    const Expr length = call.shape(keys)[0];
    order = call.add(op::TopK{length, false}, {keys});
    const Value place = call.positions(length, 0, 1);
    const Value sorted = call.take(keys, order, 0);
    const Value before = call.take(sorted, call.map(Relu, {call.map(Sub, place, 1)}), 0);
    Value repeats = call.map(Equal, {sorted, before});
    if (is_float(call.dtype(keys))) repeats = call.map(Or, {repeats, call.map(IsNan, {before})});
    is_first = call.map(Or, {call.map(Not, {repeats}), call.map(Equal, place, 0)});
    const Value seen = call.add(op::PrefixScan{}, {call.cast(is_first, DType::I64)});
    numbers = spread_out(call, call.map(Sub, seen, 1), order, length);
  }

  /// The keys' positions, sorted stably.
  Value order;
  /// For each of `order`: whether its key differs from the one before.
  Value is_first;
  /// For each key: how many distinct ones are less.
  Value numbers;
};

/// One key for each row of a matrix, in the rows' lexicographic order. Each round numbers the
/// distinct entries, and joins neighbouring columns' numbers into one.
Value row_keys(Call& call, Value matrix) {
  constexpr int64_t kRadix = int64_t{1} << 31;
  const Expr rows = call.shape(matrix)[0];
  const Expr width = call.shape(matrix)[1];
  if (width == 1) return flattened(call, matrix);
  call.require(less(rows * width, kRadix), "it has {} elements, too many to compare along an axis",
               {rows * width});
  int64_t span = 1;
  do {
    const Dims shape = call.shape(matrix);
    const Value numbers = call.reshape(Classes(call, flattened(call, matrix)).numbers, shape);
    span *= 2;
    const Expr pairs = ceil_div(max(width, 1), span);
    const Value even =
        call.add(op::Pad{{0, 0}, {0, 2 * pairs - shape[1]}}, {numbers, call.index(0)});
    const Value high = call.map(Mul, {call.slice(even, 1, 0, pairs, 2), call.index(kRadix)});
    matrix = call.map(Add, {high, call.slice(even, 1, 1, pairs, 2)});
  } while (span < std::min(width.range().max, kRadix));
  return call.reshape(matrix, {rows});
}

Operands unique(Call& call) {
  const Value x = call.has("axis") ? call.input(0) : flattened(call, call.input(0));
  const int64_t axis = normal_axis(call.integer("axis", 0), call.rank(x));
  const Expr length = call.shape(x)[axis];
  Ints permutation = axis_range(0, call.rank(x));
  std::rotate(permutation.begin(), permutation.begin() + axis, permutation.begin() + axis + 1);
  const Value items =
      call.transpose(call.dtype(x) == DType::Bool ? call.cast(x, DType::U8) : x, permutation);
  const Classes classes(
      call, row_keys(call, call.reshape(items, {length, product(part_of(call.shape(items), 1))})));

  const bool sorts = call.flag("sorted", true);
  const Value firsts =
      sorts ? call.take(classes.order, true_positions(call, classes.is_first), 0)
            : true_positions(call, spread_out(call, classes.is_first, classes.order, length));
  const Expr count = call.shape(firsts)[0];
  Value inverse = classes.numbers;
  if (!sorts) {
    const Value places =
        spread_out(call, call.positions(count, 0, 1), call.take(inverse, firsts, 0), count);
    inverse = call.take(places, inverse, 0);
  }
  const Value counts = call.add(
      op::Scatter{{op::Gather::kIndexed}, false},
      {call.broadcast(call.index(0), {count}), call.broadcast(call.index(1), {length}), inverse});
  return {call.take(x, firsts, axis), firsts, inverse, counts};
}

}  // namespace

Value indices_input(Call& call, size_t index) {
  const Value indices = call.input(index);
  if (!is_integer(call.dtype(indices)))
    fail("indices must be integers, not {}", call.dtype(indices));
  return call.cast(indices, DType::I64);
}

Value without_wrapping(Call& call, Value indices, Expr size) {
  return call.map(Select, {call.map(Less, indices, 0), call.index(size), indices});
}

Values index_operands(Call& call, Value tuples, const Dims& shape) {
  const int64_t last = call.rank(tuples) - 1;
  Values operands;
  for (int64_t i = 0; i < call.shape(tuples)[last].value(); ++i) {
    const Value coordinate = call.squeeze(call.slice(tuples, last, i, 1), {last});
    operands.push_back(call.broadcast(call.aligned(coordinate, 0, std::ssize(shape)), shape));
  }
  return operands;
}

Value spread_out(Call& call, Value updates, Value positions, Expr length) {
  const Value zeros = call.broadcast(call.scalar(call.dtype(updates), 0), {length});
  return call.add(op::Scatter{{op::Gather::kIndexed}}, {zeros, updates, positions});
}

Value true_positions(Call& call, Value mask) {
  if (const std::optional<Tensor> known = call.folder().constant(mask)) {
    Ints positions;
    for (int64_t i = 0; i < known->size(); ++i) {
      if (known->at(i).integer != 0) positions.push_back(i);
    }
    return call.constant(Tensor::from_integers(DType::I64, {std::ssize(positions)}, positions));
  }
  mask = flattened(call, mask);
  const Expr length = call.shape(mask)[0];
  const Value seen = call.add(op::PrefixScan{}, {call.cast(mask, DType::I64)});
  // What is not wanted goes to place 0.
  const Value places = call.map(Select, {mask, seen, call.index(0)});
  const Value packed = spread_out(call, call.positions(length, 0, 1), places, length + 1);
  // The 0 before the counts is the total of an empty mask.
  const Value total = call.slice(call.add(op::Pad{{1}, {0}}, {seen, call.index(0)}), 0, length, 1);
  return call.slice(packed, 0, 1, call.read_size(total, up_to(length)));
}

Values coordinates_of(Call& call, Value positions, const Dims& shape) {
  Values coordinates(shape.size());
  for (size_t axis = shape.size() - 1; axis > 0; --axis) {
    const Value size = call.index(shape[axis]);
    const Value outer = shape[axis] == 1 ? positions : call.map(Div, {positions, size});
    coordinates[axis] = call.map(Sub, {positions, call.map(Mul, {outer, size})});
    positions = outer;
  }
  coordinates[0] = positions;
  return coordinates;
}

Rows selection_rows() {
  return {
      {"Compress", compress},
      {"NonZero", non_zero},
      {"TopK", top_k},
      {"Unique", unique, "With `axis`, fewer than 2^31 elements"},
  };
}

}  // namespace tenon::importer
