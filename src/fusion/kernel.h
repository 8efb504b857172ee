// The Kernel: one fused loop nest, with no schedule. Each backend decides how to run it.
#pragma once

#include <string>
#include <vector>

#include "ir/function.h"
#include "sym/expr.h"

namespace tenon {

/// A position in Program::buffers.
using BufferId = int;

struct Axis {
  /// An Index variable, in [0, extent).
  Expr index;
  Expr extent;
};

enum class Opcode : uint8_t {
  Literal,      ///< `literal`.
  Index,        ///< The int64 value of `index`.
  Test,         ///< A bool: whether every guard holds.
  Load,         ///< Element `index` of `buffer` where every guard holds; elsewhere 0, unread.
  Accumulator,  ///< In an epilogue: the anchor's result at this position.
  Map,          ///< `function` of the operands.
  Cast,         ///< The operand as `type`.
  BitCast,      ///< The bits of the operand as `type`, which has the same width.
  /// Gives the Index variable `index` the operand's int64 value, counted from the end if negative,
  /// for later expressions to use. If that is outside [0, index.left()), the variable is 0 and,
  /// where every guard holds, the run fails with Program::faults[`fault`].
  Bind,
  /// `reduction` (never Mean) of the operand over all the reduction axes, in `type`.
  Reduce,
};

/// One scalar in SSA form. Half types are computed in float32: a backend may round a result of
/// such a type at once, or only when storing it.
struct Instruction {
  Opcode opcode = Opcode::Literal;
  DType type = DType::F32;
  /// Positions of earlier instructions. Those that use a bound variable list its Bind here too.
  std::vector<int> operands;
  Function function = Function::Add;
  Reduction reduction = Reduction::Sum;
  Scalar literal;
  BufferId buffer = -1;
  Expr index;
  /// A guard holds where it is at least 0.
  std::vector<Expr> guards;
  int fault = -1;
};

/// Writes instruction `value`, which has the buffer's type. No two iterations write one element.
struct Store {
  BufferId buffer = -1;
  Expr offset;
  int value = 0;
  /// Whether it is done at each position of the reduction axes, or once for all of them.
  bool inner = false;
};

/// For each position of the parallel axes, the body runs over the reduction axes: once for each
/// Reduce that depends on another, and once more for inner stores. Extents may be 0 at run time.
struct Kernel {
  std::vector<Axis> parallel;
  std::vector<Axis> reduce;
  std::vector<Instruction> body;
  std::vector<Store> stores;
};

/// Per instruction: whether it varies along the reduction axes. A Reduce does not.
std::vector<bool> inner_instructions(const Kernel& kernel);

/// Per instruction: how many passes over the reduction axes must have ended before it has its
/// value. A Reduce counts its own.
std::vector<int> passes_before(const Kernel& kernel);
/// The buffers that the kernel loads, then those that it stores, each once, in order of first use.
std::vector<BufferId> buffers_of(const Kernel& kernel);

/// Applies `change` to every expression: extents, indices, guards and offsets.
Kernel with_expressions(Kernel kernel, const std::function<Expr(Expr)>& change);

/// Puts `instruction` first and renumbers the rest. Operands that were -1 then name it.
void prepend(Kernel& kernel, Instruction instruction);

/// The same loop nest, easier to schedule: no dead instruction, no axis of extent 1, parallel axes
/// in the order of the last store's memory and reduction axes in that of the loads' (the innermost
/// last), and neighbours merged where every expression allows it. Not for an epilogue.
Kernel normalized(Kernel kernel);

std::string to_string(const Kernel& kernel);

}  // namespace tenon
