// Register allocation, by one scan over the bytecode.
#include <map>

#include "backends/cpu/kernel/bytecode.h"

namespace tenon::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr int kForever = std::numeric_limits<int>::max();

/// Per slot, the position in the body after which its register is free. -1 is the prologue.
std::vector<int> last_uses(const Bytecode& bytecode, int slots) {
  std::vector<int> made(slots, -1);
  std::vector<int> last(slots, -1);
  int repeat_begin = -1;
  int repeat_end = -1;
  for (int position = 0; position < std::ssize(bytecode.body); ++position) {
    const Operation& operation = bytecode.body[position];
    if (operation.code == Operation::Code::Repeat) {
      repeat_begin = position;
      repeat_end = position + static_cast<int>(operation.immediate);
    }
    for (const Slot slot : reads_of(operation)) {
      const bool read_again = position <= repeat_end && made[slot] < repeat_begin;
      last[slot] = made[slot] < 0 ? kForever : read_again ? repeat_end : position;
    }
    if (operation.result != kNoSlot) made[operation.result] = last[operation.result] = position;
  }
  return last;
}

size_t register_bytes(const Bytecode& bytecode, const Operation& operation) {
  const bool has_columns =
      (operation.span & kColumns) != 0 && operation.code != Operation::Code::FoldColumns;
  const size_t elements =
      ((operation.span & kRows) != 0 ? bytecode.rows : 1) * (has_columns ? bytecode.columns : 1);
  // A fold starts loops in the middle of a register, so rounding up would not be room enough.
  return round_up((elements + kPadding) * operation.bytes, kCacheLine);
}

}  // namespace

std::vector<Slot> reads_of(const Operation& operation) {
  std::vector<Slot> slots;
  if (operation.code != Operation::Code::Aim) {
    for (const Operation::Operand& operand : operation.operands) slots.push_back(operand.slot);
  }
  const Access& access = operation.access;
  for (const Affine::Term& term : access.plane.start.terms) slots.push_back(term.value);
  for (const Plane& bound : access.bounds) {
    for (const Affine::Term& term : bound.start.terms) slots.push_back(term.value);
  }
  for (const Slot slot : {access.row_table, access.table, access.mask}) {
    if (slot != kNoSlot) slots.push_back(slot);
  }
  return slots;
}

void allocate_registers(Bytecode& bytecode, int slots) {
  bytecode.registers.assign(slots, 0);
  bytecode.local_bytes = round_up(slots * sizeof(void*), kCacheLine);
  const auto fresh = [&](size_t bytes) {
    return std::exchange(bytecode.local_bytes, bytecode.local_bytes + bytes);
  };
  for (const auto* counters : {&bytecode.parallel, &bytecode.reduce}) {
    for (const Counter& counter : *counters) bytecode.registers[counter.slot] = fresh(kCacheLine);
  }
  for (const Operation& operation : bytecode.prologue) {
    bytecode.registers[operation.result] = fresh(register_bytes(bytecode, operation));
  }

  const std::vector<int> last = last_uses(bytecode, slots);
  std::map<size_t, std::vector<size_t>> free_by_size;
  std::vector<std::vector<const Operation*>> dying(bytecode.body.size());
  for (size_t position = 0; position < bytecode.body.size(); ++position) {
    const Operation& operation = bytecode.body[position];
    if (operation.result != kNoSlot) {
      const size_t bytes = register_bytes(bytecode, operation);
      std::vector<size_t>& free = free_by_size[bytes];
      if (free.empty()) free.push_back(fresh(bytes));
      bytecode.registers[operation.result] = free.back();
      free.pop_back();
      dying[last[operation.result]].push_back(&operation);
    }
    for (const Operation* dead : dying[position]) {
      free_by_size[register_bytes(bytecode, *dead)].push_back(bytecode.registers[dead->result]);
    }
  }
}

}  // namespace tenon::cpu
