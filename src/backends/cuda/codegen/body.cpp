#include "backends/cuda/codegen/body.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/quantizing.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

bool has_cheap_form(Function function) {
  using enum Function;
  return function == Exp || function == Div || function == Sigmoid || function == Gelu ||
         function == GeluTanh;
}

std::string cast_code(const std::string& value, DType from, DType to) {
  if (to == DType::F32 && is_byte(from)) return text("from_byte({})", value);
  if (is_half(to)) return text("round_to<{}>(f32({}))", short_name(to), value);
  return text(is_float(from) && is_integer(to) ? "to_integer<{}>({})" : "{}({})", short_name(to),
              value);
}

}  // namespace

std::string_view register_type(DType type) { return short_name(compute_type(type)); }

std::string literal_code(Scalar value) {
  if (value.type == DType::F64) {
    return text("__longlong_as_double({:#x}ull)", std::bit_cast<uint64_t>(value.real));
  }
  if (is_float(value.type)) {
    uint32_t bits = 0;
    value.cast(DType::F32).store(&bits);
    return text("__uint_as_float({:#x})", bits);
  }
  return text("{}({:#x}ull)", short_name(value.type), static_cast<uint64_t>(value.integer));
}

bool is_discontinuous(const Instruction& instruction) {
  using enum Function;
  if (instruction.opcode == Opcode::BitCast) return true;
  if (instruction.opcode == Opcode::Cast) return !is_float(instruction.type);
  const Function function = instruction.function;
  return instruction.opcode == Opcode::Map &&
         (info(function).is_test || function == Floor || function == Ceil || function == Round ||
          function == Sign || function == Mod || function == Rem);
}

BodyWriter::BodyWriter(SourceWriter& writer, const Kernel& kernel, const Lanes& lanes,
                       bool lanes_are_reduced)
    : writer_(writer), kernel_(kernel), lanes_(lanes), passes_(kernel.body.size()) {
  const auto by_lane = [&](Expr e) { return lanes_.varies(e); };
  for (Instruction& instruction : kernel_.body) {
    instruction.index = lanes_.spread(instruction.index);
    for (Expr& guard : instruction.guards) guard = lanes_.spread_guard(guard);
    const bool varying =
        instruction.opcode == Opcode::Accumulator || by_lane(instruction.index) ||
        std::ranges::any_of(instruction.guards, by_lane) ||
        std::ranges::any_of(instruction.operands, [&](int operand) { return varies(operand); });
    varies_.push_back(lanes_.count > 1 && varying &&
                      !(instruction.opcode == Opcode::Reduce && lanes_are_reduced));
  }
  for (Store& store : kernel_.stores) store.offset = lanes_.spread(store.offset);
}

std::string BodyWriter::variable(int i) const {
  return text(passes_[i] > 0 ? "v{}[pass]" : "v{}", i);
}

std::string BodyWriter::value(int i) const { return variable(i) + (varies(i) ? "[l]" : ""); }

std::string BodyWriter::rounded(int i) const {
  const Instruction& instruction = kernel_.body[i];
  const bool computed =
      instruction.opcode == Opcode::Map || instruction.opcode == Opcode::Accumulator;
  if (!computed || !is_half(instruction.type)) return value(i);
  return text("round_to<{}>({})", short_name(instruction.type), value(i));
}

std::string BodyWriter::declaration(int i) const {
  const Instruction& instruction = kernel_.body[i];
  return text("{} v{}{}{};\n",
              instruction.opcode == Opcode::Bind ? "index_t" : register_type(instruction.type), i,
              passes_[i] > 0 ? text("[{}]", passes_[i]) : "",
              varies(i) ? text("[{}]", lanes_.count) : "");
}

std::string BodyWriter::each_lane(bool varying, std::string_view statement) const {
  return varying ? text("LANES({}) {{ {} }}\n", lanes_.count, statement)
                 : text("{{ {} }}\n", statement);
}

std::string BodyWriter::bound_indices(const Instruction& instruction) const {
  std::string names;
  for (const int operand : instruction.operands) {
    if (kernel_.body[operand].opcode != Opcode::Bind) continue;
    names += text("const index_t {} = {}; ", kernel_.body[operand].index, value(operand));
  }
  return names;
}

std::optional<Expr> BodyWriter::run_start(const Instruction& load) const {
  const bool uniform =
      std::ranges::none_of(load.guards, [&](Expr guard) { return lanes_.varies(guard); }) &&
      std::ranges::none_of(load.operands, [&](int operand) { return varies(operand); });
  return load.opcode == Opcode::Load && uniform ? lanes_.run_start(load.index) : std::nullopt;
}

std::string BodyWriter::expression(const Instruction& instruction) {
  std::vector<std::string> operands;
  // Half values stay float32 in registers, but not where the extra bits would show: `x == max(x)`
  // must hold for some x, whichever side has been through memory.
  const bool exact = instruction.opcode == Opcode::Cast || is_discontinuous(instruction);
  for (const int operand : instruction.operands)
    operands.push_back(exact ? rounded(operand) : value(operand));
  std::string condition = writer_.condition(instruction.guards);
  switch (instruction.opcode) {
    case Opcode::Literal:
      return literal_code(instruction.literal);
    case Opcode::Index:
      return writer_.index(instruction.index);
    case Opcode::Test:
      return condition;
    case Opcode::Load: {
      const std::string buffer = writer_.buffer(instruction.buffer);
      return text("{} ? widen({}[{}]) : {}(0)", condition, buffer, writer_.index(instruction.index),
                  register_type(instruction.type));
    }
    case Opcode::Accumulator:
      return lanes_.count > 1 ? "sums[l]" : "sums[0]";
    case Opcode::Map: {
      const Instruction& first = kernel_.body[instruction.operands.front()];
      if (instruction.type == DType::F16 && instruction.function == Function::Tanh &&
          first.opcode == Opcode::Map && first.function == Function::Softplus) {
        return text("h_tanh_softplus({})", value(first.operands.front()));
      }
      const bool cheap = instruction.type == DType::F16 && has_cheap_form(instruction.function);
      return text("{}_{}({})", cheap ? "h" : "f", instruction.function, join(operands));
    }
    case Opcode::Cast:
      return cast_code(operands[0], kernel_.body[instruction.operands[0]].type, instruction.type);
    case Opcode::BitCast:
      return text("bit_cast<{}, {}>({})", short_name(instruction.type),
                  short_name(kernel_.body[instruction.operands[0]].type), operands[0]);
    case Opcode::Bind:
      return text("checked_index({}, {}, {}, fault, {})", operands[0],
                  writer_.index(instruction.index.left()), condition, instruction.fault + 1);
    case Opcode::Reduce:
      break;
  }
  TENON_UNREACHABLE();
}

std::string BodyWriter::computation(int i) {
  const Instruction& instruction = kernel_.body[i];
  const std::string names = bound_indices(instruction);
  const std::optional<Expr> start = run_start(instruction);
  if (!start)
    return each_lane(varies(i), text("{}{} = {};", names, value(i), expression(instruction)));
  const std::string buffer = writer_.buffer(instruction.buffer);
  const std::string condition = writer_.condition(instruction.guards);
  return text(
      "{{ {0}Pack<{1}, {2}> run = {{}}; if ({3}) run = load_pack<{2}>({4} + {5}); "
      "unpack({6}, run); }}\n",
      names, short_name(instruction.type), lanes_.count, condition, buffer, writer_.index(*start),
      variable(i));
}

std::optional<BodyWriter::SplitLoad> BodyWriter::split_load(int i, std::string_view fetched) {
  const Instruction& load = kernel_.body[i];
  if (load.opcode != Opcode::Load || !load.guards.empty() || !load.operands.empty()) {
    return std::nullopt;
  }
  const std::string buffer = writer_.buffer(load.buffer);
  if (!varies(i)) {
    return SplitLoad{std::string(short_name(load.type)),
                     text("{}[{}]", buffer, writer_.index(load.index)),
                     text("{} = widen({});\n", variable(i), fetched)};
  }
  const std::optional<Expr> start = run_start(load);
  if (!start) return std::nullopt;
  return SplitLoad{text("Pack<{}, {}>", short_name(load.type), lanes_.count),
                   text("load_pack<{}>({} + {})", lanes_.count, buffer, writer_.index(*start)),
                   text("unpack({}, {});\n", variable(i), fetched)};
}

std::string BodyWriter::store(const Store& store) {
  const std::string buffer = writer_.buffer(store.buffer);
  if (const std::optional<Expr> start = lanes_.run_start(store.offset)) {
    if (const auto byte = as_quantizing(kernel_, store.value); byte && lanes_.count % 4 == 0) {
      std::string clamped = value(byte->value);
      if (byte->low) clamped = text("f_max({}, {})", clamped, literal_code(*byte->low));
      if (byte->high) clamped = text("f_min({}, {})", clamped, literal_code(*byte->high));
      return text("{{ f32 run[{0}]; LANES({0}) run[l] = {1}; store_quantized({2} + {3}, run); }}\n",
                  lanes_.count, clamped, buffer, writer_.index(*start));
    }
    return text("{{ {0} run[{1}]; LANES({1}) run[l] = {2}; store_pack({3} + {4}, run); }}\n",
                register_type(kernel_.body[store.value].type), lanes_.count, value(store.value),
                buffer, writer_.index(*start));
  }
  return each_lane(
      lanes_.varies(store.offset),
      text("narrow({}[{}], {});", buffer, writer_.index(store.offset), value(store.value)));
}

}  // namespace tenon::cuda
