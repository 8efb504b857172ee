#include "backends/cpu/kernel/assembler.h"

#include "backends/cpu/loops/catalog.h"

namespace tenon::cpu {
namespace {

using Code = Operation::Code;

Span span_of(const Plane& plane) {
  return (plane.row_step != 0 ? kRows : kUniform) | (plane.column_step != 0 ? kColumns : kUniform);
}

Span span_of(const std::vector<Plane>& bounds) {
  Span span = kUniform;
  for (const Plane& bound : bounds) span = span | span_of(bound);
  return span;
}

}  // namespace

Assembler::Assembler(const Kernel& kernel, const Tiling& tiling) {
  bytecode_.rows = tiling.rows.size;
  bytecode_.columns = tiling.columns.size;
  add_axes(kernel.parallel, tiling, Level::Tile);
  add_axes(kernel.reduce, tiling, Level::Pass);
}

void Assembler::add_axes(const std::vector<Axis>& axes, const Tiling& tiling, Level level) {
  const bool parallel = level == Level::Tile;
  for (const Axis& axis : axes) {
    Counter counter{.extent = axis.extent.value()};
    if (axis.index == tiling.rows.axis) counter = {kNoSlot, counter.extent, bytecode_.rows, kRows};
    if (axis.index == tiling.columns.axis) {
      counter = {kNoSlot, counter.extent, bytecode_.columns, kColumns};
    }
    if (counter.tiles() > 1) {
      counter.slot = std::ssize(values_);
      values_.push_back({.level = level});
      (parallel ? bytecode_.parallel : bytecode_.reduce).push_back(counter);
      if (counter.side == kColumns) columns_level_ = level;
    }
    Span& sides = parallel ? parallel_sides_ : reduced_sides_;
    sides = sides | counter.side;
    coordinates_[axis.index] = {counter.slot, counter.side};
  }
}

const Assembler::Coordinate* Assembler::coordinate(Expr index) const {
  const auto found = coordinates_.find(index);
  return found == coordinates_.end() ? nullptr : &found->second;
}

bool Assembler::is_available(Slot slot) const {
  return slot != kNoSlot && (values_[slot].pass == kEveryPass || values_[slot].pass == pass_);
}

std::vector<Operation>& Assembler::code(Level level) {
  if (level == Level::Pass) return pass_code_;
  return level == Level::Tile ? bytecode_.body : bytecode_.prologue;
}

Assembler::Level Assembler::level_of(const Operation& operation) const {
  Level level = Level::Prologue;
  for (const Slot slot : reads_of(operation)) level = std::max(level, values_[slot].level);
  // Fewer columns in a single row, which is all that a pass can have, are just a shorter row.
  if ((operation.span & kColumns) != 0 && bytecode_.rows > 1)
    level = std::max(level, columns_level_);
  return level;
}

Slot Assembler::add(Operation operation, DType type, Level least) {
  const Level level = std::max(least, level_of(operation));
  operation.bytes = byte_size(type);
  operation.result = std::ssize(values_);
  values_.push_back({type, operation.span, level, level == Level::Pass ? pass_ : kEveryPass});
  return code(level).emplace_back(std::move(operation)).result;
}

Slot Assembler::constant(Scalar value) { return bits(value.cast(tile_type(value.type))); }

Slot Assembler::bits(Scalar value) {
  Operation operation{.code = Code::Constant};
  value.store(&operation.immediate);
  return add(std::move(operation), value.type);
}

Slot Assembler::ramp(Plane plane) {
  const Span span = span_of(plane);
  return add({.code = Code::Ramp, .span = span, .access = {.plane = std::move(plane)}}, DType::I64);
}

Slot Assembler::expand(Slot slot, Span span) {
  if (this->span(slot) == span) return slot;
  Slot& expanded = expansions_.try_emplace({slot, span}, kNoSlot).first->second;
  if (!is_available(expanded)) {
    expanded = add({.code = Code::Expand, .span = span, .operands = {operand(slot)}}, type(slot));
  }
  return expanded;
}

Slot Assembler::map(Function function, const std::vector<Slot>& operands) {
  const DType type = this->type(operands.back());
  return apply(function_loop(function, type), info(function).is_test ? DType::Bool : type,
               operands);
}

Slot Assembler::apply(Loop loop, DType result, const std::vector<Slot>& operands) {
  Operation operation{.code = Code::Map, .loop = loop};
  for (const Slot slot : operands) operation.span = operation.span | span(slot);
  for (const Slot slot : operands) {
    operation.operands.push_back(
        operand(span(slot) == kUniform ? slot : expand(slot, operation.span)));
  }
  return add(std::move(operation), result);
}

Slot Assembler::bind(Slot position, Slot holds, int64_t limit, int fault) {
  Operation operation{.code = Code::Bind, .immediate = limit, .fault = fault};
  operation.span = span(position) | span(holds);
  for (const Slot slot : {position, holds}) {
    operation.operands.push_back(operand(expand(slot, operation.span)));
  }
  return add(std::move(operation), DType::I64);
}

Operation Assembler::accessing(Code code, Access access, Span span) {
  for (Slot* slot : {&access.table, &access.mask}) {
    if (*slot != kNoSlot) *slot = expand(*slot, span);
  }
  return {.code = code, .span = span, .access = std::move(access)};
}

Slot Assembler::test(std::vector<Plane> bounds) {
  const Span span = span_of(bounds);
  return add(accessing(Code::Test, {.bounds = std::move(bounds)}, span), DType::Bool);
}

Slot Assembler::load(Access access, Scalar otherwise) {
  Span span = span_of(access.plane) | span_of(access.bounds);
  for (const Slot slot : {access.row_table, access.table, access.mask}) {
    if (slot != kNoSlot) span = span | this->span(slot);
  }
  const bool guarded = !access.bounds.empty() || access.mask != kNoSlot;
  Operation operation = accessing(Code::Load, std::move(access), span);
  if (guarded) operation.operands = {operand(bits(otherwise))};
  return add(std::move(operation), otherwise.type);
}

void Assembler::store(Access access, bool inner, const std::function<Slot()>& make) {
  const Span span = parallel_sides_ | (inner ? reduced_sides_ : kUniform);
  const Level level = inner && !bytecode_.reduce.empty() ? Level::Pass : Level::Tile;
  Operation operation = accessing(Code::Store, std::move(access), span);
  std::vector<Operation>& operations = code(level);
  const size_t before = operations.size();
  const Slot value = expand(make(), span);
  operation.bytes = byte_size(type(value));
  operation.operands = {operand(value)};
  if (operations.size() > before && operations.back().result == value &&
      operations.back().code == Code::Map) {
    operations.insert(operations.end() - 1, operation)->code = Code::Aim;
  }
  operations.push_back(std::move(operation));
}

void Assembler::end_pass() {
  ++pass_;
  if (pass_code_.empty()) return;
  bytecode_.body.push_back({.code = Code::Repeat, .immediate = std::ssize(pass_code_)});
  std::ranges::move(pass_code_, std::back_inserter(bytecode_.body));
  pass_code_.clear();
}

Slot Assembler::accumulate(Reduction reduction, Slot value, Scalar identity) {
  value = expand(value, span(value) | reduced_sides_);
  if (bytecode_.reduce.empty()) return value;
  const DType type = this->type(value);
  const Slot running =
      add({.code = Code::Expand, .span = span(value), .operands = {operand(constant(identity))}},
          type, Level::Tile);
  pass_code_.push_back({.code = Code::Accumulate,
                        .span = span(value),
                        .bytes = static_cast<uint8_t>(byte_size(type)),
                        .operands = {operand(running), operand(value)},
                        .loop = function_loop(combiner(reduction, type), type)});
  return running;
}

Slot Assembler::fold(Reduction reduction, Slot accumulated) {
  const DType type = this->type(accumulated);
  const Function function = combiner(reduction, type);
  for (const Span side : {kRows, kColumns}) {
    if ((reduced_sides_ & side) == 0) continue;
    accumulated = add({.code = side == kRows ? Code::FoldRows : Code::FoldColumns,
                       .span = span(accumulated),
                       .operands = {operand(accumulated)},
                       .loop = function_loop(function, type),
                       .fold = fold_loop(function, type)},
                      type);
    values_[accumulated].span = static_cast<Span>(span(accumulated) & ~side);
  }
  return accumulated;
}

Bytecode Assembler::finish() && {
  allocate_registers(bytecode_, std::ssize(values_));
  return std::move(bytecode_);
}

}  // namespace tenon::cpu
