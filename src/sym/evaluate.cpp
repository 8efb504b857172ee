// Walks over expressions: evaluation, substitution, dependence and printing.
#include <algorithm>

#include "base/error.h"
#include "sym/node.h"

namespace tenon {
namespace {

using Kind = Expr::Kind;

bool is_variable(Expr e) { return e.kind() == Kind::Symbol || e.kind() == Kind::Index; }

const std::vector<Term>& terms_of_sum(Expr e) { return ExprAccess::node(e).terms; }

template <class Visit>
bool any_operand(Expr e, const Visit& visit) {
  if (e.is_constant() || is_variable(e)) return false;
  if (e.kind() != Kind::Sum) return visit(e.left()) || visit(e.right());
  return std::ranges::any_of(
      terms_of_sum(e), [&](const Term& term) { return std::ranges::any_of(term.factors, visit); });
}

std::string sum_to_string(Expr e) {
  std::string result;
  for (const Term& term : terms_of_sum(e)) {
    const bool negative = term.coefficient < 0;
    if (!result.empty()) result += negative ? " - " : " + ";
    if (result.empty() && negative) result += '-';
    const std::string magnitude = std::to_string(term.coefficient).substr(negative ? 1 : 0);
    if (term.factors.empty() || magnitude != "1") {
      result += magnitude + (term.factors.empty() ? "" : "*");
    }
    result += join(term.factors, "*");
  }
  return result;
}

}  // namespace

int64_t sym::fold_atom(Kind kind, int64_t left, int64_t right) {
  switch (kind) {
    case Kind::FloorDiv:
      if (right == 0 || right == -1) return checked_multiply(left, right);
      return left / right - (left % right != 0 && (left < 0) != (right < 0) ? 1 : 0);
    case Kind::Mod: {
      if (right == 0 || right == -1) return 0;
      const int64_t rest = left % right;
      return rest != 0 && (rest < 0) != (right < 0) ? rest + right : rest;
    }
    case Kind::Min:
      return std::min(left, right);
    case Kind::Max:
      return std::max(left, right);
    case Kind::NonNegative:
      return left >= 0 ? 1 : 0;
    case Kind::IsZero:
      return left == 0 ? 1 : 0;
    default:
      TENON_UNREACHABLE();
  }
}

Expr sym::apply_atom(Kind kind, Expr left, Expr right) {
  switch (kind) {
    case Kind::FloorDiv:
      return right == 0 ? 0 : floor_div(left, right);
    case Kind::Mod:
      return right == 0 ? 0 : mod(left, right);
    case Kind::Min:
      return min(left, right);
    case Kind::Max:
      return max(left, right);
    case Kind::NonNegative:
      return less_equal(0, left);
    case Kind::IsZero:
      return equal(left, 0);
    default:
      TENON_UNREACHABLE();
  }
}

Expr substitute(Expr e, const std::function<std::optional<Expr>(Expr)>& replacement) {
  if (e.is_constant()) return e;
  if (e.kind() == Kind::Sum) {
    std::vector<Term> terms;
    for (const Term& term : terms_of_sum(e)) {
      Expr replaced = term.coefficient;
      for (const Expr factor : term.factors) replaced = replaced * substitute(factor, replacement);
      for (Term& part : replaced.terms()) terms.push_back(std::move(part));
    }
    return sym::make_sum(std::move(terms));
  }
  if (const std::optional<Expr> replaced = replacement(e)) return *replaced;
  if (e.kind() == Kind::Symbol) return e;
  const Expr left = substitute(e.left(), replacement);
  if (e.kind() == Kind::Index) return left == e.left() ? e : Expr::index(e.name(), left);
  const Expr right = substitute(e.right(), replacement);
  return left == e.left() && right == e.right() ? e : sym::apply_atom(e.kind(), left, right);
}

Expr substitute(Expr e, Expr variable, Expr replacement) {
  if (!depends_on(e, variable)) return e;
  return substitute(
      e, [&](Expr atom) { return atom == variable ? std::optional(replacement) : std::nullopt; });
}

bool depends_on(Expr e, Expr variable) {
  if (variable.has_index() && !e.has_index()) return false;
  return e == variable || any_operand(e, [&](Expr part) { return depends_on(part, variable); });
}

void collect_variables(Expr e, std::vector<Expr>& variables) {
  if (is_variable(e) && std::ranges::find(variables, e) == variables.end()) variables.push_back(e);
  any_operand(e, [&](Expr part) {
    collect_variables(part, variables);
    return false;
  });
}

std::optional<Expr> stride_of(Expr e, Expr variable) {
  std::vector<Term> stride;
  for (Term& term : e.terms()) {
    const auto found = std::ranges::find(term.factors, variable);
    const bool scales = found != term.factors.end();
    if (scales) term.factors.erase(found);
    if (std::ranges::any_of(term.factors, [&](Expr atom) { return depends_on(atom, variable); })) {
      return std::nullopt;
    }
    if (scales) stride.push_back(std::move(term));
  }
  return sym::make_sum(std::move(stride));
}

std::string to_string(Expr e) {
  switch (e.kind()) {
    case Kind::Constant:
      return std::to_string(e.value());
    case Kind::Sum:
      return sum_to_string(e);
    case Kind::Symbol:
    case Kind::Index:
      return e.name();
    case Kind::FloorDiv:
      return text("floordiv({}, {})", e.left(), e.right());
    case Kind::Mod:
      return text("mod({}, {})", e.left(), e.right());
    case Kind::Min:
      return text("min({}, {})", e.left(), e.right());
    case Kind::Max:
      return text("max({}, {})", e.left(), e.right());
    case Kind::NonNegative:
      return text("nonnegative({})", e.left());
    case Kind::IsZero:
      return text("iszero({})", e.left());
  }
  TENON_UNREACHABLE();
}

void Bindings::set(Expr variable, int64_t value) {
  const auto found = std::ranges::find(entries_, variable, &std::pair<Expr, int64_t>::first);
  if (found == entries_.end()) {
    entries_.emplace_back(variable, value);
  } else {
    found->second = value;
  }
}

std::optional<int64_t> Bindings::find(Expr variable) const {
  const auto found = std::ranges::find(entries_, variable, &std::pair<Expr, int64_t>::first);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

int64_t Bindings::evaluate(Expr e) const {
  if (e.is_constant()) return e.value();
  if (is_variable(e)) {
    if (const std::optional<int64_t> value = find(e)) return *value;
    internal_error(text("\"{}\" has no value", e), __FILE_NAME__, __LINE__);
  }
  if (e.kind() != Kind::Sum)
    return sym::fold_atom(e.kind(), evaluate(e.left()), evaluate(e.right()));
  int64_t sum = 0;
  for (const Term& term : terms_of_sum(e)) {
    int64_t value = term.coefficient;
    for (const Expr factor : term.factors) value = sym::checked_multiply(value, evaluate(factor));
    sum = sym::checked_add(sum, value);
  }
  return sum;
}

std::vector<int64_t> Bindings::evaluate(const Dims& dims) const {
  std::vector<int64_t> sizes;
  sizes.reserve(dims.size());
  for (const Expr dim : dims) sizes.push_back(evaluate(dim));
  return sizes;
}

Expr Bindings::apply(Expr e) const {
  return substitute(e, [&](Expr atom) -> std::optional<Expr> { return find(atom); });
}

}  // namespace tenon
