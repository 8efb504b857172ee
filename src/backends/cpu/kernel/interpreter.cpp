#include <array>
#include <cstring>

#include "backends/cpu/kernel/bytecode.h"
#include "backends/cpu/loops/copy.h"

namespace tenon::cpu {
namespace {

using Code = Operation::Code;

/// The positions from `begin` up to `end` along one side of a tile.
struct Interval {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  /// Keeps the positions at which `start + position * step` is at least 0.
  void keep(int64_t start, int64_t step) {
    if (start < 0 && step <= 0) {
      end = 0;
    } else if (start < 0) {
      begin = std::max(begin, (step - 1 - start) / step);
    } else if (step < 0) {
      end = std::min(end, start / -step + 1);
    }
  }
};

/// `target = loop(target, source)` on exactly `count` elements of a register.
void combine(Loop loop, std::byte* target, const std::byte* source, int64_t count, size_t bytes) {
  const std::array<Source, 2> sources = {{{target}, {source}}};
  if (count % kPadding == 0) return loop(target, sources.data(), count);
  std::array<std::byte, kPadding * sizeof(int64_t)> beyond;
  std::memcpy(beyond.data(), target + count * bytes, kPadding * bytes);
  loop(target, sources.data(), count);
  std::memcpy(target + count * bytes, beyond.data(), kPadding * bytes);
}

class Interpreter {
 public:
  Interpreter(const Bytecode& bytecode, const Machine& machine, std::byte* memory)
      : bytecode_(bytecode),
        machine_(machine),
        memory_(memory),
        values_(reinterpret_cast<std::byte**>(memory)),
        rows_(bytecode.rows),
        columns_(bytecode.columns) {
    for (Slot slot = 0; slot < std::ssize(bytecode.registers); ++slot) values_[slot] = home(slot);
  }

  void run_tiles(int64_t begin, int64_t end) {
    run(bytecode_.prologue);
    seek(bytecode_.parallel, begin);
    for (int64_t tile = begin; tile < end; ++tile) {
      run(bytecode_.body);
      advance(bytecode_.parallel);
    }
  }

 private:
  std::byte* home(Slot slot) const { return memory_ + bytecode_.registers[slot]; }
  int64_t* integers(Slot slot) const { return reinterpret_cast<int64_t*>(values_[slot]); }
  int64_t rows(Span span) const { return (span & kRows) != 0 ? rows_ : 1; }
  int64_t columns(Span span) const { return (span & kColumns) != 0 ? columns_ : 1; }
  int64_t count(Span span) const { return rows(span) * columns(span); }

  void move_to(const Counter& counter, int64_t position) {
    *integers(counter.slot) = position;
    if (counter.side == kRows) rows_ = std::min(counter.step, counter.extent - position);
    if (counter.side == kColumns) columns_ = std::min(counter.step, counter.extent - position);
  }

  void seek(const std::vector<Counter>& counters, int64_t tile) {
    for (auto counter = counters.rbegin(); counter != counters.rend(); ++counter) {
      move_to(*counter, tile == 0 ? 0 : tile % counter->tiles() * counter->step);
      if (tile != 0) tile /= counter->tiles();
    }
  }

  /// After the last tile it returns false, and is back at the first.
  bool advance(const std::vector<Counter>& counters) {
    for (auto counter = counters.rbegin(); counter != counters.rend(); ++counter) {
      const int64_t next = *integers(counter->slot) + counter->step;
      move_to(*counter, next < counter->extent ? next : 0);
      if (next < counter->extent) return true;
    }
    return false;
  }

  void run(std::span<const Operation> operations) {
    for (size_t i = 0; i < operations.size(); ++i) {
      const Operation& operation = operations[i];
      // clang-format off
      switch (operation.code) {
        case Code::Constant: *integers(operation.result) = operation.immediate; break;
        case Code::Ramp: ramp(operation); break;
        case Code::Map: map(operation); break;
        case Code::Expand: expand(operation); break;
        case Code::Bind: bind(operation); break;
        case Code::Test: test(operation); break;
        case Code::Load: load(operation); break;
        case Code::Aim: aim(operation); break;
        case Code::Store: store(operation); break;
        case Code::Accumulate: accumulate(operation); break;
        case Code::FoldColumns: fold_columns(operation); break;
        case Code::FoldRows: fold_rows(operation); break;
        case Code::Repeat:
          repeat(operations.subspan(i + 1, operation.immediate));
          i += operation.immediate;
      }
      // clang-format on
    }
  }

  void repeat(std::span<const Operation> operations) {
    seek(bytecode_.reduce, 0);
    do {
      run(operations);
    } while (advance(bytecode_.reduce));
  }

  int64_t evaluate(const Affine& affine) const {
    int64_t sum = affine.constant;
    for (const Affine::Term& term : affine.terms) sum += term.coefficient * *integers(term.value);
    return sum;
  }

  std::byte* operand(const Operation& operation, size_t i) const {
    return values_[operation.operands[i].slot];
  }

  void ramp(const Operation& operation) {
    const Plane& plane = operation.access.plane;
    const int64_t start = evaluate(plane.start);
    const int64_t width = columns(operation.span);
    const int64_t step = plane.column_step;
    int64_t* out = integers(operation.result);
    for (int64_t r = 0, height = rows(operation.span); r < height; ++r) {
      const int64_t first = start + r * plane.row_step;
      for (int64_t c = 0; c < width; ++c) *out++ = first + c * step;
    }
  }

  void map(const Operation& operation) {
    std::array<Source, 3> sources;
    for (size_t i = 0; i < operation.operands.size(); ++i) {
      sources[i] = {operand(operation, i), operation.operands[i].span == kUniform};
    }
    operation.loop(values_[operation.result], sources.data(), count(operation.span));
  }

  void expand(const Operation& operation) {
    const Span from = operation.operands[0].span;
    const int64_t height = from == kUniform ? 1 : rows(operation.span);
    const int64_t width = from == kUniform ? count(operation.span) : columns(operation.span);
    copy_block({values_[operation.result], width, 1},
               {operand(operation, 0), from == kRows ? 1 : 0, from == kColumns ? 1 : 0}, height,
               width, operation.bytes);
  }

  void bind(const Operation& operation) {
    const int64_t limit = operation.immediate;
    const int64_t* in = integers(operation.operands[0].slot);
    int64_t* out = integers(operation.result);
    for (int64_t i = 0, end = count(operation.span); i < end; ++i) {
      const int64_t position = in[i] < 0 ? in[i] + limit : in[i];
      const bool valid = position >= 0 && position < limit;
      out[i] = valid ? position : 0;
      if (!valid && operand(operation, 1)[i] != std::byte{0}) report(operation.fault);
    }
  }

  /// The first fault stays, since later ones may only follow from it.
  void report(int fault) const {
    int none = kNoFault;
    machine_.fault->compare_exchange_strong(none, fault, std::memory_order_relaxed);
  }

  /// Where the accessed elements lie, if loops can work on them there as on a register.
  std::byte* in_place(const Operation& operation) const {
    const Access& access = operation.access;
    const int64_t height = rows(operation.span);
    const int64_t width = columns(operation.span);
    const bool dense = access.row_table == kNoSlot && access.table == kNoSlot &&
                       access.mask == kNoSlot && (width == 1 || access.plane.column_step == 1) &&
                       (height == 1 || access.plane.row_step == width);
    if (!dense || height * width % kPadding != 0) return nullptr;
    return machine_.buffer(access.buffer) + evaluate(access.plane.start) * operation.bytes;
  }

  /// The rows and the columns in which the bounds hold.
  std::pair<Interval, Interval> rectangle(const Operation& operation) const {
    Interval down{0, rows(operation.span)};
    Interval across{0, columns(operation.span)};
    for (const Plane& bound : operation.access.bounds) {
      Interval& side = bound.row_step != 0 ? down : across;
      side.keep(evaluate(bound.start), bound.row_step + bound.column_step);
    }
    if (down.size() <= 0 || across.size() <= 0) return {};
    return {down, across};
  }

  void test(const Operation& operation) {
    const auto [down, across] = rectangle(operation);
    const int64_t width = columns(operation.span);
    std::byte* const out = values_[operation.result];
    std::memset(out, 0, count(operation.span));
    for (int64_t r = down.begin; r < down.end; ++r) {
      std::memset(out + r * width + across.begin, 1, across.size());
    }
  }

  void load(const Operation& operation) {
    const auto [down, across] = rectangle(operation);
    const int64_t elements = count(operation.span);
    const bool whole = down.size() * across.size() == elements && operation.access.mask == kNoSlot;
    std::byte*& value = values_[operation.result];
    value = whole ? in_place(operation) : nullptr;
    if (value != nullptr) return;
    value = home(operation.result);
    if (!whole) copy_block({value, 0, 1}, {operand(operation, 0)}, 1, elements, operation.bytes);
    transfer(operation, value, down, across);
  }

  void aim(const Operation& operation) {
    const Slot slot = operation.operands[0].slot;
    std::byte* const place = in_place(operation);
    values_[slot] = place != nullptr ? place : home(slot);
  }

  void store(const Operation& operation) {
    std::byte* const value = operand(operation, 0);
    if (value == in_place(operation)) return;
    transfer(operation, value, {0, rows(operation.span)}, {0, columns(operation.span)});
  }

  /// Copies a rectangle of `tile` from the buffer for a Load, and to it for a Store.
  void transfer(const Operation& operation, std::byte* tile, Interval down, Interval across) const {
    const Access& access = operation.access;
    const Plane& plane = access.plane;
    const bool loads = operation.code == Code::Load;
    const int64_t bytes = operation.bytes;
    const int64_t width = columns(operation.span);
    const int64_t start = evaluate(plane.start) + across.begin * plane.column_step;
    const bool strided = access.table == kNoSlot && access.mask == kNoSlot;
    const int64_t at_once = strided && access.row_table == kNoSlot ? down.size() : 1;
    for (int64_t r = down.begin; r < down.end; r += at_once) {
      const int64_t position = r * width + across.begin;
      const int64_t first = start + r * plane.row_step +
                            (access.row_table != kNoSlot ? integers(access.row_table)[r] : 0);
      std::byte* const dense = tile + position * bytes;
      std::byte* const buffer = machine_.buffer(access.buffer);
      if (strided) {
        const Block near{dense, width, 1};
        const Block far{buffer + first * bytes, plane.row_step, plane.column_step};
        copy_block(loads ? near : far, loads ? far : near, at_once, across.size(), bytes);
        continue;
      }
      Scattered far{buffer, first, plane.column_step};
      if (access.table != kNoSlot) far.table = integers(access.table) + position;
      if (access.mask != kNoSlot)
        far.mask = reinterpret_cast<bool*>(values_[access.mask]) + position;
      loads ? gather(dense, far, across.size(), bytes) : scatter(far, dense, across.size(), bytes);
    }
  }

  void accumulate(const Operation& operation) {
    combine(operation.loop, operand(operation, 0), operand(operation, 1), count(operation.span),
            operation.bytes);
  }

  void fold_columns(const Operation& operation) {
    operation.fold(values_[operation.result], operand(operation, 0), rows(operation.span),
                   columns_);
  }

  /// Folds the lower half of the rows onto the upper half until one is left.
  void fold_rows(const Operation& operation) {
    std::byte* const out = values_[operation.result];
    const int64_t width = columns(operation.span);
    std::memcpy(out, operand(operation, 0), count(operation.span) * operation.bytes);
    for (int64_t height = rows_; height > 1; height -= height / 2) {
      const int64_t kept = height - height / 2;
      combine(operation.loop, out, out + kept * width * operation.bytes, height / 2 * width,
              operation.bytes);
    }
  }

  const Bytecode& bytecode_;
  const Machine& machine_;
  std::byte* memory_;
  std::byte** values_;
  int64_t rows_;
  int64_t columns_;
};

}  // namespace

void interpret(const Bytecode& bytecode, const Machine& machine, int thread, int64_t begin,
               int64_t end) {
  Interpreter(bytecode, machine, machine.local[thread]).run_tiles(begin, end);
}

}  // namespace tenon::cpu
