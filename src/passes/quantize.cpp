// Turns float32 products into products of bytes, from the ranges that calibration found.
#include <algorithm>
#include <map>

#include "ir/rewriter.h"
#include "passes/int8_layers.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/quantize_weights.h"

namespace tenon::passes {
namespace {

using enum Function;

/// One number, or one for each channel.
using Factors = std::vector<double>;

/// Below this, the reciprocal of a step could overflow.
constexpr double kLeastThreshold = 1e-30;
/// How far back a tensor's sign is sought, and a quantization moved.
constexpr int kMostDepth = 8;

Factors times(const Factors& a, const Factors& b) {
  Factors result(std::max(a.size(), b.size()));
  for (size_t i = 0; i < result.size(); ++i) result[i] = a[i % a.size()] * b[i % b.size()];
  return result;
}

bool is_never_negative(const Graph& graph, Value x, int depth = 0) {
  const Node& node = graph.node(x);
  if (const std::optional<double> literal = literal_of(graph, x)) return *literal >= 0;
  if (depth > kMostDepth) return false;
  const auto holds = [&](Value operand) { return is_never_negative(graph, operand, depth + 1); };
  if (const auto* map = node.as<op::Map>()) {
    const Function function = map->function;
    if (function == Relu || function == Sigmoid || function == Abs || function == Exp) return true;
    if (function == Max) return std::ranges::any_of(node.inputs, holds);
    if (function != Min && function != Add && function != Mul && function != Div) return false;
  } else if (!is_view(node) && !node.is<op::Pool, op::Reduce, op::Concat, op::Pad>()) {
    return node.is<op::Softmax>();
  }
  return std::ranges::all_of(node.inputs, holds);
}

/// How a tensor is held in 8 bits. Its zero point is 0.
struct Coding {
  DType type = DType::I8;
  int64_t axis = 0;
  Factors steps;
  std::vector<float> means;

  double highest() const { return type == DType::U8 ? 255 : 127; }
};

struct Layer {
  Value product;
  QuantizedWeights weights;
  /// In the new graph.
  Value sums;
};

class Quantizer {
 public:
  Quantizer(const Graph& graph, const Wishes& wishes, bool fusion)
      : graph_(graph), uses_(graph), wishes_(wishes), fusion_(fusion) {
    for (const Value value : graph.values()) explain_if_unfit(value);
    const bool by_default = wishes.precision() == Precision::Int8;
    for (const Value product : int8_layers(graph, wishes, by_default)) {
      const std::string_view problem = choose(product);
      if (!problem.empty()) wishes.explain(graph.node(product), problem);
    }
  }

  std::optional<Value> rewrite(Rewriter& rewriter, Value value) {
    emit_ = &rewriter;
    const Node& node = graph_.node(value);
    if (const auto exit = exits_.find(value); exit != exits_.end()) sum(layers_.at(exit->second));
    const auto coding = codings_.find(value);
    if (!layers_.contains(value) && coding == codings_.end()) return std::nullopt;

    rewriter.origins = node.origins;
    current_ = {value, layers_.contains(value)
                           ? dequantized(value, {1})
                           : rewriter.add(node.operation, rewriter.mapped(node.inputs))};
    if (coding == codings_.end()) return current_.second;
    const bool is_alone = is_only_bytes(value);
    const Value bytes = bytes_[value] = quantized(value, coding->second, is_alone ? 0 : kMostDepth);
    if (!is_alone) return current_.second;
    shared_[value] = bytes;
    return scaled(value, {1}, coding->second.axis, 0);
  }

 private:
  void explain_if_unfit(Value value) const {
    const Node& node = graph_.node(value);
    if (wishes_.precision_of(node) != Precision::Int8 || !is_float(node.type.dtype)) return;
    if (node.is<op::Attention, op::Rnn>()) wishes_.explain(node, "it has no int8 form");
    if (!is_product(node)) return;
    const std::string_view obstacle = node.type.dtype == DType::F32
                                          ? int8_obstacle(graph_, value)
                                          : "only float32 layers are quantized";
    if (!obstacle.empty()) wishes_.explain(node, obstacle);
  }

  /// Makes a layer of `product`, or says why not.
  std::string_view choose(Value product) {
    const Value x = graph_.node(product).inputs[0];
    const TensorRange* range = find_range(graph_, wishes_.plan().ranges, x);
    if (range == nullptr) return kNoRange;
    if (!range->is_finite) return "its input is not finite on the sample data";
    const int64_t axis = summed_axis(graph_, product);
    const bool is_matmul = graph_.node(product).is<op::MatMul>();
    Tensor weights = weights_of(graph_, product);
    if (is_matmul) weights = weights.transposed({1, 0});
    const size_t channels = weights.shape()[1];

    const Coding coding = coding_of(x, *range);
    const bool fits = coding.axis == axis || coding.steps.size() == 1;
    if (!fits) return "the calibration has its input's channels on another axis";
    auto rounded = quantize_weights(weights, times(coding.steps, Factors(channels, 1)),
                                    coding.axis == axis ? coding.means : std::vector<float>());
    if (!rounded) return "its weights are not finite";
    if (is_matmul) rounded->bytes = rounded->bytes.transposed({1, 0});
    const Value exit = bias_addition(graph_, uses_, product).value_or(product);
    codings_.emplace(x, coding);
    layers_.emplace(exit, Layer{product, std::move(*rounded)});
    exits_.emplace(product, exit);
    return {};
  }

  Coding coding_of(Value x, const TensorRange& range) const {
    Coding coding;
    if (!range.has_negatives || is_never_negative(graph_, x)) coding.type = DType::U8;
    const Dims& shape = graph_.shape(x);
    // Another tensor's range may stand in, whose channels are not these.
    const bool has_channels = wishes_.plan().ranges.contains(graph_.node(x).name) &&
                              !range.thresholds.empty() && range.axis < std::ssize(shape) &&
                              shape[range.axis] == std::ssize(range.thresholds);
    if (has_channels) {
      coding.axis = range.axis;
      coding.means = range.means;
    }
    for (const float threshold : has_channels ? range.thresholds : std::vector{range.threshold}) {
      coding.steps.push_back((threshold > kLeastThreshold ? threshold : 1) / coding.highest());
    }
    return coding;
  }

  /// Whether the tensor need exist only as bytes. A convolution's input is worth it, since its
  /// producer then has one result. A transformer's residual stream is not: it needs its bits.
  bool is_only_bytes(Value x) const {
    if (uses_.is_output(x)) return false;
    const Values& users = uses_.users(x);
    const auto reads_bytes = [&](Value user) { return exits_.contains(user); };
    if (std::ranges::all_of(users, reads_bytes)) return true;
    return fusion_ && std::ranges::all_of(users, [&](Value user) {
             const Node& node = graph_.node(user);
             if (reads_bytes(user)) return node.is<op::Conv>();
             return !is_product(node) && wishes_.precision_of(node) == Precision::Int8;
           });
  }

  void sum(Layer& layer) {
    const Node& node = graph_.node(layer.product);
    const Value x = node.inputs[0];
    // Only an input of the graph has not been quantized where it was made.
    if (!bytes_.contains(x)) bytes_[x] = quantized(x, codings_.at(x), kMostDepth);
    emit_->origins = node.origins;
    layer.sums = emit_->add(node.operation, {bytes_.at(x), emit_->constant(layer.weights.bytes)});
  }

  Value along(const Factors& factors, int64_t rank, int64_t axis) {
    const Ints shape = factors.size() == 1 ? Ints{} : shape_along(rank, axis, std::ssize(factors));
    return emit_->constant(Tensor::from_doubles(DType::F32, shape, factors));
  }

  Value multiplied(Value x, const Factors& factors, int64_t axis) {
    return emit_->map(Mul, {x, along(factors, emit_->rank(x), axis)});
  }

  /// A layer's result times `factors`, which lie along its channels.
  Value dequantized(Value exit, const Factors& factors) {
    const Layer& layer = layers_.at(exit);
    const int64_t axis = summed_axis(graph_, layer.product);
    emit_->origins = graph_.node(layer.product).origins;
    const Value result =
        multiplied(emit_->cast(layer.sums, DType::F32), times(layer.weights.scales, factors), axis);
    Factors bias = layer.weights.corrections;
    if (exit != layer.product) {
      const Tensor own = channel_constant(graph_, graph_.node(exit).inputs[1], axis).value();
      for (int64_t i = 0; i < std::ssize(bias); ++i) bias[i] += own.at(i % own.size()).real;
    }
    emit_->origins = graph_.node(exit).origins;
    return emit_->map(Add, {result, along(times(bias, factors), emit_->rank(result), axis)});
  }

  /// Whether `x` ends in a multiplication by constants, which can take another factor for free.
  bool takes_factor(Value x, int64_t axis, bool per_channel, int depth) const {
    const auto agrees = [&](int64_t own) { return !per_channel || own == axis; };
    if (shared_.contains(x)) return codings_.at(x).steps.size() == 1 || agrees(codings_.at(x).axis);
    if (depth >= kMostDepth || (depth > 0 && !uses_.only_user(x))) return false;
    if (layers_.contains(x)) return agrees(summed_axis(graph_, layers_.at(x).product));
    if (!operands_of(graph_, x, Relu) && !operands_of(graph_, x, Add)) return false;
    return std::ranges::any_of(graph_.node(x).inputs, [&](Value operand) {
      return takes_factor(operand, axis, per_channel, depth + 1);
    });
  }

  /// `x` times positive `factors` along `axis`. It leaves the origins as they were.
  Value scaled(Value x, const Factors& factors, int64_t axis, int depth) {
    const Origins outer = emit_->origins;
    const Node& node = graph_.node(x);
    Value result;
    if (!takes_factor(x, axis, factors.size() > 1, depth)) {
      result = multiplied(x == current_.first ? current_.second : emit_->mapped(x), factors, axis);
    } else if (shared_.contains(x)) {
      // This is its readers' work, and none of its producer's.
      emit_->origins.clear();
      const Coding& coding = codings_.at(x);
      result = multiplied(emit_->cast(shared_.at(x), DType::F32), times(coding.steps, factors),
                          factors.size() > 1 ? axis : coding.axis);
    } else if (layers_.contains(x)) {
      result = dequantized(x, factors);
    } else {
      emit_->origins = node.origins;
      Values operands;
      for (const Value input : node.inputs) {
        operands.push_back(scaled(input, factors, axis, depth + 1));
      }
      result = emit_->add(node.operation, operands);
    }
    emit_->origins = outer;
    return result;
  }

  /// `x` as bytes. Until kMostDepth, nothing else reads it, so the work can move into its producer.
  Value quantized(Value x, const Coding& coding, int depth) {
    const Node& node = graph_.node(x);
    const auto* pool = node.as<op::Pool>();
    const auto* concat = node.as<op::Concat>();
    const bool commutes =
        concat != nullptr || (pool != nullptr && pool->reduction == Reduction::Max &&
                              (coding.axis == 1 || coding.steps.size() == 1));
    const auto is_private = [&](Value operand) { return uses_.only_user(operand).has_value(); };
    if (depth < kMostDepth && commutes && std::ranges::all_of(node.inputs, is_private)) {
      const bool splits =
          concat != nullptr && concat->axis == coding.axis && coding.steps.size() > 1;
      Values parts;
      auto next = coding.steps.begin();
      for (const Value input : node.inputs) {
        Coding part = coding;
        if (splits) {
          const auto first = next;
          next += graph_.shape(input)[coding.axis].value();
          part.steps.assign(first, next);
        }
        parts.push_back(quantized(input, part, depth + 1));
      }
      emit_->origins = node.origins;
      return emit_->add(node.operation, parts);
    }

    if (!node.origins.empty()) emit_->origins = node.origins;
    Factors inverses;
    for (const double step : coding.steps) inverses.push_back(1 / step);
    // The clamp does the work of a last ReLU.
    const bool rectifies = depth < kMostDepth && operands_of(graph_, x, Relu);
    Value y = rectifies ? scaled(node.inputs[0], inverses, coding.axis, depth + 1)
                        : scaled(x, inverses, coding.axis, depth);
    y = emit_->map(Max, emit_->map(Round, {y}), coding.type == DType::U8 ? 0 : -coding.highest());
    if (rectifies && coding.type != DType::U8) y = emit_->map(Relu, {y});
    return emit_->cast(emit_->map(Min, y, coding.highest()), coding.type);
  }

  const Graph& graph_;
  Uses uses_;
  const Wishes& wishes_;
  bool fusion_;
  Rewriter* emit_ = nullptr;
  /// By the source value that ends them: the product, or the addition of its bias.
  std::map<Value, Layer> layers_;
  /// From each layer's product to that value.
  std::map<Value, Value> exits_;
  /// By the source values that layers read: their codings, their bytes in the new graph, and those
  /// again if all other readers take them too.
  std::map<Value, Coding> codings_;
  std::map<Value, Value> bytes_;
  std::map<Value, Value> shared_;
  /// The source value that is being rewritten, and its float32 form.
  std::pair<Value, Value> current_{Value{UINT32_MAX}, Value{}};
};

}  // namespace

Graph quantize(const Graph& graph, const Wishes& wishes, bool fusion) {
  Quantizer quantizer(graph, wishes, fusion);
  return Rewriter::run(
      graph, [&](Rewriter& rewriter, Value value) { return quantizer.rewrite(rewriter, value); });
}

}  // namespace tenon::passes
