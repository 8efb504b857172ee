#include "ir/emitter.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {
namespace {

/// Whether `other` is 1 whenever `size` is, as `min(size, 512)` is.
bool is_one_with(Expr size, Expr other) {
  return size.kind() == Expr::Kind::Symbol && substitute(other, size, 1) == 1;
}

/// The largest and the smallest of the sizes that `size` is the broadcast of.
std::pair<Expr, Expr> extremes_of(Expr size) {
  const std::vector<Term> terms = size.terms();
  if (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 2) {
    const Expr gate = terms[0].factors[0];
    const Expr largest = terms[0].factors[1];
    if (gate.kind() == Expr::Kind::Min && gate.right() == 1 && largest.kind() == Expr::Kind::Max) {
      return {largest, gate.left()};
    }
  }
  return {size, size};
}

Expr broadcast_size(Expr a, Expr b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (equal(a, 1) == 0 || is_one_with(a, b)) return a;
  if (equal(b, 1) == 0 || is_one_with(b, a)) return b;
  // Either may turn out to be 1. This form has a tight range, and grows linearly in a chain.
  const auto [largest_a, smallest_a] = extremes_of(a);
  const auto [largest_b, smallest_b] = extremes_of(b);
  return max(largest_a, largest_b) * min(min(smallest_a, smallest_b), 1);
}

Dims with_rank(Dims shape, size_t rank) {
  if (shape.size() < rank) shape.insert(shape.begin(), rank - shape.size(), 1);
  return shape;
}

}  // namespace

Dims broadcast_shape(const Dims& a, const Dims& b) {
  Dims shape = with_rank(a, b.size());
  const Dims other = with_rank(b, a.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] = broadcast_size(shape[axis], other[axis]);
  }
  return shape;
}

Value Emitter::add(Operator operation, Values inputs) {
  return graph_->add(std::move(operation), std::move(inputs), origins);
}

void Emitter::require(Expr condition, std::string message, Dims values) {
  graph_->require({condition, std::move(message), std::move(values), origins});
}

Value Emitter::constant(Tensor tensor) { return graph_->add(op::Constant{std::move(tensor)}, {}); }

Value Emitter::scalar(DType dtype, double value) {
  return constant(Tensor::scalar(Scalar::of(dtype, value)));
}

Value Emitter::size_as(DType dtype, Expr size) {
  if (size.is_constant()) return constant(Tensor::scalar(Scalar::of_integer(dtype, size.value())));
  return cast(reshape(add(op::FromDims{{size}}, {}), {}), dtype);
}

Value Emitter::map(Function function, Values operands) {
  Dims common;
  for (const Value operand : operands) common = broadcast_shape(common, shape(operand));
  for (Value& operand : operands) operand = broadcast(operand, common);
  return add(op::Map{function}, std::move(operands));
}

Value Emitter::map(Function function, Value x, double literal) {
  return map(function, {x, scalar(dtype(x), literal)});
}

Value Emitter::cast(Value x, DType to) { return dtype(x) == to ? x : add(op::Cast{to}, {x}); }

Value Emitter::reshape(Value x, Dims shape) {
  return graph_->shape(x) == shape ? x : add(op::Reshape{std::move(shape)}, {x});
}

Value Emitter::transpose(Value x, Ints permutation) {
  bool moves = std::ssize(permutation) != rank(x);
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) moves |= permutation[axis] != axis;
  return moves ? add(op::Transpose{std::move(permutation)}, {x}) : x;
}

Value Emitter::broadcast(Value x, const Dims& shape) {
  Dims target = shape;  // `shape` may refer into the graph.
  x = reshape(x, with_rank(graph_->shape(x), target.size()));
  return graph_->shape(x) == target ? x : add(op::Broadcast{std::move(target)}, {x});
}

Value Emitter::slice(Value x, int64_t axis, Expr start, Expr size, int64_t step) {
  op::Slice slice{Dims(rank(x), 0), Ints(rank(x), 1), shape(x)};
  if (start == 0 && step == 1 && size == slice.shape[axis]) return x;
  slice.starts[axis] = start;
  slice.steps[axis] = step;
  slice.shape[axis] = size;
  return add(std::move(slice), {x});
}

Value Emitter::reduce(Reduction reduction, Value x, Ints axes) {
  std::ranges::sort(axes);
  return axes.empty() ? x : add(op::Reduce{reduction, std::move(axes)}, {x});
}

Value Emitter::matmul(Value a, Value b) {
  if (rank(a) == 0 || rank(b) == 0) fail("a matrix product cannot take a scalar");
  if (rank(a) == 1 || rank(b) == 1) {
    const Value whole = matmul(rank(a) == 1 ? reshape(a, {1, shape(a)[0]}) : a,
                               rank(b) == 1 ? reshape(b, {shape(b)[0], 1}) : b);
    Dims result = shape(whole);
    if (rank(a) == 1) result.erase(result.end() - 2);
    if (rank(b) == 1) result.pop_back();
    return reshape(whole, result);
  }
  if (rank(b) == 2) return add(op::MatMul{}, {a, b});
  const Dims left = shape(a);
  const Dims right = shape(b);
  const Dims batch =
      broadcast_shape({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto batched = [&](Value matrix, const Dims& own) {
    Dims target = batch;
    target.insert(target.end(), own.end() - 2, own.end());
    return broadcast(matrix, target);
  };
  return add(op::MatMul{}, {batched(a, left), batched(b, right)});
}

}  // namespace tenon
