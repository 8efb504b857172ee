#include "fusion/unrolling.h"

#include <algorithm>
#include <bit>
#include <map>

#include "base/error.h"
#include "fusion/indexing.h"

namespace tenon {
namespace {

constexpr int64_t kLargestWindow = 49;
/// Beyond this, compiling takes seconds.
constexpr size_t kMostInstructions = 2000;

/// Whether one pass over the reduction axes does, and no index comes from data.
bool is_plain(const Kernel& kernel) {
  return std::ranges::all_of(passes_before(kernel), [](int passes) { return passes <= 1; }) &&
         std::ranges::count(kernel.body, Opcode::Bind, &Instruction::opcode) == 0 &&
         std::ranges::none_of(kernel.stores, &Store::inner);
}

class Unroller {
 public:
  Unroller(const Kernel& kernel, int64_t count)
      : source_(kernel), count_(count), axis_(kernel.parallel.size() - 2) {
    result_.parallel = kernel.parallel;
    const Expr groups = floor_div(kernel.parallel[axis_].extent, count);
    result_.parallel[axis_] = {Expr::index("window", groups), groups};
    for (const Axis& axis : kernel.reduce) window_.push_back(axis.extent);
  }

  Kernel run() {
    // Per neighbour and Reduce, the result so far.
    std::vector<Known> totals(count_);
    for (int64_t tap = 0; tap < product(window_).value(); ++tap) {
      tap_ = reshaped_position({tap}, {product(window_)}, window_);
      for (neighbour_ = 0; neighbour_ < count_; ++neighbour_) accumulate(totals[neighbour_]);
    }
    for (neighbour_ = 0; neighbour_ < count_; ++neighbour_) {
      for (const Store& store : source_.stores) {
        result_.stores.push_back(
            {store.buffer, moved(store.offset), copy(store.value, totals[neighbour_])});
      }
    }
    return normalized(std::move(result_));
  }

 private:
  /// From the source's instructions to the result's.
  using Known = std::map<int, int>;

  void accumulate(Known& totals) {
    Known known;
    for (int i = 0; i < std::ssize(source_.body); ++i) {
      const Instruction& reduce = source_.body[i];
      if (reduce.opcode != Opcode::Reduce) continue;
      if (!totals.contains(i)) {
        totals[i] = add({.type = reduce.type, .literal = identity(reduce.reduction, reduce.type)});
      }
      int term = copy(reduce.operands.front(), known);
      if (result_.body[term].type != reduce.type) term = add({Opcode::Cast, reduce.type, {term}});
      totals[i] = add(
          {Opcode::Map, reduce.type, {totals[i], term}, combiner(reduce.reduction, reduce.type)});
    }
  }

  Expr moved(Expr e) const {
    return substitute(e, [&](Expr atom) -> std::optional<Expr> {
      if (atom == source_.parallel[axis_].index) {
        return result_.parallel[axis_].index * count_ + neighbour_;
      }
      const auto axis = std::ranges::find(source_.reduce, atom, &Axis::index);
      if (axis == source_.reduce.end()) return std::nullopt;
      return tap_[axis - source_.reduce.begin()];
    });
  }

  int copy(int position, Known& known) {
    if (const auto found = known.find(position); found != known.end()) return found->second;
    Instruction instruction = source_.body[position];
    for (int& operand : instruction.operands) operand = copy(operand, known);
    instruction.index = moved(instruction.index);
    for (Expr& guard : instruction.guards) guard = moved(guard);
    return known[position] = add(std::move(instruction));
  }

  /// Gives the earlier one, if there is an equal instruction.
  int add(Instruction instruction) {
    const std::string key =
        text("{} {} {} {} {} {} {} {} {}", static_cast<int>(instruction.opcode), instruction.type,
             instruction.operands, instruction.function,
             std::bit_cast<uint64_t>(instruction.literal.real), instruction.literal.integer,
             instruction.buffer, instruction.index, instruction.guards);
    const auto [entry, is_new] = positions_.emplace(key, std::ssize(result_.body));
    if (is_new) result_.body.push_back(std::move(instruction));
    return entry->second;
  }

  const Kernel& source_;
  int64_t count_;
  size_t axis_;
  Dims window_;
  int64_t neighbour_ = 0;
  Position tap_;
  Kernel result_;
  std::map<std::string, int> positions_;
};

}  // namespace

std::optional<Kernel> with_shared_windows(const Kernel& kernel, int64_t count) {
  const std::optional<int64_t> window = total_extent(kernel.reduce).constant();
  if (!window || *window < 2 || *window > kLargestWindow || kernel.parallel.size() < 2 ||
      mod(kernel.parallel[kernel.parallel.size() - 2].extent, count) != 0 || !is_plain(kernel)) {
    return std::nullopt;
  }
  const std::vector<bool> inner = inner_instructions(kernel);
  int64_t loads = 0;
  for (size_t i = 0; i < inner.size(); ++i) {
    if (kernel.body[i].opcode == Opcode::Load) loads += count * (inner[i] ? *window : 1);
  }
  Kernel unrolled = Unroller(kernel, count).run();
  const int64_t left = std::ranges::count(unrolled.body, Opcode::Load, &Instruction::opcode);
  if (unrolled.body.size() > kMostInstructions || 5 * left > 4 * loads) return std::nullopt;
  return unrolled;
}

}  // namespace tenon
