// Turns index expressions into bytecode. What is linear along the sides of a tile becomes strides
// and bounds, so that only the rest costs arithmetic for each row or element.
#pragma once

#include "backends/cpu/kernel/assembler.h"

namespace tenon::cpu {

class Indexer {
 public:
  explicit Indexer(Assembler& assembler) : assembler_(assembler) {}

  /// Gives a bound variable its value.
  void define(Expr variable, Slot value) { known_[variable] = value; }

  /// An int64.
  Slot value(Expr e);
  /// A bool.
  Slot holds(std::span<const Expr> guards);
  Access access(BufferId buffer, Expr offset, std::span<const Expr> guards = {});

 private:
  /// An expression as a plane plus two tables, as in Access.
  Access split(Expr e);
  /// `function` of the two, or the one that is not kNoSlot.
  Slot both(Function function, Slot a, Slot b);
  Slot atom(Expr e);
  Slot floor_divide(Expr dividend, Expr divisor);

  Assembler& assembler_;
  std::unordered_map<Expr, Slot> known_;
};

}  // namespace tenon::cpu
