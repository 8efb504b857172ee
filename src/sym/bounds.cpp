// Interval analysis, and the proofs and comparisons that rest on it.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "sym/node.h"

namespace tenon {
namespace {

using Kind = Expr::Kind;

constexpr int64_t kBottom = Range{}.min;
constexpr int64_t kTop = Range{}.max;

bool is_infinite(int64_t bound) { return bound == kBottom || bound == kTop; }

/// `infinity` is the unbounded value on the side that this bound is for.
int64_t add_bounds(int64_t a, int64_t b, int64_t infinity) {
  int64_t sum = 0;
  if (a == infinity || b == infinity) return infinity;
  if (__builtin_add_overflow(a, b, &sum)) return a < 0 ? kBottom : kTop;
  return sum;
}

int64_t multiply_bounds(int64_t a, int64_t b) {
  int64_t result = 0;
  if (a == 0 || b == 0) return 0;
  if (is_infinite(a) || is_infinite(b) || __builtin_mul_overflow(a, b, &result)) {
    return (a < 0) != (b < 0) ? kBottom : kTop;
  }
  return result;
}

Range at_corners(Range a, Range b, int64_t (*operation)(int64_t, int64_t)) {
  const auto [low, high] = std::minmax({operation(a.min, b.min), operation(a.min, b.max),
                                        operation(a.max, b.min), operation(a.max, b.max)});
  return {low, high};
}

int64_t divide_bounds(int64_t a, int64_t b) {
  return is_infinite(a) ? a : sym::fold_atom(Kind::FloorDiv, a, b);
}

Expr extreme(Expr e, bool upper);

/// A bound of an atom in which no index is left.
Expr extreme_of_atom(Expr atom, bool upper) {
  if (!atom.has_index()) return atom;
  const bool steady_divisor = !atom.right().has_index() && atom.right().range().min >= 0;
  if (upper && atom.kind() == Kind::Index) return atom.left() - 1;
  if (upper && atom.kind() == Kind::Mod && steady_divisor) return atom.right() - 1;
  if (upper && atom.kind() == Kind::FloorDiv && steady_divisor) {
    const Expr most = extreme(atom.left(), true);
    if (mod(most + 1, atom.right()) == 0) return floor_div(most + 1, atom.right()) - 1;
    if (!most.has_index()) return floor_div(most, atom.right());
  }
  const int64_t bound = upper ? atom.range().max : atom.range().min;
  return std::abs(bound / 2) > kAnySize.max ? atom : bound;
}

/// Bounds `e` over its indices, in terms of its symbols. Terms of unknown sign stay as they are.
Expr extreme(Expr e, bool upper) {
  if (!e.has_index()) return e;
  Expr result = 0;
  for (const Term& term : e.terms()) {
    const bool monotonic =
        term.factors.size() == 1 ||
        std::ranges::all_of(term.factors, [](Expr factor) { return factor.range().min >= 0; });
    Expr bound = term.coefficient;
    for (const Expr factor : term.factors) {
      bound =
          bound * (monotonic ? extreme_of_atom(factor, upper == (term.coefficient > 0)) : factor);
    }
    result = result + bound;
  }
  return result;
}

/// Intervals lose `a*b - b >= 0` for `a >= 1`. Counting each atom from its least value keeps it.
bool non_negative_when_shifted(Expr e) {
  constexpr int64_t kLargestShift = 1 << 12;
  Expr shifted = 0;
  for (const Term& term : e.terms()) {
    if (term.factors.size() > 4 || std::abs(term.coefficient / kLargestShift) > 4) return false;
    Expr expanded = term.coefficient;
    for (const Expr factor : term.factors) {
      const int64_t least = factor.range().min;
      if (least < 0) return false;
      expanded = expanded * (factor + std::min(least, kLargestShift));
    }
    shifted = shifted + expanded;
  }
  return std::ranges::all_of(shifted.terms(), [](const Term& t) { return t.coefficient > 0; });
}

bool prove(Expr e, int depth) {
  if (e.range().min >= 0) return true;
  if (e.range().max < 0 || depth == 0) return false;
  if (non_negative_when_shifted(e)) return true;
  for (const Term& term : e.terms()) {
    if (term.factors.size() != 1) continue;
    const Expr atom = term.factors.front();
    if (atom.kind() != Kind::Min && atom.kind() != Kind::Max) continue;
    const auto holds_with = [&](Expr operand) {
      constexpr int64_t kSafe = int64_t{1} << 31;
      if (operand.is_constant() && std::abs(operand.value() / 2) > kSafe) return false;
      return prove(extreme(e + (operand - atom) * term.coefficient, false), depth - 1);
    };
    const bool one_suffices = (atom.kind() == Kind::Max) == (term.coefficient > 0);
    return one_suffices ? holds_with(atom.left()) || holds_with(atom.right())
                        : holds_with(atom.left()) && holds_with(atom.right());
  }
  return false;
}

bool provably_less_equal(Expr a, Expr b) {
  if (a.range().max <= b.range().min) return true;
  const auto is_huge = [](Expr e) { return e.is_constant() && std::abs(e.value() / 4) > kTop / 8; };
  if (a.range().min > b.range().max || is_huge(a) || is_huge(b)) return false;
  return provably_non_negative(b - a);
}

Expr commutative_atom(Kind kind, Expr a, Expr b) {
  if (std::pair(a.is_constant(), a.hash()) > std::pair(b.is_constant(), b.hash())) std::swap(a, b);
  if (a.kind() == kind && a.right().is_constant() && b.is_constant()) {
    return sym::apply_atom(kind, a.left(), sym::fold_atom(kind, a.right().value(), b.value()));
  }
  return sym::make_atom(kind, a, b);
}

}  // namespace

Range sym::range_of_sum(const std::vector<Term>& terms) {
  Range sum{0, 0};
  for (const Term& term : terms) {
    Range range{term.coefficient, term.coefficient};
    for (const Expr factor : term.factors) {
      range = at_corners(range, factor.range(), multiply_bounds);
    }
    sum = {add_bounds(sum.min, range.min, kBottom), add_bounds(sum.max, range.max, kTop)};
  }
  return sum;
}

Range sym::range_of_atom(Kind kind, Range left, Range right) {
  switch (kind) {
    case Kind::FloorDiv:
      if (right.min < 0 || right.max == 0) return {};
      return at_corners(left, {std::max<int64_t>(right.min, 1), right.max}, divide_bounds);
    case Kind::Mod:
      if (right.min < 0 || right.max == 0) return {};
      return {0, std::min(left.min >= 0 ? left.max : kTop, add_bounds(right.max, -1, kTop))};
    case Kind::Min:
      return {std::min(left.min, right.min), std::min(left.max, right.max)};
    case Kind::Max:
      return {std::max(left.min, right.min), std::max(left.max, right.max)};
    case Kind::NonNegative:
    case Kind::IsZero:
      return {0, 1};
    default:
      TENON_UNREACHABLE();
  }
}

bool provably_non_negative(Expr e) {
  constexpr int kDepth = 4;
  if (e.range().min >= 0) return true;
  if (e.range().max < 0) return false;
  return prove(extreme(e, false), kDepth);
}

Expr min(Expr a, Expr b) {
  if (provably_less_equal(a, b)) return a;
  if (provably_less_equal(b, a)) return b;
  return commutative_atom(Kind::Min, a, b);
}

Expr max(Expr a, Expr b) {
  if (provably_less_equal(a, b)) return b;
  if (provably_less_equal(b, a)) return a;
  return commutative_atom(Kind::Max, a, b);
}

Expr less_equal(Expr a, Expr b) {
  if (provably_less_equal(a, b)) return 1;
  if (a.range().min > b.range().max || provably_non_negative(a - b - 1)) return 0;
  return sym::make_atom(Kind::NonNegative, b - a);
}

Expr less(Expr a, Expr b) { return 1 - less_equal(b, a); }

Expr equal(Expr a, Expr b) {
  if (a == b) return 1;
  if (less_equal(a, b) == 0 || less_equal(b, a) == 0) return 0;
  const Expr difference = a - b;
  return sym::make_atom(Kind::IsZero,
                        difference.terms().front().coefficient > 0 ? difference : -difference);
}

Expr either(Expr a, Expr b) { return a + b - a * b; }

Expr select(Expr condition, Expr then, Expr otherwise) {
  if (condition.is_constant()) return condition == 0 ? otherwise : then;
  return otherwise + condition * (then - otherwise);
}

}  // namespace tenon
