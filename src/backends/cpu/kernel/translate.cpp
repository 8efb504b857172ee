#include "backends/cpu/kernel/translate.h"

#include "backends/cpu/kernel/indexer.h"
#include "backends/cpu/loops/catalog.h"
#include "backends/cpu/loops/integer_loops.h"
#include "backends/cpu/loops/vector_loops.h"
#include "backends/cpu/patterns.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

using enum Function;

/// Translates each instruction when it is first needed, and again in a later pass if it was lost.
class Translator {
 public:
  explicit Translator(const Kernel& kernel)
      : kernel_(kernel),
        patterns_(kernel),
        assembler_(kernel, choose_tiling(kernel)),
        indexer_(assembler_),
        slots_(kernel.body.size(), kNoSlot),
        uses_(kernel.body.size()) {
    for (const Instruction& instruction : kernel.body) {
      for (const int operand : instruction.operands) ++uses_[operand];
    }
    for (const Store& store : kernel.stores) ++uses_[store.value];
  }

  Bytecode translate() && {
    for (const std::vector<int>& phase : phases()) reduce(phase);
    for (const bool inner : {false, true}) {
      for (const Store& store : kernel_.stores) {
        if (store.inner == inner) write(store);
      }
    }
    assembler_.end_pass();
    return std::move(assembler_).finish();
  }

 private:
  /// The Reduce instructions, grouped so that each depends only on those of earlier groups.
  std::vector<std::vector<int>> phases() const {
    std::vector<std::vector<int>> groups;
    const std::vector<int> passes = passes_before(kernel_);
    for (int position = 0; position < std::ssize(passes); ++position) {
      if (kernel_.body[position].opcode != Opcode::Reduce) continue;
      if (passes[position] > std::ssize(groups)) groups.emplace_back();
      groups[passes[position] - 1].push_back(position);
    }
    return groups;
  }

  void reduce(const std::vector<int>& phase) {
    for (const int position : phase) {
      const Instruction& reduce = kernel_.body[position];
      const Slot term = converted(value(reduce.operands[0]), tile_type(reduce.type));
      slots_[position] =
          assembler_.accumulate(reduce.reduction, term, identity(reduce.reduction, reduce.type));
    }
    assembler_.end_pass();
    for (const int position : phase) {
      const Instruction& reduce = kernel_.body[position];
      slots_[position] = rounded(assembler_.fold(reduce.reduction, slots_[position]), reduce.type);
    }
  }

  void write(const Store& store) {
    assembler_.store(indexer_.access(store.buffer, store.offset), store.inner,
                     [&] { return in_memory_form(store.value); });
  }

  /// A byte that is cast from a float is not first widened for a tile.
  Slot in_memory_form(int position) {
    const Instruction& cast = kernel_.body[position];
    if (cast.opcode == Opcode::Cast && is_integer(cast.type) && byte_size(cast.type) == 1 &&
        tile_type(kernel_.body[cast.operands[0]].type) == DType::F32) {
      return assembler_.apply(integer_loops().to_byte, cast.type, {value(cast.operands[0])});
    }
    return narrowed(value(position), cast.type);
  }

  Slot value(int position) {
    if (!assembler_.is_available(slots_[position])) {
      std::optional<Slot> compound = compute_padded(kernel_.body[position]);
      if (!compound) compound = compute_dequantized(kernel_.body[position]);
      if (!compound) compound = compute_compound(position);
      slots_[position] = compound ? *compound : compute(kernel_.body[position]);
    }
    return slots_[position];
  }

  Slot compute(const Instruction& instruction) {
    std::vector<Slot> operands;
    for (const int operand : instruction.operands) operands.push_back(value(operand));
    switch (instruction.opcode) {
      case Opcode::Literal:
        return assembler_.constant(instruction.literal);
      case Opcode::Index:
        return indexer_.value(instruction.index);
      case Opcode::Test:
        return indexer_.holds(instruction.guards);
      case Opcode::Load:
        return load(instruction, Scalar::of(instruction.type, 0));
      case Opcode::Map:
        return rounded(map(instruction, operands), instruction.type);
      case Opcode::Cast:
        return rounded(converted(operands[0], tile_type(instruction.type)), instruction.type);
      case Opcode::BitCast:
        return reinterpreted(operands[0], kernel_.body[instruction.operands[0]].type,
                             instruction.type);
      case Opcode::Bind:
        return bind(instruction, operands[0]);
      default:
        TENON_UNREACHABLE();
    }
  }

  Slot load(const Instruction& load, Scalar otherwise) {
    return widened(fetch(load, otherwise), load.type);
  }

  Slot fetch(const Instruction& load, Scalar otherwise) {
    for (const int bind : load.operands) value(bind);
    return assembler_.load(indexer_.access(load.buffer, load.index, load.guards), otherwise);
  }

  /// Nor is an integer that is loaded to be cast to float32.
  std::optional<Slot> compute_dequantized(const Instruction& cast) {
    if (cast.opcode != Opcode::Cast || cast.type != DType::F32) return std::nullopt;
    const Instruction& load = kernel_.body[cast.operands[0]];
    const Loop loop = integer_loops().to_float(load.type);
    if (load.opcode != Opcode::Load || loop == nullptr) return std::nullopt;
    return assembler_.apply(loop, DType::F32, {fetch(load, Scalar::of(load.type, 0))});
  }

  Slot bind(const Instruction& bind, Slot position) {
    const Slot bound = assembler_.bind(position, indexer_.holds(bind.guards),
                                       bind.index.left().value(), bind.fault);
    indexer_.define(bind.index, bound);
    return bound;
  }

  Slot map(const Instruction& map, const std::vector<Slot>& operands) {
    const Slot result = assembler_.map(map.function, operands);
    if (map.function != ShiftRight || !is_signed_integer(map.type)) return result;
    // In a tile the sign reaches beyond the type's width.
    const Slot within =
        assembler_.map(Less, {operands[1], indexer_.value(8 * byte_size(map.type))});
    return assembler_.map(Select, {within, result, indexer_.value(0)});
  }

  /// `guards hold ? load : literal` is a load with another value than 0 for the padding.
  std::optional<Slot> compute_padded(const Instruction& select) {
    if (select.opcode != Opcode::Map || select.function != Select) return std::nullopt;
    const Instruction& test = kernel_.body[select.operands[0]];
    const Instruction& inside = kernel_.body[select.operands[1]];
    const Instruction& outside = kernel_.body[select.operands[2]];
    const bool pads = test.opcode == Opcode::Test && inside.opcode == Opcode::Load &&
                      outside.opcode == Opcode::Literal && test.guards == inside.guards;
    return pads ? std::optional(load(inside, outside.literal.cast(inside.type))) : std::nullopt;
  }

  /// One loop for this instruction and some of those that only it uses.
  std::optional<Slot> compute_compound(int position) {
    const auto apply = [&](Compound compound, std::vector<int> operands) {
      for (int& operand : operands) operand = value(operand);
      return assembler_.apply(vector_loops().compound(compound), DType::F32, operands);
    };
    if (const auto x = patterns_.silu(position)) return apply(Compound::Silu, {*x});
    if (const auto x = patterns_.mish(position)) return apply(Compound::Mish, {*x});
    const bool adds = patterns_.is(position, Add);
    if (!adds && !patterns_.is(position, Min)) return std::nullopt;
    for (const int side : {0, 1}) {
      const int first = patterns_.operand(position, side);
      if (uses_[first] > 1 || !patterns_.is(first, adds ? Mul : Max)) continue;
      return apply(adds ? Compound::MulAdd : Compound::Clamp,
                   {patterns_.operand(first, 0), patterns_.operand(first, 1),
                    patterns_.operand(position, 1 - side)});
    }
    return std::nullopt;
  }

  Slot converted(Slot slot, DType to) {
    const DType from = assembler_.type(slot);
    return from == to ? slot : assembler_.apply(cast_loop(from, to), to, {slot});
  }

  Slot reinterpreted(Slot slot, DType from, DType to) {
    return widened(assembler_.apply(copy_loop(byte_size(to)), to, {narrowed(slot, from)}), to);
  }

  Slot narrowed(Slot slot, DType type) {
    const Loop loop = narrow_loop(type);
    return loop == nullptr ? slot : assembler_.apply(loop, type, {slot});
  }

  Slot widened(Slot slot, DType type) {
    const Loop loop = widen_loop(type);
    return loop == nullptr ? slot : assembler_.apply(loop, tile_type(type), {slot});
  }

  /// Rounds a float, or wraps an integer, to what `type` can hold.
  Slot rounded(Slot slot, DType type) {
    return type == tile_type(type) ? slot : widened(narrowed(slot, type), type);
  }

  const Kernel& kernel_;
  Patterns patterns_;
  Assembler assembler_;
  Indexer indexer_;
  std::vector<Slot> slots_;
  std::vector<int> uses_;
};

}  // namespace

Bytecode translate(const Kernel& kernel) { return Translator(kernel).translate(); }

}  // namespace tenon::cpu
