#include "fusion/kernel.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {
namespace {

std::string axes_to_string(const std::vector<Axis>& axes) {
  std::vector<std::string> parts;
  for (const Axis& axis : axes) parts.push_back(text("{} < {}", axis.index, axis.extent));
  return text("{}", parts);
}

std::string operation_to_string(const Instruction& instruction) {
  std::vector<std::string> operands;
  for (const int operand : instruction.operands) operands.push_back(text("v{}", operand));
  switch (instruction.opcode) {
    case Opcode::Literal:
      return is_float(instruction.type) ? text("{}", instruction.literal.real)
                                        : text("{}", instruction.literal.integer);
    case Opcode::Index:
      return text("index {}", instruction.index);
    case Opcode::Test:
      return "test";
    case Opcode::Load:
      return text("load b{}[{}]", instruction.buffer, instruction.index);
    case Opcode::Accumulator:
      return "accumulator";
    case Opcode::Map:
      return text("{}({})", instruction.function, join(operands));
    case Opcode::Cast:
      return text("cast({})", operands.front());
    case Opcode::BitCast:
      return text("bit_cast({})", operands.front());
    case Opcode::Bind:
      return text("bind {} < {} to {}, else fault {}", instruction.index, instruction.index.left(),
                  operands.front(), instruction.fault);
    case Opcode::Reduce:
      return text("reduce {}({})", instruction.reduction, operands.front());
  }
  TENON_UNREACHABLE();
}

}  // namespace

std::vector<bool> inner_instructions(const Kernel& kernel) {
  const auto varies = [&](Expr e) {
    return std::ranges::any_of(kernel.reduce,
                               [&](const Axis& axis) { return depends_on(e, axis.index); });
  };
  std::vector<bool> inner;
  for (const Instruction& instruction : kernel.body) {
    inner.push_back(
        instruction.opcode != Opcode::Reduce &&
        (varies(instruction.index) || std::ranges::any_of(instruction.guards, varies) ||
         std::ranges::any_of(instruction.operands, [&](int operand) { return inner[operand]; })));
  }
  return inner;
}

std::vector<int> passes_before(const Kernel& kernel) {
  std::vector<int> passes;
  for (const Instruction& instruction : kernel.body) {
    int most = 0;
    for (const int operand : instruction.operands) most = std::max(most, passes[operand]);
    passes.push_back(most + (instruction.opcode == Opcode::Reduce ? 1 : 0));
  }
  return passes;
}

std::vector<BufferId> buffers_of(const Kernel& kernel) {
  std::vector<BufferId> buffers;
  const auto note = [&](BufferId buffer) {
    if (std::ranges::find(buffers, buffer) == buffers.end()) buffers.push_back(buffer);
  };
  for (const Instruction& instruction : kernel.body) {
    if (instruction.opcode == Opcode::Load) note(instruction.buffer);
  }
  for (const Store& store : kernel.stores) note(store.buffer);
  return buffers;
}

Kernel with_expressions(Kernel kernel, const std::function<Expr(Expr)>& change) {
  for (std::vector<Axis>* axes : {&kernel.parallel, &kernel.reduce}) {
    for (Axis& axis : *axes) axis = {change(axis.index), change(axis.extent)};
  }
  for (Instruction& instruction : kernel.body) {
    instruction.index = change(instruction.index);
    for (Expr& guard : instruction.guards) guard = change(guard);
  }
  for (Store& store : kernel.stores) store.offset = change(store.offset);
  return kernel;
}

void prepend(Kernel& kernel, Instruction instruction) {
  for (Instruction& later : kernel.body) {
    for (int& operand : later.operands) ++operand;
  }
  for (Store& store : kernel.stores) ++store.value;
  kernel.body.insert(kernel.body.begin(), std::move(instruction));
}

std::string to_string(const Kernel& kernel) {
  std::string result = "parallel " + axes_to_string(kernel.parallel);
  if (!kernel.reduce.empty()) result += " reduce " + axes_to_string(kernel.reduce);
  result += '\n';
  for (size_t i = 0; i < kernel.body.size(); ++i) {
    const Instruction& instruction = kernel.body[i];
    result +=
        text("  v{}: {} = {}", i, short_name(instruction.type), operation_to_string(instruction));
    if (!instruction.guards.empty()) result += text(" if {} >= 0", instruction.guards);
    result += '\n';
  }
  for (const Store& store : kernel.stores) {
    result += text("  store b{}[{}] = v{}\n", store.buffer, store.offset, store.value);
  }
  return result;
}

}  // namespace tenon
