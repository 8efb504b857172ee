// A Kernel at fixed sizes, as operations on tiles: dense matrices that fit the first-level cache.
// A tile's rows lie along one axis of the Kernel, and its columns along another.
#pragma once

#include <vector>

#include "backends/cpu/loops/loop.h"
#include "backends/cpu/machine.h"

namespace tenon::cpu {

/// Names a value. The interpreter has a pointer for each, into a register or straight into a
/// buffer.
using Slot = int;
inline constexpr Slot kNoSlot = -1;

/// The sides of the tile along which a value varies, as bits. It is stored along those alone.
enum Span : uint8_t { kUniform = 0, kColumns = 1, kRows = 2, kWhole = 3 };
constexpr Span operator|(Span a, Span b) { return static_cast<Span>(+a | +b); }

/// `constant + sum(coefficient * value)` over uniform int64 values.
struct Affine {
  struct Term {
    Slot value = kNoSlot;
    int64_t coefficient = 1;
  };
  int64_t constant = 0;
  std::vector<Term> terms;
};

/// An integer at each position of a tile: `start + row * row_step + column * column_step`.
struct Plane {
  Affine start;
  int64_t row_step = 0;
  int64_t column_step = 0;
};

/// Elements of a buffer, one for each position of a tile.
struct Access {
  BufferId buffer = -1;
  /// The offset is the sum of the plane and, where they exist, two int64 values: one that spans
  /// rows, and one that spans what the access does.
  Plane plane;
  Slot row_table = kNoSlot;
  Slot table = kNoSlot;
  /// Guards that have one step at most, and so leave a rectangle.
  std::vector<Plane> bounds;
  /// The other guards, as a bool that spans what the access does.
  Slot mask = kNoSlot;
};

struct Operation {
  enum class Code : uint8_t {
    Constant,  ///< The low bytes of `immediate`.
    Ramp,      ///< The values of `access.plane`.
    Map,       ///< `loop` of the operands, each of which is uniform or spans what the result does.
    Expand,    ///< The operand, repeated along the sides that it does not span.
    Bind,      ///< As Opcode::Bind below the limit `immediate`, faulting where operand 1 holds.
    Test,      ///< Whether the `bounds` of `access` hold.
    Load,      ///< `access` and, where a guard fails, the operand: a constant.
    Aim,       ///< Lets the Map that makes the operand write to `access`, if that is dense.
    Store,     ///< Writes the operand to `access`, unless it lies there.
    Accumulate,   ///< Combines the second operand into the first by `loop`.
    FoldColumns,  ///< Reduces each row by `fold`.
    FoldRows,     ///< Reduces each column by `loop`.
    Repeat,       ///< Runs the next `immediate` operations for each tile of the reduction axes.
  };
  struct Operand {
    Slot slot = kNoSlot;
    Span span = kUniform;
  };

  Code code = Code::Constant;
  /// What the operation runs over. A fold's result spans less.
  Span span = kUniform;
  /// The size of an element of the result, or of what is stored.
  uint8_t bytes = 0;
  Slot result = kNoSlot;
  std::vector<Operand> operands;
  Loop loop = nullptr;
  Fold fold = nullptr;
  int64_t immediate = 0;
  int fault = kNoFault;
  Access access;
};

/// Every value that the operation reads.
std::vector<Slot> reads_of(const Operation& operation);

/// An axis that takes more than one tile.
struct Counter {
  /// Holds the position at which the current tile starts.
  Slot slot = kNoSlot;
  int64_t extent = 0;
  int64_t step = 1;
  /// The side of the tile that lies along the axis, if any.
  Span side = kUniform;

  int64_t tiles() const { return divide_up(extent, step); }
};

struct Bytecode {
  /// The size of a tile. The last one along an axis may be smaller.
  int64_t rows = 1;
  int64_t columns = 1;
  /// The innermost last.
  std::vector<Counter> parallel;
  std::vector<Counter> reduce;
  /// Runs once in each thread, on a tile of full size.
  std::vector<Operation> prologue;
  /// Runs for each tile of the parallel axes.
  std::vector<Operation> body;
  /// Per slot, the offset of its register in a thread's memory, which starts with the pointers.
  std::vector<size_t> registers;
  size_t local_bytes = 0;
};

/// Fills in `registers` and `local_bytes`. Values that are not alive together share a register.
void allocate_registers(Bytecode& bytecode, int slots);

/// Runs the tiles from `begin` to `end` of the parallel axes, in the memory of `thread`.
void interpret(const Bytecode& bytecode, const Machine& machine, int thread, int64_t begin,
               int64_t end);

}  // namespace tenon::cpu
