// GELU is `x/2 + x*t/2`, where t is erf or tanh of a polynomial in x. Exporters associate and
// factor that in many ways, so this pass multiplies everything out and compares coefficients.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>

#include "ir/rewriter.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

using enum Function;

/// How many sums and products deep a spelling may go.
constexpr int kDeepest = 6;

/// The coefficients of 1, x, x^2 and x^3, and then of each of those times t.
using Polynomial = std::array<double, 8>;
constexpr size_t kPowers = 4;

constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr Polynomial kErfArgument = {0, 1 / std::numbers::sqrt2};
constexpr Polynomial kTanhArgument = {0, kTanhScale, 0, kTanhScale * 0.044715};
constexpr Polynomial kGelu = {0, 0.5, 0, 0, 0, 0.5};

std::optional<Polynomial> times(const Polynomial& a, const Polynomial& b) {
  Polynomial result{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i % kPowers + j % kPowers >= kPowers || i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

/// Constants come rounded to the model's type, and in float32 often to five digits.
bool is_close(const Polynomial& found, const Polynomial& wanted, DType dtype) {
  const double tolerance = dtype == DType::F64 ? 1e-12 : is_half(dtype) ? 8e-3 : 2e-5;
  return std::ranges::equal(found, wanted,
                            [&](double a, double b) { return std::fabs(a - b) <= tolerance * b; });
}

/// The operands through which a polynomial goes on.
Values terms_of(const Graph& graph, Value value) {
  if (const std::optional<Scaled> scaled = as_scaled(graph, value)) return {scaled->value};
  if (const auto sum = operands_of(graph, value, Add)) return *sum;
  return operands_of(graph, value, Mul).value_or(Values{});
}

/// Everything that `value` could be a polynomial of, nearest first.
Values variables_of(const Graph& graph, Value value) {
  Values found{value};
  for (size_t next = 0, depth = 0; depth < kDeepest; ++depth) {
    for (const size_t end = found.size(); next < end; ++next) {
      for (const Value term : terms_of(graph, found[next])) {
        if (std::ranges::count(found, term) == 0) found.push_back(term);
      }
    }
  }
  return found;
}

struct Expansion {
  const Graph& graph;
  Value x;
  Value t;
  std::set<Value> passed;

  std::optional<Polynomial> of(Value value, int depth = 0) {
    if (value == x) return Polynomial{0, 1};
    if (value == t) return Polynomial{0, 0, 0, 0, 1};
    if (const std::optional<double> literal = literal_of(graph, value)) return Polynomial{*literal};
    const Values terms = terms_of(graph, value);
    if (terms.empty() || depth == kDeepest) return std::nullopt;
    passed.insert(value);
    std::optional<Polynomial> a = of(terms.front(), depth + 1);
    if (!a) return std::nullopt;
    if (const auto scaled = as_scaled(graph, value)) return times(*a, {scaled->factor});
    const std::optional<Polynomial> b = of(terms.back(), depth + 1);
    if (!b) return std::nullopt;
    if (operands_of(graph, value, Mul)) return times(*a, *b);
    for (size_t i = 0; i < a->size(); ++i) (*a)[i] += (*b)[i];
    return a;
  }

  bool matches(Value value, const Polynomial& wanted) {
    const std::optional<Polynomial> found = of(value);
    return found && is_close(*found, wanted, graph.dtype(value));
  }
};

/// The start of a GELU, if `t` is an erf or a tanh of the right polynomial in some x.
std::optional<Expansion> gate_at(const Graph& graph, Value t, Reporter& reporter) {
  const bool is_erf = operands_of(graph, t, Erf).has_value();
  if (!is_erf && !operands_of(graph, t, Tanh)) return std::nullopt;
  const Value argument = graph.node(t).inputs.front();
  for (const Value x : variables_of(graph, argument)) {
    Expansion gate{graph, x, t, {t}};
    if (gate.matches(argument, is_erf ? kErfArgument : kTanhArgument)) return gate;
  }
  if (is_erf) decline(reporter, "GELU", graph, t, "the argument of erf is not x / sqrt(2)");
  return std::nullopt;
}

}  // namespace

Graph raise_gelu(const Graph& graph, Reporter& reporter) {
  std::vector<std::optional<Expansion>> gates;
  for (const Value value : graph.values()) gates.push_back(gate_at(graph, value, reporter));

  return Rewriter::run(graph, [&](Rewriter& rewriter, Value root) -> std::optional<Value> {
    for (const Value t : variables_of(graph, root)) {
      std::optional<Expansion> gate = gates[t.id];
      if (!gate || !gate->matches(root, kGelu)) continue;
      rewriter.origins.clear();
      for (const Value value : gate->passed) rewriter.absorb(value);
      return rewriter.map(operands_of(graph, t, Erf) ? Gelu : GeluTanh, {rewriter.mapped(gate->x)});
    }
    return std::nullopt;
  });
}

}  // namespace tenon::passes
