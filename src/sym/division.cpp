// Floor division and remainder. These rules are what let reshapes vanish from index arithmetic.
#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "sym/node.h"

namespace tenon {
namespace {

using Kind = Expr::Kind;

/// `dividend == quotient * divisor + rest`, with no claim about the size of `rest`.
struct Split {
  Expr quotient;
  Expr rest;
};

std::optional<Term> divide_term(Term term, const Term& divisor) {
  if (term.coefficient % divisor.coefficient != 0) return std::nullopt;
  term.coefficient /= divisor.coefficient;
  for (const Expr factor : divisor.factors) {
    const auto found = std::ranges::find(term.factors, factor);
    if (found == term.factors.end()) return std::nullopt;
    term.factors.erase(found);
  }
  return term;
}

Split split_by_term(Expr dividend, const Term& divisor) {
  std::vector<Term> ratios;
  std::vector<Term> others;
  for (Term& term : dividend.terms()) {
    std::optional<Term> ratio = divide_term(term, divisor);
    (ratio ? ratios : others).push_back(std::move(ratio ? *ratio : term));
  }
  return {sym::make_sum(std::move(ratios)), sym::make_sum(std::move(others))};
}

/// Takes out every multiple of `divisor` whose removal shortens the dividend.
Split split(Expr dividend, Expr divisor) {
  const std::vector<Term> parts = divisor.terms();
  const Term& leading = parts.front();
  if (parts.size() == 1) return split_by_term(dividend, leading);
  Split result{0, dividend};
  for (bool shortened = true; shortened;) {
    shortened = false;
    const std::vector<Term> terms = result.rest.terms();
    for (const Term& term : terms) {
      const std::optional<Term> ratio = divide_term(term, leading);
      if (!ratio) continue;
      const Expr multiple = sym::make_sum({*ratio});
      const Expr rest = result.rest - multiple * divisor;
      if (rest.terms().size() >= terms.size()) continue;
      result = {result.quotient + multiple, rest};
      shortened = true;
      break;
    }
  }
  return result;
}

bool provably_below(Expr value, Expr limit) {
  return provably_non_negative(value) && provably_non_negative(limit - 1 - value);
}

/// Also brings the constant term into [0, divisor), so that equal quotients get one form.
Split canonical_split(Expr dividend, Expr divisor) {
  const Split parts = split(dividend, divisor);
  if (!divisor.is_constant() || parts.rest == 0) return parts;
  const Term last = parts.rest.terms().back();
  if (!last.factors.empty() || provably_below(parts.rest, divisor)) return parts;
  const Expr carried = sym::fold_atom(Kind::FloorDiv, last.coefficient, divisor.value());
  return {parts.quotient + carried, parts.rest - carried * divisor};
}

/// `dividend == factor * high + low` and `divisor == factor * cofactor`, with 0 <= low < factor.
struct CommonFactor {
  Expr factor;
  Expr cofactor;
  Expr high;
  Expr low;
};

Term common_part(const Term& a, Term b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  for (const Expr factor : a.factors) {
    const auto found = std::ranges::find(b.factors, factor);
    if (found == b.factors.end()) continue;
    b.factors.erase(found);
    common.factors.push_back(factor);
  }
  return common;
}

std::optional<CommonFactor> common_factor(Expr dividend, Expr divisor) {
  if (divisor.range().min < 0) return std::nullopt;
  Term content = divisor.terms().front();
  for (const Term& term : divisor.terms()) content = common_part(content, term);
  for (const Term& term : dividend.terms()) {
    const Expr factor = sym::make_sum({common_part(term, content)});
    if (factor == 1 || factor == divisor || factor.range().min < 0) continue;
    const auto [high, low] = split(dividend, factor);
    if (low == 0 || provably_below(low, factor)) {
      return CommonFactor{factor, split(divisor, factor).quotient, high, low};
    }
  }
  return std::nullopt;
}

bool is_negative_constant(Expr e) { return e.is_constant() && e.value() < 0; }

void require_nonzero(Expr divisor) {
  if (divisor == 0) throw Error("a size is divided by zero", "check the model's shape arithmetic");
}

size_t weight(Expr e) {
  if (e.is_constant()) return 0;
  if (e.kind() == Kind::Symbol || e.kind() == Kind::Index) return 1;
  if (e.kind() != Kind::Sum) return 4 + weight(e.left()) + weight(e.right());
  size_t total = 0;
  for (const Term& term : e.terms()) {
    for (const Expr factor : term.factors) total += weight(factor);
  }
  return total;
}

/// Whether `e` has a multiple of any term of `part` that holds a quotient.
bool shares_quotient(Expr e, Expr part) {
  const std::vector<Term> terms = e.terms();
  return std::ranges::any_of(part.terms(), [&](const Term& term) {
    return std::ranges::count(term.factors, Kind::FloorDiv, &Expr::kind) > 0 &&
           std::ranges::find(terms, term.factors, &Term::factors) != terms.end();
  });
}

/// Opens one `x % n` into `x - n * (x / n)`. The quotient must cancel: otherwise coefficients grow
/// with each reshape, until they overflow.
std::optional<Expr> recombine_once(Expr e) {
  for (const Term& term : e.terms()) {
    for (const Expr atom : term.factors) {
      if (atom.kind() != Kind::Mod) continue;
      const Expr whole = atom.right() * floor_div(atom.left(), atom.right());
      const Expr others = sym::make_sum({*divide_term(term, {1, {atom}})});
      const Expr candidate = e + others * (atom.left() - whole - atom);
      if (weight(candidate) < weight(e) && !shares_quotient(candidate, others * whole))
        return candidate;
    }
  }
  return std::nullopt;
}

}  // namespace

Expr floor_div(Expr a, Expr b) {
  require_nonzero(b);
  if (a.is_constant() && b.is_constant())
    return sym::fold_atom(Kind::FloorDiv, a.value(), b.value());
  if (is_negative_constant(b)) return floor_div(-a, -b);
  const auto [quotient, rest] = canonical_split(a, b);
  if (rest == 0 || provably_below(rest, b)) return quotient;
  if (const auto common = common_factor(rest, b)) {
    return quotient + floor_div(common->high, common->cofactor);
  }
  const Term first = rest.terms().front();
  if (first.coefficient == 1 && first.factors.size() == 1 && b.range().min >= 0) {
    const Expr inner = first.factors.front();
    const Expr added = rest - inner;
    if (inner.kind() == Kind::FloorDiv && inner.right().range().min >= 0 && added.is_constant()) {
      return quotient + floor_div(inner.left() + added * inner.right(), inner.right() * b);
    }
  }
  return quotient + sym::make_atom(Kind::FloorDiv, rest, b);
}

Expr mod(Expr a, Expr b) {
  require_nonzero(b);
  if (a.is_constant() && b.is_constant()) return sym::fold_atom(Kind::Mod, a.value(), b.value());
  if (is_negative_constant(b)) return -mod(-a, -b);
  const Expr rest = canonical_split(a, b).rest;
  if (rest == 0 || provably_below(rest, b)) return rest;
  if (const auto common = common_factor(rest, b)) {
    return common->factor * mod(common->high, common->cofactor) + common->low;
  }
  if (rest.kind() == Kind::Mod && split(rest.right(), b).rest == 0) return mod(rest.left(), b);
  return sym::make_atom(Kind::Mod, rest, b);
}

Expr ceil_div(Expr a, Expr b) {
  return b.range().min >= 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Expr recombine(Expr e) {
  while (const std::optional<Expr> simpler = recombine_once(e)) e = *simpler;
  return e;
}

}  // namespace tenon
