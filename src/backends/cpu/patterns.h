// Recognizes activations that a Kernel spells out in several instructions.
#pragma once

#include <optional>

#include "fusion/kernel.h"

namespace tenon::cpu {

/// Looks at the float32 instructions of a Kernel, by their positions. Other types never match:
/// half types are rounded after each instruction.
class Patterns {
 public:
  explicit Patterns(const Kernel& kernel) : body_(kernel.body) {}

  bool is(int position, Function function) const;
  int operand(int position, int which) const { return body_[position].operands[which]; }
  std::optional<float> literal(int position) const;
  /// `b`, where the instruction is `function(a, b)` or `function(b, a)`.
  std::optional<int> partner(int position, Function function, int a) const;

  /// Each gives the `x` of which the instruction is that function.
  std::optional<int> silu(int position) const;
  std::optional<int> mish(int position) const;

  /// The slope below 0, where the instruction is a leaky ReLU of `x`.
  std::optional<float> leaky_relu(int position, int x) const;

  /// `scale * x * clamp(slope * x + shift, 0, 1)`
  struct HardSwish {
    double scale = 1;
    double slope = 1;
    double shift = 0;
  };
  std::optional<HardSwish> hard_swish(int position, int x) const;

 private:
  /// `function(input, constant)` in either order. A division counts as a multiplication.
  struct WithConstant {
    int input = 0;
    double constant = 0;
  };
  std::optional<WithConstant> with_constant(int position, Function function) const;
  std::optional<HardSwish> gate(int position, int x) const;

  const std::vector<Instruction>& body_;
};

}  // namespace tenon::cpu
