// A chain of per-channel arithmetic after a product is `scale * product + shift`. The scale goes
// into the weights, and the shift is the bias. This is how BatchNormalization vanishes.
#include <algorithm>
#include <cmath>
#include <map>

#include "ir/rewriter.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

using enum Function;

/// Beyond this, scaled weights could overflow where the scaled result would not.
constexpr double kLargestScale = 1e12;

struct Chain {
  /// The product, and then the Maps that follow it.
  Values members;
  int64_t axis = 0;
  std::vector<double> scale;
  std::vector<double> shift;

  bool scales() const {
    return std::ranges::any_of(scale, [](double factor) { return factor != 1; });
  }
};

/// `chain` with its last member's only user appended, if that is per-channel arithmetic.
std::optional<Chain> extended(const Graph& graph, const Uses& uses, Chain chain) {
  const std::optional<Value> user = uses.only_user(chain.members.back());
  const auto* map = user ? graph.node(*user).as<op::Map>() : nullptr;
  if (map == nullptr) return std::nullopt;
  const Function function = map->function;
  const Values& operands = graph.node(*user).inputs;
  const bool is_first = operands.front() == chain.members.back();
  const bool multiplies = function == Mul || (function == Div && is_first);
  if (!multiplies && function != Add && function != Sub) return std::nullopt;
  const auto constant = channel_constant(graph, operands[is_first ? 1 : 0], chain.axis);
  if (!constant) return std::nullopt;

  for (size_t channel = 0; channel < chain.scale.size(); ++channel) {
    const double number = constant->at(static_cast<int64_t>(channel) % constant->size()).real;
    double factor = function == Sub && !is_first ? -1 : 1;
    double term = function == Sub && is_first ? -number : number;
    if (multiplies) {
      factor = function == Mul ? number : 1 / number;
      term = 0;
    }
    chain.scale[channel] *= factor;
    chain.shift[channel] = chain.shift[channel] * factor + term;
  }
  chain.members.push_back(*user);
  return chain;
}

std::string_view obstacle(const Graph& graph, const Uses& uses, const Chain& chain) {
  const Node& product = graph.node(chain.members.front());
  if (is_half(product.type.dtype)) return "weights of a half type would be rounded twice";
  for (size_t channel = 0; channel < chain.scale.size(); ++channel) {
    if (!(std::fabs(chain.scale[channel]) <= kLargestScale) ||
        !std::isfinite(Scalar::of(product.type.dtype, chain.shift[channel]).real)) {
      return "a constant is not finite, or could make the weights overflow";
    }
  }
  const Value weights = product.inputs[1];
  if (chain.scales() && graph.constant(weights)->size() >= kLargeConstant &&
      !uses.only_user(weights)) {
    return "the weights are shared, and scaling would copy them";
  }
  return {};
}

std::optional<Chain> chain_after(const Graph& graph, const Uses& uses, Value product,
                                 Reporter& reporter) {
  const std::optional<int64_t> axis = channel_axis(graph, product);
  if (!axis || !is_float(graph.dtype(product))) return std::nullopt;
  const int64_t channels = graph.shape(product)[*axis].value();
  Chain chain{{product}, *axis, std::vector(channels, 1.0), std::vector(channels, 0.0)};
  const auto is_canonical = [&](const Chain& some) {
    return some.members.size() == 1 ||
           (some.members.size() == 2 && operands_of(graph, some.members.back(), Add));
  };
  while (std::optional<Chain> longer = extended(graph, uses, chain)) {
    const std::string_view problem = is_canonical(*longer) ? "" : obstacle(graph, uses, *longer);
    if (!problem.empty()) {
      decline(reporter, "folding into weights", graph, longer->members.back(), problem);
      break;
    }
    chain = std::move(*longer);
  }
  return is_canonical(chain) ? std::nullopt : std::optional(chain);
}

Value scaled_weights(Rewriter& rewriter, const Node& product, const std::vector<double>& scale) {
  const Value weights = rewriter.mapped(product.inputs[1]);
  const Dims shape = rewriter.shape(weights);
  const int64_t channels = std::ssize(scale);
  // A transposed convolution's channels lie on two axes of its weights, once groups are split off.
  Dims grouped = shape;
  Ints along = shape_along(std::ssize(shape), product.is<op::MatMul>() ? 1 : 0, channels);
  if (const auto* transposed = product.as<op::ConvTranspose>()) {
    const int64_t groups = transposed->groups;
    grouped = {groups, shape[0].value() / groups, shape[1],
               tenon::product(std::span(shape).subspan(2))};
    along = {groups, 1, channels / groups, 1};
  }
  const Value factors = rewriter.constant(Tensor::from_doubles(product.type.dtype, along, scale));
  return rewriter.reshape(rewriter.map(Mul, {rewriter.reshape(weights, grouped), factors}), shape);
}

Value emit(Rewriter& rewriter, const Chain& chain) {
  const Graph& graph = rewriter.source();
  const Node& product = graph.node(chain.members.front());
  rewriter.origins.clear();
  for (const Value member : chain.members) rewriter.absorb(member);
  Values inputs = rewriter.mapped(product.inputs);
  if (chain.scales()) inputs[1] = scaled_weights(rewriter, product, chain.scale);
  const Value result = rewriter.add(product.operation, inputs);
  const auto is_shift = [&](Value member) {
    return operands_of(graph, member, Add) || operands_of(graph, member, Sub);
  };
  if (std::ranges::none_of(chain.members, is_shift)) return result;
  const Ints shape = shape_along(product.type.rank(), chain.axis, std::ssize(chain.shift));
  const Value bias =
      rewriter.constant(Tensor::from_doubles(product.type.dtype, shape, chain.shift));
  return rewriter.map(Add, {result, bias});
}

}  // namespace

Graph fold_into_weights(const Graph& graph, Reporter& reporter) {
  std::map<Value, Chain> by_last_member;
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    if (std::optional<Chain> chain = chain_after(graph, rewriter.uses(), value, reporter)) {
      by_last_member.emplace(chain->members.back(), *chain);
    }
    const auto ending = by_last_member.extract(value);
    return ending ? std::optional(emit(rewriter, ending.mapped())) : std::nullopt;
  });
}

}  // namespace tenon::passes
