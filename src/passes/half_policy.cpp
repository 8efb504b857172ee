#include "passes/half_policy.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/format.h"
#include "passes/byte_arithmetic.h"
#include "passes/decisive.h"
#include "passes/fourier.h"
#include "passes/int8_layers.h"
#include "passes/match.h"
#include "passes/speech.h"

namespace tenon::passes {
namespace {

using enum Function;

constexpr float kLargestHalf = 65504;
constexpr float kLargestBfloat = 0x1.fep127F;
/// A constant factor above this leaves activations too little of the half range.
constexpr float kLargestFactor = 1024;
/// A sum of this many elements is no riskier than the residual additions that every model has.
constexpr int64_t kLongestShortSum = 8;

/// What is known of a float32 value. Where several meet, the later in this list prevails.
enum class Width : uint8_t {
  Fits,     ///< Known to be in the half range: float32, until it meets a Half.
  Half,     ///< It has the half type.
  Counted,  ///< Derived from integers or sizes. It needs its bits, even through a first product.
  Single,   ///< Unknown, or it needs its bits: float32, until a product reads it.
  Grown,    ///< A power or a long sum, which may overflow: a product that reads it is float32.
  Huge,     ///< Fed by a constant beyond the half range: float32, until something bounds it.
};

/// The largest finite magnitude. Infinities are left out, since float16 has them too.
float magnitude_of(const Tensor& constant) {
  constexpr uint32_t kInfinity = 0x7f800000;
  uint32_t largest = 0;
  // Magnitudes order as their bits do, and a loop over integers vectorizes.
  for (const float element : constant.elements<float>()) {
    const uint32_t bits = std::bit_cast<uint32_t>(element) & 0x7fffffff;
    largest = std::max(largest, bits < kInfinity ? bits : 0);
  }
  return std::bit_cast<float>(largest);
}

bool is_among(Function function, std::initializer_list<Function> functions) {
  return std::ranges::find(functions, function) != functions.end();
}

class Policy {
 public:
  Policy(const Graph& graph, const Wishes& wishes, DType half, Reporter& reporter)
      : graph_(graph),
        uses_(graph),
        wishes_(wishes),
        half_(half),
        reporter_(reporter),
        decisive_(decisive_values(graph)),
        conditions_speech_(speech_conditioning(graph)),
        roles_(byte_roles(graph)),
        facts_(graph.size()) {}

  std::vector<HalfChoice> choose() {
    std::vector<HalfChoice> choices;
    for (const Value value : graph_.values()) {
      const Node& node = graph_.node(value);
      const Width width = facts_[value.id].width = decide(value);
      const bool is_half = width == Width::Half;
      // A Norm or a Softmax narrows its result, never its operand.
      const bool narrows_late = roles_[value.id] == ByteRole::Dequantized ||
                                (node.is<op::Norm, op::Softmax>() && widest(node) != Width::Half);
      choices.push_back({is_half && !narrows_late, is_half && node.type.dtype == DType::F32});
    }
    return choices;
  }

 private:
  struct Facts {
    Width width = Width::Fits;
    /// Of a constant.
    float magnitude = 0;
    /// A product already reads it as float16, so nothing is risked by doing so again.
    bool is_narrowed = false;
    /// Its largest magnitude on the sample data, if that does not suit float16.
    std::optional<float> unfit_peak;
  };

  bool is_single(Value value) const { return graph_.dtype(value) == DType::F32; }
  Width width_of(Value value) const { return facts_[value.id].width; }

  /// Whether the half type has a range of its own: bfloat16 has that of float32.
  bool is_cramped() const { return half_ == DType::F16; }

  /// What int8 leaves in floats is float16.
  bool is_wished(const Node& node) const {
    const Precision own = wishes_.precision_of(node);
    const Precision precision = own == Precision::Int8 ? wishes_.precision() : own;
    if (!is_cramped()) return precision == Precision::Bf16;
    return precision == Precision::Fp16 || precision == Precision::Int8;
  }

  Width decide(Value value) {
    const Node& node = graph_.node(value);
    const ByteRole role = is_single(value) ? roles_[value.id] : ByteRole::None;
    if (role == ByteRole::Exact) return Width::Single;
    const Pin* pin = wishes_.pin_of(node);
    const bool is_forced = pin != nullptr && pin->precision != Precision::Int8 &&
                           pin->precision != wishes_.precision();
    const bool is_unfit = is_cramped() && note_unfit_peak(value);
    const bool computes = !is_view(node) && !node.inputs.empty() && !node.is<op::Result>();
    const bool is_held = conditions_speech_[value.id] && pin == nullptr && is_wished(node);
    if (is_held && is_single(value) && holds_products(node))
      stay(value, "it sets the length or the phase of synthesized speech");
    if (computes && (!is_wished(node) || is_held || (is_unfit && !is_forced))) {
      const bool bounds = node.is<op::Norm, op::Softmax, op::Attention>();
      return bounds || widest(node) != Width::Huge ? Width::Single : Width::Huge;
    }
    const bool is_plain =
        is_product(node) ||
        node.is<op::Map, op::Attention, op::Norm, op::Softmax, op::Reduce, op::Pool, op::Concat>();
    if (is_forced && is_plain && is_single(value)) return Width::Half;
    const Width width = role == ByteRole::Dequantized ? Width::Half : judge(value);
    if (width == Width::Half && (feeds_logarithm(value) || could_sway(value))) return Width::Single;
    if (width == Width::Grown && !is_cramped()) return Width::Single;
    return width;
  }

  /// Whether the sample data showed the node's result, or an operand that it would narrow, outside
  /// float16's range.
  bool note_unfit_peak(Value value) {
    const Node& node = graph_.node(value);
    std::optional<float>& own = facts_[value.id].unfit_peak;
    own = wishes_.peak_beyond_half(node);
    if (is_view(node) || node.is<op::Cast>()) {
      if (!own) own = facts_[node.inputs[0].id].unfit_peak;
      return false;
    }
    // A product is measured with its bias.
    const auto biased = is_product(node) ? bias_addition(graph_, uses_, value) : std::nullopt;
    if (!own && biased) own = wishes_.peak_beyond_half(graph_.node(*biased));
    std::optional<float> peak = own;
    const size_t narrowed = node.is<op::Norm, op::Softmax>() ? 0
                            : node.is<op::Attention>()       ? 3
                                                             : node.inputs.size();
    for (const Value input : std::span(node.inputs).first(narrowed)) {
      if (!peak) peak = facts_[input.id].unfit_peak;
    }
    if (peak && is_single(value) && is_wished(node) && (own || is_product(node))) {
      wishes_.explain(node, text("its {} reaches {:.3g} on the sample data, too {} for float16",
                                 own ? "result" : "input", *peak, *peak > 1 ? "much" : "little"));
    }
    return peak.has_value();
  }

  Width judge(Value value) {
    const Node& node = graph_.node(value);
    if (const auto* map = node.as<op::Map>()) return of_map(node, map->function);
    if (node.is<op::TopK>()) return widest(node);
    if (const auto* custom = node.as<op::Custom>())
      return custom->half_outputs.empty() || !is_cramped() ? Width::Single : of_custom(node);
    if (!is_single(value)) return Width::Fits;
    if (const auto* result = node.as<op::Result>()) return of_result(node.inputs[0], result->index);
    if (node.is<op::Input, op::BitCast>()) return Width::Single;
    if (node.is<op::RoiAlign>()) return width_of(node.inputs[0]);
    if (const auto* rnn = node.as<op::Rnn>()) return of_rnn(node, rnn->cell);
    if (const Tensor* constant = graph_.constant(value)) return of_constant(value, *constant);
    if (node.is<op::Cast>()) return of_cast(graph_.dtype(node.inputs[0]));
    if (is_product(node) || node.is<op::Attention>()) return of_product(value);
    if (node.is<op::Norm, op::Softmax>()) return Width::Half;
    if (node.is<op::Gather>() && is_embedding_table(node.inputs[0])) return Width::Half;
    const Width width = widest(node);
    return grows(node) && width != Width::Counted ? std::max(width, Width::Grown) : width;
  }

  /// The width at which the float32 operands meet, leaving out `ignored`.
  Width widest(const Node& node, std::optional<Value> ignored = std::nullopt) const {
    const bool meets_half = std::ranges::any_of(
        node.inputs, [&](Value x) { return is_single(x) && width_of(x) == Width::Half; });
    Width result = Width::Fits;
    for (const Value input : node.inputs) {
      if (!is_single(input) || input == ignored) continue;
      const bool is_as_half =
          meets_half && (facts_[input.id].is_narrowed || is_faint_offset(node, input));
      result = std::max(result, is_as_half ? Width::Half : width_of(input));
    }
    return meets_half && result == Width::Counted ? Width::Single : result;
  }

  /// A bias or a learned token that is nearly 0 loses less than the values beside it already have.
  /// A single tiny number is another matter: it is there to keep something from being 0.
  bool is_faint_offset(const Node& user, Value operand) const {
    const auto* map = user.as<op::Map>();
    const bool offsets = user.is<op::Concat>() || (map != nullptr && map->function == Add);
    return offsets && constant_behind(operand) && width_of(operand) == Width::Single &&

           !is_uniform(*graph_.constant(viewed(graph_, operand)));
  }

  Width of_constant(Value value, const Tensor& constant) {
    const float magnitude = facts_[value.id].magnitude = magnitude_of(constant);
    // Float32's largest numbers, which masks use, round to an infinity even in bfloat16.
    if (!is_cramped()) return magnitude > kLargestBfloat ? Width::Huge : Width::Fits;
    if (magnitude > kLargestHalf) return Width::Huge;
    return magnitude != 0 && magnitude < kSmallestNormalHalf ? Width::Single : Width::Fits;
  }

  /// The operands that stay float32 have no say.
  Width of_custom(Node node) const {
    Values others;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (!stays_single(node, i)) others.push_back(node.inputs[i]);
    }
    node.inputs = others;
    return widest(node);
  }

  Width of_result(Value holder, int64_t index) const {
    const auto* custom = graph_.node(holder).as<op::Custom>();
    const bool is_half = custom != nullptr && width_of(holder) == Width::Half &&
                         custom->half_outputs[index] == DType::F16;
    return is_half ? Width::Half : Width::Single;
  }

  static Width of_cast(DType from) {
    if (is_float(from) || from == DType::F8E8M0) return Width::Single;
    return byte_size(from) == 1 ? Width::Fits : Width::Counted;
  }

  Width of_map(const Node& node, Function function) const {
    if (!is_single(node.inputs.back())) return Width::Fits;
    const Width width = widest(node, loose_bound(node, function));
    if (is_among(function, {Sigmoid, Tanh, Erf, Sin, Cos, Sign, Atan})) {
      return width == Width::Half ? Width::Half : Width::Fits;
    }
    if (function == Div && width_of(node.inputs[0]) != Width::Huge && width == Width::Huge) {
      return Width::Single;
    }
    if (width == Width::Huge || width == Width::Counted) return width;
    if (amplifies(node, function)) return Width::Grown;
    const bool divides = function == Div && !constant_behind(node.inputs[1]);
    const bool tames = is_among(function, {Sqrt, Rsqrt, Log, Min, Select});
    if (divides || (tames && width == Width::Grown)) return Width::Single;
    // Arithmetic can leave the half range; choosing among values cannot.
    const bool chooses = is_among(function, {Select, Min, Max, Abs, Neg, Relu});
    return width == Width::Fits && !chooses ? Width::Single : width;
  }

  /// Like a product, it follows its gates and weights, and narrows its initial state to suit them.
  /// Nothing bounds a ReLU cell's state over a long sequence.
  Width of_rnn(const Node& node, Cell cell) const {
    const Width weights = width_of(node.inputs[1]);
    const bool narrows = cell != Cell::Relu && width_of(node.inputs[0]) == Width::Half &&
                         (weights <= Width::Half || !constant_behind(node.inputs[1])) &&
                         widest(node) <= Width::Single;
    return narrows ? Width::Half : std::max(widest(node), Width::Single);
  }

  /// A limit beyond the half range, as in a Clip with one side open. It narrows to an infinity.
  std::optional<Value> loose_bound(const Node& node, Function function) const {
    const double limit = literal_of(graph_, node.inputs.back()).value_or(0);
    const bool is_loose =
        (function == Min && limit > kLargestHalf) || (function == Max && limit < -kLargestHalf);
    return is_loose ? std::optional(node.inputs.back()) : std::nullopt;
  }

  bool amplifies(const Node& node, Function function) const {
    if (is_among(function, {Exp, Pow, Sinh, Cosh, Tan})) return true;
    const Value last = node.inputs.back();
    if (function == Div)
      return std::fabs(literal_of(graph_, last).value_or(1)) < 1 / kLargestFactor;
    return function == Mul && (last == node.inputs.front() ||
                               facts_[viewed(graph_, last).id].magnitude > kLargestFactor);
  }

  bool grows(const Node& node) const {
    const auto is_long = [](Reduction reduction, Expr count) {
      return reduction == Reduction::Product ||
             (reduction == Reduction::Sum && count.range().max > kLongestShortSum);
    };
    if (const auto* pool = node.as<op::Pool>()) {
      return is_long(pool->reduction, element_count(pool->taps));
    }
    if (const auto* scan = node.as<op::PrefixScan>()) {
      return is_long(scan->reduction, node.type.shape[scan->axis]);
    }
    if (const auto* scatter = node.as<op::Scatter>()) {
      return !scatter->replaces &&
             is_long(scatter->reduction, graph_.type(node.inputs[1]).elements());
    }
    const auto* reduce = node.as<op::Reduce>();
    if (reduce == nullptr) return node.is<op::Fft, op::Det>();
    Expr count = 1;
    for (const int64_t axis : reduce->axes) count = count * graph_.shape(node.inputs[0])[axis];
    return is_long(reduce->reduction, count);
  }

  Width of_product(Value value) {
    const Node& node = graph_.node(value);
    if (is_fourier_product(graph_, node)) return stay(value, "it is a spectrum", Width::Grown);
    // An Attention's bias has no say.
    const auto factors = std::span(node.inputs).first(std::min<size_t>(node.inputs.size(), 3));
    Width width = Width::Fits;
    bool has_half = false;
    for (const Value factor : factors) {
      width = std::max(width, width_of(factor));
      has_half |= width_of(factor) == Width::Half;
      if (!constant_behind(factor) || width_of(factor) == Width::Fits) continue;
      const std::string reason = text("its weights reach {}, outside the {} range",
                                      facts_[viewed(graph_, factor).id].magnitude, half_);
      reporter_.warning(text("{} stays float32: {}", describe(node.origins), reason));
      wishes_.explain(node, reason);
      return std::max(width_of(factor), widest(node) == Width::Huge ? Width::Huge : Width::Single);
    }
    if (width == Width::Huge) return stay(value, "a constant beyond its range feeds it", width);
    if (width == Width::Grown) return stay(value, "it reads a power or a sum that may overflow");
    if (width == Width::Counted && !has_half) return stay(value, "it reads positions or counts");
    for (const Value factor : factors) facts_[factor.id].is_narrowed = true;
    return Width::Half;
  }

  Width stay(Value value, std::string_view reason, Width width = Width::Single) const {
    decline(reporter_, to_string(half_), graph_, value, reason);
    wishes_.explain(graph_.node(value), reason);
    return width;
  }

  bool constant_behind(Value value) const {
    return graph_.node(viewed(graph_, value)).is<op::Constant>();
  }

  bool is_embedding_table(Value value) const {
    const Tensor* table = graph_.constant(value);
    return table != nullptr && table->shape().size() >= 2 && table->size() >= kLargeConstant &&
           width_of(value) == Width::Fits;
  }

  /// In float16, scores tie that differ in float32, and a coordinate above 1024 has no fraction.
  /// What only moves or ranks values that are float16 already loses nothing more.
  bool could_sway(Value value) const {
    const Node& node = graph_.node(value);
    const bool only_picks = is_view(node) || node.is<op::Gather, op::TopK>();
    return decisive_[value.id] && !(only_picks && width_of(node.inputs[0]) == Width::Half);
  }

  /// Small probabilities underflow in float16, and a logarithm would make that an infinity.
  bool feeds_logarithm(Value value) const {
    if (!graph_.node(value).is<op::Softmax>() && !operands_of(graph_, value, Sigmoid)) return false;
    return std::ranges::any_of(uses_.users(value), [&](Value user) {
      const auto is_log = [&](Value next) { return operands_of(graph_, next, Log).has_value(); };
      return is_log(user) ||
             (graph_.node(user).is<op::Map>() && std::ranges::any_of(uses_.users(user), is_log));
    });
  }

  const Graph& graph_;
  Uses uses_;
  const Wishes& wishes_;
  DType half_;
  Reporter& reporter_;
  std::vector<bool> decisive_;
  std::vector<bool> conditions_speech_;
  std::vector<ByteRole> roles_;
  std::vector<Facts> facts_;
};

}  // namespace

std::vector<HalfChoice> choose_half(const Graph& graph, const Wishes& wishes, DType half,
                                    Reporter& reporter) {
  return Policy(graph, wishes, half, reporter).choose();
}

}  // namespace tenon::passes
