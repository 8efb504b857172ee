// Norms and softmax are both a quotient by a reduction of their own numerator.
#include <algorithm>
#include <cmath>

#include "ir/rewriter.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

using enum Function;

/// Goes down from the last node of a pattern, noting the nodes that it passes.
class Matcher {
 public:
  Matcher(Rewriter& rewriter, Reporter& reporter)
      : rewriter_(rewriter), graph_(rewriter.source()), reporter_(reporter) {}

  std::optional<Value> raise(Value root) {
    if (const auto quotient = map(root, Div)) return divided((*quotient)[0], (*quotient)[1]);
    const auto factors = map(root, Mul);
    if (!factors) return std::nullopt;
    for (const int side : {0, 1}) {
      passed_ = {root};
      const Value numerator = (*factors)[side];
      const Value factor = unbroadcast(graph_, (*factors)[1 - side]);
      std::optional<Value> result;
      if (const auto root_of = map(factor, Rsqrt)) {
        result = norm(numerator, root_of->front());
      } else if (const auto reciprocal = map(factor, Div)) {
        if (literal_of(graph_, (*reciprocal)[0]) == 1)
          result = divided(numerator, (*reciprocal)[1]);
      }
      if (result) return result;
    }
    return std::nullopt;
  }

 private:
  struct Reduced {
    Value operand;
    Ints axes;
    bool operator==(const Reduced&) const = default;
  };

  std::optional<Value> divided(Value numerator, Value denominator) {
    denominator = unbroadcast(graph_, denominator);
    if (const auto root_of = map(denominator, Sqrt)) return norm(numerator, root_of->front());
    return softmax(numerator, denominator);
  }

  /// `deviation / sqrt(variance)`
  std::optional<Value> norm(Value deviation, Value variance) {
    op::Norm norm{.centered = false};
    if (const auto sum = map(variance, Add)) {
      norm.epsilon = literal_of(graph_, (*sum)[1]).value_or(-1);
      variance = sum->front();
    }
    const std::optional<Reduced> squares = mean(variance);
    if (!squares || map(squares->operand, Mul) != Values{deviation, deviation}) return std::nullopt;
    if (!std::isfinite(norm.epsilon) || norm.epsilon < 0) {
      return decline(reporter_, "norm", graph_, passed_.front(),
                     "epsilon is not one non-negative number");
    }
    norm.axes = squares->axes;
    const size_t uncentered = passed_.size();
    const auto difference = map(deviation, Sub);
    norm.centered = difference && mean(unbroadcast(graph_, (*difference)[1])) ==
                                      Reduced{difference->front(), norm.axes};
    if (!norm.centered) passed_.resize(uncentered);
    return emit(norm, norm.centered ? difference->front() : deviation);
  }

  /// `powers / total`
  std::optional<Value> softmax(Value powers, Value total) {
    const std::optional<Reduced> sum = reduced(total, Reduction::Sum);
    const auto exponent = map(powers, Exp);
    if (!sum || !exponent || sum->operand != powers) return std::nullopt;
    const auto shifted = map(exponent->front(), Sub);
    if (!shifted || reduced(unbroadcast(graph_, (*shifted)[1]), Reduction::Max) !=
                        Reduced{shifted->front(), sum->axes}) {
      return decline(reporter_, "softmax", graph_, passed_.front(),
                     "the maximum is not subtracted, so it overflows where Softmax would not");
    }
    if (sum->axes.size() != 1) {
      return decline(reporter_, "softmax", graph_, passed_.front(), "it spans several axes");
    }
    return emit(op::Softmax{sum->axes.front()}, shifted->front());
  }

  /// A Mean, or a Sum over its number of elements.
  std::optional<Reduced> mean(Value value) {
    const std::optional<Scaled> scaled = as_scaled(graph_, value);
    if (!scaled) return reduced(value, Reduction::Mean);
    passed_.push_back(value);
    std::optional<Reduced> sum = reduced(scaled->value, Reduction::Sum);
    if (!sum) return std::nullopt;
    Expr count = 1;
    for (const int64_t axis : sum->axes) count = count * graph_.shape(sum->operand)[axis];
    const double exact = 1 / static_cast<double>(count.constant().value_or(0));
    const bool is_mean =
        count.is_constant() &&
        (scaled->factor == exact || scaled->factor == Scalar::of(graph_.dtype(value), exact).real);
    return is_mean ? sum : std::nullopt;
  }

  std::optional<Values> map(Value value, Function function) {
    std::optional<Values> operands = operands_of(graph_, value, function);
    if (operands) passed_.push_back(value);
    return operands;
  }

  std::optional<Reduced> reduced(Value value, Reduction reduction) {
    const auto* reduce = graph_.node(value).as<op::Reduce>();
    if (reduce == nullptr || reduce->reduction != reduction) return std::nullopt;
    passed_.push_back(value);
    return Reduced{graph_.node(value).inputs.front(), reduce->axes};
  }

  Value emit(Operator composite, Value x) {
    std::ranges::sort(passed_);
    rewriter_.origins.clear();
    for (const Value value : passed_) rewriter_.absorb(value);
    return rewriter_.add(std::move(composite), {rewriter_.mapped(x)});
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  Reporter& reporter_;
  Values passed_;
};

}  // namespace

Graph raise_reductions(const Graph& graph, Reporter& reporter) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) {
    return Matcher(rewriter, reporter).raise(value);
  });
}

}  // namespace tenon::passes
