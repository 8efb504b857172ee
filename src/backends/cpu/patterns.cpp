#include "backends/cpu/patterns.h"

#include <cmath>

namespace tenon::cpu {

using enum Function;

bool Patterns::is(int position, Function function) const {
  const Instruction& instruction = body_[position];
  return instruction.opcode == Opcode::Map && instruction.function == function &&
         body_[instruction.operands[function == Select ? 1 : 0]].type == DType::F32;
}

std::optional<float> Patterns::literal(int position) const {
  const Instruction& instruction = body_[position];
  if (instruction.opcode != Opcode::Literal || instruction.type != DType::F32) return std::nullopt;
  return instruction.literal.real;
}

std::optional<int> Patterns::partner(int position, Function function, int a) const {
  if (!is(position, function)) return std::nullopt;
  if (operand(position, 0) == a) return operand(position, 1);
  return operand(position, 1) == a ? std::optional(operand(position, 0)) : std::nullopt;
}

std::optional<int> Patterns::silu(int position) const {
  if (!is(position, Mul)) return std::nullopt;
  for (const int side : {0, 1}) {
    const int x = operand(position, side);
    const int gate = operand(position, 1 - side);
    if (is(gate, Sigmoid) && operand(gate, 0) == x) return x;
  }
  return std::nullopt;
}

std::optional<int> Patterns::mish(int position) const {
  if (!is(position, Mul)) return std::nullopt;
  for (const int side : {0, 1}) {
    const int x = operand(position, side);
    const int gate = operand(position, 1 - side);
    if (is(gate, Tanh) && is(operand(gate, 0), Softplus) && operand(operand(gate, 0), 0) == x) {
      return x;
    }
  }
  return std::nullopt;
}

std::optional<float> Patterns::leaky_relu(int position, int x) const {
  if (!is(position, Select)) return std::nullopt;
  const int test = operand(position, 0);
  if (!is(test, Less) && !is(test, LessEqual)) return std::nullopt;
  // Either `x < 0 ? slope * x : x` or `0 < x ? x : slope * x`.
  const int side = operand(test, 0) == x ? 0 : 1;
  if (operand(test, side) != x || literal(operand(test, 1 - side)) != 0.0F) return std::nullopt;
  const std::optional<int> slope = partner(operand(position, 1 + side), Mul, x);
  return slope && operand(position, 2 - side) == x ? literal(*slope) : std::nullopt;
}

std::optional<Patterns::WithConstant> Patterns::with_constant(int position,
                                                              Function function) const {
  const bool divides = function == Mul && is(position, Div);
  if (!divides && !is(position, function)) return std::nullopt;
  for (const int side : {1, 0}) {
    const std::optional<float> constant = literal(operand(position, side));
    if (!constant || (divides && side == 0)) continue;
    const double value = divides ? 1.0 / *constant : *constant;
    if (std::isfinite(value)) return WithConstant{operand(position, 1 - side), value};
  }
  return std::nullopt;
}

/// Matches `scale * clamp(slope * x + shift, 0, 1)`.
std::optional<Patterns::HardSwish> Patterns::gate(int position, int x) const {
  HardSwish form;
  if (const auto scaled = with_constant(position, Mul)) {
    form.scale = scaled->constant;
    position = scaled->input;
  }
  std::optional<double> high;
  bool floored = false;
  for (int limit = 0; limit < 2; ++limit) {
    if (const auto upper = with_constant(position, Min)) {
      high = upper->constant;
      position = upper->input;
    } else if (const auto lower = with_constant(position, Max); lower || is(position, Relu)) {
      floored = !lower || lower->constant == 0;
      position = lower ? lower->input : operand(position, 0);
    }
  }
  if (!floored || !high || *high <= 0) return std::nullopt;
  if (const auto shifted = position == x ? std::nullopt : with_constant(position, Add)) {
    form.shift = shifted->constant;
    position = shifted->input;
  }
  if (const auto sloped = position == x ? std::nullopt : with_constant(position, Mul)) {
    form.slope = sloped->constant;
    position = sloped->input;
  }
  if (position != x) return std::nullopt;
  return HardSwish{form.scale * *high, form.slope / *high, form.shift / *high};
}

std::optional<Patterns::HardSwish> Patterns::hard_swish(int position, int x) const {
  const auto scaled = with_constant(position, Mul);
  const std::optional<int> factor = partner(scaled ? scaled->input : position, Mul, x);
  std::optional<HardSwish> form = factor ? gate(*factor, x) : std::nullopt;
  if (form && scaled) form->scale *= scaled->constant;
  return form;
}

}  // namespace tenon::cpu
