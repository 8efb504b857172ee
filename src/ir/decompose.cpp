#include "ir/decompose.h"

#include <limits>

namespace tenon {
namespace {

using enum Function;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Value widened(Emitter& emit, Value x) { return emit.cast(x, compute_type(emit.dtype(x))); }

Value softmax(Emitter& emit, Value x, int64_t axis) {
  const Value powers = emit.map(Exp, {emit.map(Sub, {x, emit.reduce(Reduction::Max, x, {axis})})});
  const Value total = emit.reduce(Reduction::Sum, powers, {axis});
  return emit.map(Mul, {powers, emit.map(Div, {emit.scalar(emit.dtype(x), 1), total})});
}

Value norm(Emitter& emit, Value x, const op::Norm& norm) {
  if (norm.centered) x = emit.map(Sub, {x, emit.reduce(Reduction::Mean, x, norm.axes)});
  const Value variance = emit.reduce(Reduction::Mean, emit.map(Mul, {x, x}), norm.axes);
  return emit.map(Mul, {x, emit.map(Rsqrt, {emit.map(Add, variance, norm.epsilon)})});
}

Value attention(Emitter& emit, const Values& inputs, const op::Attention& attention) {
  const Value keys = emit.transpose(widened(emit, inputs[1]), {0, 1, 3, 2});
  Value scores = emit.map(Mul, emit.matmul(widened(emit, inputs[0]), keys), attention.scale);
  const DType dtype = emit.dtype(scores);
  if (inputs.size() == 4) scores = emit.map(Add, {scores, emit.cast(inputs[3], dtype)});
  if (attention.causal) {
    const Dims shape = emit.shape(scores);
    const Value query = emit.reshape(emit.add(op::Iota{shape[2]}, {}), {shape[2], 1});
    const Value visible = emit.map(LessEqual, {emit.add(op::Iota{shape[3]}, {}), query});
    scores = emit.map(Select, {visible, scores, emit.scalar(dtype, -kInfinity)});
  }
  Value weights = softmax(emit, scores, 3);
  if (attention.zero_masked_rows) {
    const Value masked = emit.map(Equal, emit.reduce(Reduction::Max, scores, {3}), -kInfinity);
    weights = emit.map(Select, {masked, emit.scalar(dtype, 0), weights});
  }
  return emit.matmul(weights, widened(emit, inputs[2]));
}

}  // namespace

std::optional<Value> decompose(Emitter& emit, const Operator& operation, const Values& inputs) {
  std::optional<Value> result;
  if (const auto* found = std::get_if<op::Softmax>(&operation)) {
    result = softmax(emit, widened(emit, inputs[0]), found->axis);
  } else if (const auto* found = std::get_if<op::Norm>(&operation)) {
    result = norm(emit, widened(emit, inputs[0]), *found);
  } else if (const auto* found = std::get_if<op::Attention>(&operation)) {
    result = attention(emit, inputs, *found);
  }
  return result ? std::optional(emit.cast(*result, emit.dtype(inputs[0]))) : std::nullopt;
}

}  // namespace tenon
