// Builds Bytecode. Each operation goes to the outermost place at which its operands are known,
// and runs over no more of the tile than they vary along.
#pragma once

#include <map>
#include <unordered_map>

#include "backends/cpu/kernel/bytecode.h"
#include "backends/cpu/kernel/tiling.h"

namespace tenon::cpu {

class Assembler {
 public:
  /// An axis's index is the counter, or 0 without one, plus the position along `side` of the tile.
  struct Coordinate {
    Slot counter = kNoSlot;
    Span side = kUniform;
  };

  Assembler(const Kernel& kernel, const Tiling& tiling);

  /// Null if `index` is not that of an axis.
  const Coordinate* coordinate(Expr index) const;
  Span span(Slot slot) const { return values_[slot].span; }
  DType type(Slot slot) const { return values_[slot].type; }
  /// False for kNoSlot, and for a value of a pass over the reduction axes that has ended.
  bool is_available(Slot slot) const;

  // Values have tile types, but for those that a load gives and a store takes.
  Slot constant(Scalar value);
  Slot integer(int64_t value) { return constant(Scalar::of_integer(DType::I64, value)); }
  Slot ramp(Plane plane);
  Slot map(Function function, const std::vector<Slot>& operands);
  Slot apply(Loop loop, DType result, const std::vector<Slot>& operands);
  Slot bind(Slot position, Slot holds, int64_t limit, int fault);
  Slot test(std::vector<Plane> bounds);
  /// `otherwise` has the buffer's type.
  Slot load(Access access, Scalar otherwise);
  /// Calls `make` for the value, so that it can be computed straight into the buffer.
  void store(Access access, bool inner, const std::function<Slot()>& make);

  /// Puts all that was added for the reduction axes since the last pass into a loop over them.
  void end_pass();
  /// Within a pass: gives a value that `fold` completes once the pass has ended.
  Slot accumulate(Reduction reduction, Slot value, Scalar identity);
  Slot fold(Reduction reduction, Slot accumulated);

  Bytecode finish() &&;

 private:
  /// Where an operation runs: once, for each parallel tile, or for each tile of a pass.
  enum class Level : uint8_t { Prologue, Tile, Pass };
  static constexpr int kEveryPass = -1;

  struct Value {
    DType type = DType::I64;
    Span span = kUniform;
    Level level = Level::Prologue;
    int pass = kEveryPass;
  };

  void add_axes(const std::vector<Axis>& axes, const Tiling& tiling, Level level);
  std::vector<Operation>& code(Level level);
  Level level_of(const Operation& operation) const;
  Slot add(Operation operation, DType type, Level least = Level::Prologue);
  Operation::Operand operand(Slot slot) const { return {slot, span(slot)}; }
  Slot bits(Scalar value);
  Slot expand(Slot slot, Span span);
  Operation accessing(Operation::Code code, Access access, Span span);

  Bytecode bytecode_;
  std::vector<Operation> pass_code_;
  std::vector<Value> values_;
  std::unordered_map<Expr, Coordinate> coordinates_;
  std::map<std::pair<Slot, Span>, Slot> expansions_;
  /// The sides of the tile that lie along parallel axes, and along reduction axes.
  Span parallel_sides_ = kUniform;
  Span reduced_sides_ = kUniform;
  /// Where the number of columns changes, and with it the layout of every value that spans them.
  Level columns_level_ = Level::Prologue;
  int pass_ = 0;
};

}  // namespace tenon::cpu
