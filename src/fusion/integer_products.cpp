#include "fusion/integer_products.h"

#include <algorithm>
#include <cstdlib>

#include "base/arithmetic.h"
#include "ir/rewriter.h"
#include "ir/view.h"

namespace tenon {
namespace {

/// Float32 has every integer up to this.
constexpr int64_t kMostExact = int64_t{1} << 24;
constexpr int64_t kMostParts = 64;
/// A cast, a subtracted zero point and a few views are all that a quantized operand has.
constexpr int kMostDepth = 8;

/// Bounds the elements of an int32 value.
std::optional<Range> range_of(const Graph& graph, Value value, int depth = 0) {
  const Node& node = graph.node(value);
  if (depth > kMostDepth) return std::nullopt;
  if (const Tensor* constant = graph.constant(value)) {
    if (constant->size() == 0) return Range{0, 0};
    const auto [least, most] = std::ranges::minmax(constant->elements<int32_t>());
    return Range{least, most};
  }
  if (is_view(node)) return range_of(graph, node.inputs[0], depth + 1);
  if (node.is<op::Cast>()) {
    const DType from = graph.dtype(node.inputs[0]);
    if (!is_integer(from) || byte_size(from) > 2) return std::nullopt;
    return Range{Scalar::lowest(from).integer, Scalar::highest(from).integer};
  }
  if (node.operation != Operator(op::Map{Function::Sub})) return std::nullopt;
  const std::optional<Range> a = range_of(graph, node.inputs[0], depth + 1);
  const std::optional<Range> b = range_of(graph, node.inputs[1], depth + 1);
  if (!a || !b) return std::nullopt;
  // A difference that wraps only gets smaller in magnitude.
  return Range{a->min - b->max, a->max - b->min};
}

std::optional<int64_t> magnitude_of(const Graph& graph, Value value) {
  const std::optional<Range> range = range_of(graph, value);
  if (!range || std::max(-range->min, range->max) > kMostExact) return std::nullopt;
  return std::max({-range->min, range->max, int64_t{1}});
}

/// The largest sum of magnitudes that one result takes from `length` positions of the summed axis.
/// `weights` is [outer, summed, inner], and a convolution sums over the last axis too.
int64_t heaviest_part(const Tensor& weights, int64_t length, bool sums_inner) {
  const int64_t summed = weights.shape()[1];
  const int64_t inner = weights.shape()[2];
  const int32_t* element = weights.elements<int32_t>().data();
  int64_t heaviest = 0;
  for (int64_t outer = 0; outer < weights.shape()[0]; ++outer) {
    for (int64_t start = 0; start < summed; start += length) {
      Ints sums(sums_inner ? 1 : inner);
      for (int64_t row = start; row < std::min(start + length, summed); ++row) {
        for (int64_t i = 0; i < inner; ++i) sums[sums_inner ? 0 : i] += std::abs(*element++);
      }
      heaviest = std::max(heaviest, std::ranges::max(sums));
    }
  }
  return heaviest;
}

class Product {
 public:
  Product(Rewriter& rewriter, const Node& node)
      : emit_(rewriter),
        source_(rewriter.source()),
        node_(node),
        conv_(node.as<op::Conv>()),
        weights_axis_(conv_ != nullptr ? 1 : source_.type(node.inputs[1]).rank() - 2),
        summed_(source_.shape(node.inputs[1])[weights_axis_]) {}

  std::optional<Value> in_float32() {
    const std::optional<int64_t> length = part_length();
    if (!length) return std::nullopt;
    if (*length >= summed_.range().max) return part(0, summed_);
    Value total = part(0, *length);
    for (int64_t start = *length; start < summed_.value(); start += *length) {
      total = emit_.map(Function::Add, {total, part(start, min(summed_ - start, *length))});
    }
    return total;
  }

 private:
  /// How many positions of the summed axis one float32 product can take.
  std::optional<int64_t> part_length() const {
    const std::optional<int64_t> first = magnitude_of(source_, node_.inputs[0]);
    const std::optional<int64_t> second = magnitude_of(source_, node_.inputs[1]);
    const Dims& shape = source_.shape(node_.inputs[1]);
    if (!first || !second || product(shape) == 0) return std::nullopt;
    const Expr inner = product(std::span(shape).subspan(weights_axis_ + 1));
    const int64_t budget = kMostExact / *first;
    const int64_t safe = budget / *second / (conv_ != nullptr ? inner.range().max : 1);
    if (summed_.range().max <= safe) return safe;
    if (!summed_.is_constant()) return std::nullopt;
    const int64_t summed = summed_.value();
    const Tensor* weights = source_.constant(node_.inputs[1]);
    for (int64_t parts = 1; parts <= kMostParts; parts += divide_up(parts, 4)) {
      const int64_t length = divide_up(summed, parts);
      if (length <= safe) return length;
      if (weights == nullptr) continue;
      const Ints folded{weights->size() / summed / inner.value(), summed, inner.value()};
      if (heaviest_part(weights->reshaped(folded), length, conv_ != nullptr) <= budget) {
        return length;
      }
    }
    return std::nullopt;
  }

  Value part(Expr start, Expr length) {
    const Value x = part_of_input(start, length);
    const Value weights = part_of(node_.inputs[1], weights_axis_, start, length);
    return emit_.cast(emit_.add(node_.operation, {x, weights}), DType::I32);
  }

  Value part_of_input(Expr start, Expr length) {
    const Value x = node_.inputs[0];
    if (conv_ == nullptr) return part_of(x, source_.type(x).rank() - 1, start, length);
    if (conv_->groups == 1) return part_of(x, 1, start, length);
    const Value whole = emit_.cast(emit_.mapped(x), DType::F32);
    if (length == summed_) return whole;
    Dims shape = source_.shape(x);
    Dims grouped = shape;
    grouped[1] = summed_;
    grouped.insert(grouped.begin() + 1, conv_->groups);
    shape[1] = length * conv_->groups;
    return emit_.reshape(emit_.slice(emit_.reshape(whole, grouped), 2, start, length), shape);
  }

  /// A constant stays one, so that a backend can repack it once.
  Value part_of(Value operand, int64_t axis, Expr start, Expr length) {
    const Tensor* constant = source_.constant(operand);
    if (constant == nullptr || !length.is_constant()) {
      return emit_.cast(emit_.slice(emit_.mapped(operand), axis, start, length), DType::F32);
    }
    Ints shape = constant->shape();
    const Ints strides = row_major_strides(shape);
    shape[axis] = length.value();
    return emit_.constant(
        constant->strided(shape, strides, start.value() * strides[axis]).cast(DType::F32));
  }

  Rewriter& emit_;
  const Graph& source_;
  const Node& node_;
  const op::Conv* conv_;
  int64_t weights_axis_;
  /// The size of the weights' axis that is summed over.
  Expr summed_;
};

bool is_integer_product(const Node& node) {
  return node.is<op::Conv, op::MatMul>() && node.type.dtype == DType::I32;
}

bool multiplies_bytes(const Graph& graph, const Node& node) {
  return is_integer_product(node) && graph.dtype(node.inputs[1]) == DType::I8;
}

Graph with_wide_factors(const Graph& graph, const Target& target) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    const Node& node = graph.node(value);
    if (!multiplies_bytes(graph, node) || target.claims(graph, node)) return std::nullopt;
    Values factors;
    for (const Value input : node.inputs) {
      const Tensor* constant = graph.constant(input);
      factors.push_back(constant != nullptr ? rewriter.constant(constant->cast(DType::I32))
                                            : rewriter.cast(rewriter.mapped(input), DType::I32));
    }
    return rewriter.add(node.operation, factors);
  });
}

}  // namespace

Graph with_float_products(const Graph& graph, const Target& target) {
  const Graph wide = with_wide_factors(graph, target);
  return Rewriter::run(wide, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    const Node& node = wide.node(value);
    if (!is_integer_product(node) || multiplies_bytes(wide, node)) return std::nullopt;
    return Product(rewriter, node).in_float32();
  });
}

}  // namespace tenon
