#include "backends/cpu/halves.h"

#include <map>
#include <utility>

namespace tenon::cpu {
namespace {

/// Whether it gives a half, and extra bits in its operands could only change the last digits.
bool may_be_wider(const Instruction& instruction) {
  using enum Function;
  if (!is_half(instruction.type)) return false;
  if (instruction.opcode == Opcode::Accumulator) return true;
  const Function function = instruction.function;
  const bool steps = function == Floor || function == Ceil || function == Round ||
                     function == Sign || function == Mod || function == Rem;
  return instruction.opcode == Opcode::Map && !steps;
}

}  // namespace

Kernel with_late_rounding(Kernel kernel) {
  const std::vector<Instruction> source = std::exchange(kernel.body, {});
  std::vector<int> moved;
  std::map<int, int> casts;
  const auto add = [&](Instruction instruction) {
    kernel.body.push_back(std::move(instruction));
    return static_cast<int>(kernel.body.size()) - 1;
  };
  // A value has two types at most, so it needs one Cast at most.
  const auto as = [&](int position, DType type) {
    if (kernel.body[moved[position]].type == type) return moved[position];
    const auto [cast, is_new] = casts.try_emplace(position);
    if (is_new) cast->second = add({Opcode::Cast, type, std::vector<int>(1, moved[position])});
    return cast->second;
  };
  for (Instruction instruction : source) {
    const bool widens = may_be_wider(instruction);
    for (int& operand : instruction.operands) {
      const DType type = source[operand].type;
      operand = as(operand, widens ? compute_type(type) : type);
    }
    if (widens) instruction.type = DType::F32;
    moved.push_back(add(std::move(instruction)));
  }
  for (Store& store : kernel.stores) store.value = as(store.value, source[store.value].type);
  return kernel;
}

}  // namespace tenon::cpu
