// A model that is already quantized multiplies `(cast(bytes) - zero) * scale` by the same of its
// weights, or does so in int32 without the scales. Such a product becomes one of the bytes.
#include <algorithm>
#include <map>
#include <utility>

#include "ir/rewriter.h"
#include "ir/scopes.h"
#include "passes/int8_layers.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "reference/evaluator.h"

namespace tenon::passes {
namespace {

using enum Function;

/// More nodes than quantizing a constant and moving it about takes.
constexpr int kMostDepth = 16;

/// A scale or a zero point.
struct Parameter {
  Value value;
  /// The factor's axis that it varies along, unless it is one number.
  std::optional<int64_t> axis;
};

struct Factor {
  Value bytes;
  /// Between the arithmetic and the product, in order.
  Values views;
  std::optional<Parameter> zero;
  std::optional<Parameter> scale;

  bool varies_only_along(std::optional<int64_t> axis) const {
    const auto agrees = [&](const auto& known) {
      return !known || !known->axis || known->axis == axis;
    };
    return agrees(zero) && agrees(scale);
  }
};

/// Where an axis of the view's operand is in its result, if it is still whole.
std::optional<int64_t> axis_after(const Graph& graph, const Node& view, int64_t axis) {
  if (const auto* transpose = view.as<op::Transpose>()) {
    return std::ranges::find(transpose->permutation, axis) - transpose->permutation.begin();
  }
  if (!view.is<op::Reshape>()) return std::nullopt;
  const std::span before(graph.shape(view.inputs[0]));
  const std::span after(view.type.shape);
  for (int64_t place = 0; place < std::ssize(after); ++place) {
    if (after[place] == before[axis] && product(after.first(place)) == product(before.first(axis)))
      return place;
  }
  return std::nullopt;
}

std::optional<Parameter> parameter_of(const Graph& graph, Value operand, const Values& views) {
  Parameter parameter{unbroadcast(graph, operand)};
  const Dims& shape = graph.shape(parameter.value);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == 1) continue;
    if (parameter.axis) return std::nullopt;
    parameter.axis = axis;
  }
  if (!parameter.axis) return parameter;
  for (const Value view : views) {
    parameter.axis = axis_after(graph, graph.node(view), *parameter.axis);
    if (!parameter.axis) return std::nullopt;
  }
  return parameter;
}

std::optional<Factor> factor_of(const Graph& graph, Value x) {
  Factor factor;
  for (; is_view(graph.node(x)); x = graph.node(x).inputs[0]) {
    factor.views.insert(factor.views.begin(), x);
  }
  if (graph.node(x).is<op::Cast>() && is_half(graph.dtype(x))) x = graph.node(x).inputs[0];
  if (graph.dtype(x) != DType::F32 && graph.dtype(x) != DType::I32) return std::nullopt;
  for (const auto& [function, found] : {std::pair{Mul, &factor.scale}, {Sub, &factor.zero}}) {
    const std::optional<Values> operands = operands_of(graph, x, function);
    if (!operands) continue;
    *found = parameter_of(graph, operands->back(), factor.views);
    if (!*found) return std::nullopt;
    x = operands->front();
  }
  const auto widens = [&](Value value) {
    return graph.node(value).is<op::Cast>() && is_byte(graph.dtype(graph.node(value).inputs[0]));
  };
  if (!widens(x) || factor.scale.has_value() != (graph.dtype(x) == DType::F32)) return std::nullopt;
  factor.bytes = graph.node(x).inputs[0];
  if (!factor.zero) return factor;
  // Any other number that is subtracted may have a fraction.
  const Value zero = viewed(graph, factor.zero->value);
  const bool is_zero_point =
      widens(zero) && graph.dtype(graph.node(zero).inputs[0]) == graph.dtype(factor.bytes);
  return is_zero_point ? std::optional(factor) : std::nullopt;
}

bool is_constant(const Graph& graph, Value value, int depth = 0) {
  const Node& node = graph.node(value);
  if (node.is<op::Constant>()) return true;
  return depth < kMostDepth && !node.inputs.empty() && is_pure(node.operation) &&
         symbols_needed_by(node.operation).empty() &&
         std::ranges::all_of(
             node.inputs, [&](Value x) { return is_constant(graph, x, depth + 1); });
}

Tensor evaluated(const Graph& graph, Value value) {
  if (const Tensor* constant = graph.constant(value)) return *constant;
  const Node& node = graph.node(value);
  std::vector<Tensor> operands;
  for (const Value input : node.inputs) operands.push_back(evaluated(graph, input));
  return reference::evaluate_node(node.operation, operands, node.type);
}

/// The number that a parameter is, if that is known.
std::optional<double> number_of(const Graph& graph, const Parameter& parameter) {
  if (parameter.axis || !is_constant(graph, parameter.value)) return std::nullopt;
  return evaluated(graph, parameter.value).at(0).to_double();
}

struct Factors {
  Factor x;
  Factor weights;
};

std::optional<Factors> factors_of(const Graph& graph, const Node& node) {
  const auto* conv = node.as<op::Conv>();
  if (conv != nullptr ? conv->groups != 1
                      : !node.is<op::MatMul>() || graph.type(node.inputs[1]).rank() != 2) {
    return std::nullopt;
  }
  const std::optional<Factor> x = factor_of(graph, node.inputs[0]);
  const std::optional<Factor> weights = x ? factor_of(graph, node.inputs[1]) : std::nullopt;
  if (!weights || !is_constant(graph, node.inputs[1]) || !x->varies_only_along(std::nullopt) ||
      !weights->varies_only_along(conv != nullptr ? 0 : 1)) {
    return std::nullopt;
  }
  const Dims& shape = graph.shape(node.inputs[1]);
  if (product(shape) == 0) return std::nullopt;
  // Integers may wrap, but sums that stand for floats must not.
  const int64_t terms = product(shape).value() / shape[conv != nullptr ? 0 : 1].value();
  if (x->scale && terms > INT32_MAX / (255 * 255)) return std::nullopt;
  return Factors{*x, *weights};
}

/// Weights as int8 and, per output channel, what is left of their zero points, and the sum of the
/// weights less those.
struct SignedWeights {
  Tensor bytes;
  Ints zeros;
  Ints sums;
};

SignedWeights signed_weights(const Graph& graph, const Factor& factor, int64_t axis) {
  Tensor stored = evaluated(graph, factor.bytes);
  for (const Value view : factor.views) {
    const Node& node = graph.node(view);
    stored = reference::evaluate_node(node.operation, {stored}, {stored.dtype(), node.type.shape});
  }
  const int64_t outputs = stored.shape()[axis];
  const int64_t inner = row_major_strides(stored.shape())[axis];
  const bool is_unsigned = stored.dtype() == DType::U8;
  const auto for_each_weight = [&](const auto& visit) {
    const std::span<const uint8_t> bits = stored.elements<uint8_t>();
    for (int64_t i = 0, output = 0; i < stored.size(); output = (output + 1) % outputs) {
      for (const int64_t end = i + inner; i < end; ++i) {
        visit(i, output, is_unsigned ? int{bits[i]} : int{static_cast<int8_t>(bits[i])});
      }
    }
  };

  Ints zeros =
      factor.zero ? evaluated(graph, factor.zero->value).cast(DType::I64).to_integers() : Ints{0};
  zeros.resize(outputs, zeros.front());
  // A channel whose weights fit int8 once centered needs no sum of the activations.
  Ints shifts = zeros;
  SignedWeights result{Tensor(DType::I8, stored.shape()), zeros, Ints(outputs)};
  for_each_weight([&](int64_t /*i*/, int64_t output, int weight) {
    const int64_t centered = weight - zeros[output];
    result.sums[output] += centered;
    if (centered < INT8_MIN || centered > INT8_MAX) shifts[output] = is_unsigned ? 128 : 0;
  });
  const std::span<int8_t> bytes = result.bytes.mutable_elements<int8_t>();
  for_each_weight([&](int64_t i, int64_t output, int weight) {
    bytes[i] = static_cast<int8_t>(weight - shifts[output]);
  });
  for (int64_t output = 0; output < outputs; ++output) result.zeros[output] -= shifts[output];
  return result;
}

Value bytes_of(Rewriter& rewriter, const Factor& factor) {
  Value bytes = rewriter.mapped(factor.bytes);
  for (const Value view : factor.views) {
    bytes = rewriter.add(rewriter.source().node(view).operation, {bytes});
  }
  return bytes;
}

/// sum((x - a)(w - b)) is sum(xw) - b sum(x) - a sum(w - b).
class Raiser {
 public:
  Raiser(Rewriter& rewriter, Value product, const Factors& factors)
      : emit_(rewriter),
        graph_(rewriter.source()),
        node_(graph_.node(product)),
        factors_(factors),
        axis_(summed_axis(graph_, product)),
        operation_(node_.operation),
        x_(bytes_of(rewriter, factors.x)) {
    const std::optional<Parameter>& zero = factors.x.zero;
    if (zero && number_of(graph_, *zero) != 0) zero_ = emit_.cast(aligned(*zero), DType::I32);
  }

  Value emit() {
    if (zero_) pad_with_zero_point();
    const SignedWeights weights =
        signed_weights(graph_, factors_.weights, node_.is<op::Conv>() ? 0 : 1);
    // These come first, so that the product takes the subtraction as its epilogue.
    std::optional<Value> totals;
    if (std::ranges::any_of(weights.zeros, [](int64_t zero) { return zero != 0; })) {
      totals = totals_of_x(weights.bytes.shape());
    }
    Value sums = emit_.add(operation_, {x_, emit_.constant(weights.bytes)});
    if (totals) sums = less(sums, *totals, weights.zeros);
    if (zero_) sums = less(sums, *zero_, weights.sums);
    if (!factors_.x.scale) return emit_.cast(sums, node_.type.dtype);
    const Value scale =
        emit_.map(Mul, {aligned(*factors_.x.scale), aligned(*factors_.weights.scale)});
    return emit_.cast(emit_.map(Mul, {emit_.cast(sums, DType::F32), scale}), node_.type.dtype);
  }

 private:
  /// Along the result's channels.
  Value aligned(const Parameter& parameter) {
    Dims shape(parameter.axis ? node_.type.rank() : 0, 1);
    if (parameter.axis) shape[axis_] = node_.type.shape[axis_];
    return emit_.reshape(emit_.mapped(parameter.value), shape);
  }

  Value less(Value sums, Value factor, const Ints& per_channel) {
    const Ints shape = shape_along(node_.type.rank(), axis_, std::ssize(per_channel));
    const Value constant = emit_.constant(Tensor::from_integers(DType::I32, shape, per_channel));
    return emit_.map(Sub, {sums, emit_.map(Mul, {factor, constant})});
  }

  Value totals_of_x(Ints weights_shape) {
    if (node_.is<op::MatMul>()) {
      return emit_.reduce(Reduction::Sum, emit_.cast(x_, DType::I32), {axis_});
    }
    weights_shape[0] = 1;
    Tensor ones(DType::I8, weights_shape);
    std::ranges::fill(ones.mutable_elements<int8_t>(), 1);
    return emit_.add(operation_, {x_, emit_.constant(ones)});
  }

  /// A convolution's own padding reads as 0, which is not what the zero point stands for.
  void pad_with_zero_point() {
    auto* conv = std::get_if<op::Conv>(&operation_);
    if (conv == nullptr) return;
    Window& window = conv->window;
    const Dims none(window.strides.size(), 0);
    if (window.pads_before == none && window.pads_after == none) return;
    // In the other type of byte, such a zero point is 0.
    const bool is_unsigned = emit_.dtype(x_) == DType::U8;
    if (number_of(graph_, *factors_.x.zero) == (is_unsigned ? 128 : -128)) {
      const Value flipped = emit_.map(Add, emit_.cast(x_, DType::F32), is_unsigned ? -128 : 128);
      x_ = emit_.cast(flipped, is_unsigned ? DType::I8 : DType::U8);
      zero_.reset();
      return;
    }
    op::Pad pad{std::exchange(window.pads_before, none), std::exchange(window.pads_after, none)};
    pad.before.insert(pad.before.begin(), 2, 0);
    pad.after.insert(pad.after.begin(), 2, 0);
    x_ = emit_.add(pad, {x_, emit_.cast(*zero_, emit_.dtype(x_))});
  }

  Rewriter& emit_;
  const Graph& graph_;
  const Node& node_;
  const Factors& factors_;
  int64_t axis_;
  Operator operation_;
  Value x_;
  /// Of `x_`, as int32, unless it is 0.
  std::optional<Value> zero_;
};

/// A positive scale keeps the order of the bytes, so a MaxPool can take those.
std::optional<Value> pooled_bytes(Rewriter& rewriter, const Node& node) {
  const Graph& graph = rewriter.source();
  const auto* pool = node.as<op::Pool>();
  if (pool == nullptr || pool->reduction != Reduction::Max) return std::nullopt;
  const std::optional<Factor> x = factor_of(graph, node.inputs[0]);
  if (!x || !x->scale || !x->varies_only_along(std::nullopt) ||
      !(number_of(graph, *x->scale).value_or(0) > 0)) {
    return std::nullopt;
  }
  const auto number = [&](const Parameter& parameter) {
    return rewriter.reshape(rewriter.mapped(parameter.value), {});
  };
  Value y = rewriter.cast(rewriter.add(*pool, {bytes_of(rewriter, *x)}), DType::F32);
  if (x->zero) y = rewriter.map(Sub, {y, number(*x->zero)});
  return rewriter.cast(rewriter.map(Mul, {y, number(*x->scale)}), node.type.dtype);
}

}  // namespace

Graph raise_quantized(const Graph& graph, const Wishes& wishes) {
  std::map<Value, Factors> found;
  Values products;
  for (const Value value : graph.values()) {
    if (const std::optional<Factors> factors = factors_of(graph, graph.node(value))) {
      found.emplace(value, *factors);
      products.push_back(value);
    }
  }
  if (products.empty()) return graph;
  products = worth_int8(graph, products, wishes, /*by_default=*/true);
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    if (std::ranges::binary_search(products, value)) {
      return Raiser(rewriter, value, found.at(value)).emit();
    }
    return pooled_bytes(rewriter, graph.node(value));
  });
}

}  // namespace tenon::passes
