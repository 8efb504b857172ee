#include "backends/cpu/kernel/indexer.h"

#include <bit>

#include "base/error.h"

namespace tenon::cpu {
namespace {

using enum Function;
using Kind = Expr::Kind;

/// Whether dividing by `e` is a shift.
bool is_power_of_two(Expr e) {
  return e.is_constant() && e.value() > 0 && std::has_single_bit<uint64_t>(e.value());
}

}  // namespace

Slot Indexer::both(Function function, Slot a, Slot b) {
  if (a == kNoSlot || b == kNoSlot) return a == kNoSlot ? b : a;
  return assembler_.map(function, {a, b});
}

Access Indexer::split(Expr e) {
  Access parts;
  Plane& plane = parts.plane;
  for (const Term& term : e.terms()) {
    if (term.factors.empty()) {
      plane.start.constant = term.coefficient;
      continue;
    }
    const auto* axis = term.factors.size() == 1 ? assembler_.coordinate(term.factors[0]) : nullptr;
    if (axis != nullptr) {
      if (axis->counter != kNoSlot) plane.start.terms.push_back({axis->counter, term.coefficient});
      if (axis->side == kRows) plane.row_step = term.coefficient;
      if (axis->side == kColumns) plane.column_step = term.coefficient;
      continue;
    }
    Slot product = value(term.factors[0]);
    for (const Expr factor : std::span(term.factors).subspan(1)) {
      product = assembler_.map(Mul, {product, value(factor)});
    }
    const Span span = assembler_.span(product);
    if (span == kUniform) {
      plane.start.terms.push_back({product, term.coefficient});
      continue;
    }
    if (term.coefficient != 1) product = assembler_.map(Mul, {product, value(term.coefficient)});
    Slot& table = span == kRows ? parts.row_table : parts.table;
    table = both(Add, table, product);
  }
  return parts;
}

Slot Indexer::value(Expr e) {
  if (const auto found = known_.find(e);
      found != known_.end() && assembler_.is_available(found->second)) {
    return found->second;
  }
  Slot result = kNoSlot;
  if (e.is_constant()) {
    result = assembler_.integer(e.value());
  } else if (e.kind() == Kind::Sum || assembler_.coordinate(e) != nullptr) {
    const Access parts = split(e);
    result = both(Add, both(Add, assembler_.ramp(parts.plane), parts.row_table), parts.table);
  } else {
    result = atom(e);
  }
  return known_[e] = result;
}

Slot Indexer::floor_divide(Expr dividend, Expr divisor) {
  if (is_power_of_two(divisor)) {
    const int shift = std::countr_zero<uint64_t>(divisor.value());
    return assembler_.map(ShiftRight, {value(dividend), value(shift)});
  }
  Slot multiple = value(dividend);
  if (dividend.range().min < 0 || divisor.range().min < 0) {
    multiple = assembler_.map(Sub, {multiple, assembler_.map(Mod, {multiple, value(divisor)})});
  }
  return assembler_.map(Div, {multiple, value(divisor)});
}

Slot Indexer::atom(Expr e) {
  const auto binary = [&](Function function, Expr a, Expr b) {
    return assembler_.map(function, {value(a), value(b)});
  };
  const auto counted = [&](Slot test) {
    return assembler_.map(Select, {test, value(1), value(0)});
  };
  switch (e.kind()) {
    case Kind::FloorDiv:
      return floor_divide(e.left(), e.right());
    case Kind::Mod:
      return is_power_of_two(e.right()) ? binary(And, e.left(), e.right() - 1)
                                        : binary(Mod, e.left(), e.right());
    case Kind::Min:
      return binary(Min, e.left(), e.right());
    case Kind::Max:
      return binary(Max, e.left(), e.right());
    case Kind::NonNegative:
      return counted(binary(LessEqual, 0, e.left()));
    case Kind::IsZero:
      return counted(binary(Equal, 0, e.left()));
    default:
      internal_error(text("\"{}\" has no value in a kernel", e), __FILE_NAME__, __LINE__);
  }
}

Slot Indexer::holds(std::span<const Expr> guards) {
  Access guarded = access(-1, 0, guards);
  if (guarded.bounds.empty() && guarded.mask != kNoSlot) return guarded.mask;
  return both(And, assembler_.test(std::move(guarded.bounds)), guarded.mask);
}

Access Indexer::access(BufferId buffer, Expr offset, std::span<const Expr> guards) {
  Access access = split(offset);
  access.buffer = buffer;
  for (const Expr guard : guards) {
    const Access parts = split(guard);
    const bool rectangular = parts.row_table == kNoSlot && parts.table == kNoSlot &&
                             (parts.plane.row_step == 0 || parts.plane.column_step == 0);
    if (rectangular) {
      access.bounds.push_back(parts.plane);
    } else {
      access.mask = both(And, access.mask, assembler_.map(LessEqual, {value(0), value(guard)}));
    }
  }
  return access;
}

}  // namespace tenon::cpu
