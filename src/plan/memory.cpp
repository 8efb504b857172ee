#include "plan/memory.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "base/arithmetic.h"
#include "base/error.h"
#include "plan/backend.h"

namespace tenon {
namespace {

/// A Temporary, alive from task `first` to task `last`, both included.
struct Block {
  BufferId id = -1;
  size_t first = 0;
  size_t last = 0;
  size_t bytes = 0;
  size_t offset = 0;
};

/// The bytes in use during one task. Ranges that touch are merged, which keeps the list short.
class Occupancy {
 public:
  /// The lowest offset, not below `offset`, at which `bytes` are free.
  size_t first_fit(size_t offset, size_t bytes) const {
    auto range = std::ranges::upper_bound(ranges_, offset, {}, &Span::end);
    for (; range != ranges_.end() && range->begin < offset + bytes; ++range) offset = range->end;
    return offset;
  }

  void take(size_t begin, size_t end) {
    auto next = std::ranges::upper_bound(ranges_, begin, {}, &Span::end);
    if (next != ranges_.end() && next->begin == end) {
      end = next->end;
      next = ranges_.erase(next);
    }
    if (next != ranges_.begin() && std::prev(next)->end == begin) {
      std::prev(next)->end = end;
    } else {
      ranges_.insert(next, {begin, end});
    }
  }

 private:
  struct Span {
    size_t begin;
    size_t end;
  };
  std::vector<Span> ranges_;
};

size_t end_of(size_t offset, size_t bytes) {
  size_t end = 0;
  if (__builtin_add_overflow(offset, bytes, &end)) {
    throw Error("the intermediate tensors need more memory than can be addressed",
                "use smaller shapes");
  }
  return end;
}

std::vector<Block> find_lifetimes(const Program& program, const Bindings& typical) {
  std::vector<Block> blocks(program.buffers.size());
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    for (const BufferId id : buffers_of(program.tasks[task])) {
      const Buffer& buffer = program.buffers[id];
      if (buffer.role != Buffer::Role::Temporary) continue;
      if (blocks[id].id < 0) blocks[id] = {id, task, task, reserved_bytes(buffer, typical)};
      blocks[id].last = program.tasks[task].is_prologue ? task + 1 : task;
    }
  }
  std::erase_if(blocks, [](const Block& block) { return block.id < 0; });
  return blocks;
}

/// Largest first, each at the lowest offset that is free for its whole life.
void pack(std::vector<Block>& blocks, size_t task_count) {
  std::ranges::stable_sort(blocks, std::greater{}, &Block::bytes);
  std::vector<Occupancy> timeline(task_count);
  for (Block& block : blocks) {
    const std::span life = std::span(timeline).subspan(block.first, block.last - block.first + 1);
    for (size_t task = 0, agreeing = 0; agreeing < life.size(); task = (task + 1) % life.size()) {
      const size_t fit = life[task].first_fit(block.offset, block.bytes);
      agreeing = fit == block.offset ? agreeing + 1 : 1;
      block.offset = fit;
    }
    for (Occupancy& during : life) during.take(block.offset, end_of(block.offset, block.bytes));
  }
}

}  // namespace

size_t reserved_bytes(const Buffer& buffer, const Bindings& sizes) {
  const int64_t elements = element_count({std::max<int64_t>(sizes.evaluate(buffer.elements), 1)});
  const size_t bytes = static_cast<size_t>(elements) * byte_size(buffer.dtype);
  return round_up(bytes, kBufferAlignment);
}

size_t live_bytes(const Program& program, const Bindings& sizes) {
  std::vector<size_t> totals(program.tasks.size() + 1);
  for (const Block& block : find_lifetimes(program, sizes)) {
    for (size_t task = block.first; task <= block.last; ++task) {
      totals[task] = end_of(totals[task], block.bytes);
    }
  }
  return std::ranges::max(totals);
}

MemoryPlan::MemoryPlan(const Program& program, const Bindings& typical)
    : buffer_count_(program.buffers.size()) {
  std::vector<Block> blocks = find_lifetimes(program, typical);
  pack(blocks, program.tasks.size());
  std::ranges::stable_sort(blocks, {}, &Block::offset);

  std::vector<std::vector<size_t>> born(program.tasks.size());
  std::vector<std::vector<size_t>> dying(program.tasks.size());
  for (const Block& block : blocks) {
    born[block.first].push_back(slots_.size());
    dying[block.last].push_back(slots_.size());
    slots_.push_back({block.id, program.buffers[block.id], {}});
  }

  // Tying a newcomer to its two living neighbours is enough: the rest follows by transitivity.
  std::set<size_t> alive;
  for (size_t task = 0; task < program.tasks.size(); ++task) {
    for (const size_t slot : born[task]) {
      const auto place = alive.insert(slot).first;
      if (place != alive.begin()) slots_[slot].beneath.push_back(*std::prev(place));
      if (std::next(place) != alive.end()) slots_[*std::next(place)].beneath.push_back(slot);
    }
    for (const size_t slot : dying[task]) alive.erase(slot);
  }
}

ArenaLayout MemoryPlan::layout(const Bindings& sizes) const {
  ArenaLayout arena{std::vector<size_t>(buffer_count_), 0};
  std::vector<size_t> ends;
  ends.reserve(slots_.size());
  for (const Slot& slot : slots_) {
    size_t& offset = arena.offsets[slot.id];
    for (const size_t lower : slot.beneath) offset = std::max(offset, ends[lower]);
    ends.push_back(end_of(offset, reserved_bytes(slot.buffer, sizes)));
    arena.bytes = std::max(arena.bytes, ends.back());
  }
  return arena;
}

}  // namespace tenon
