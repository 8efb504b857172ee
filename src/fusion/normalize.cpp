// Reshapes a Kernel's loop nest to follow memory, whatever shapes its graph had.
#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "fusion/indexing.h"
#include "fusion/kernel.h"

namespace tenon {
namespace {

using Axes = std::vector<Axis> Kernel::*;

std::vector<Expr> index_expressions(const Kernel& kernel) {
  std::vector<Expr> all;
  for (const Instruction& instruction : kernel.body) {
    if (instruction.index.has_index()) all.push_back(instruction.index);
    all.insert(all.end(), instruction.guards.begin(), instruction.guards.end());
  }
  for (const Store& store : kernel.stores) all.push_back(store.offset);
  return all;
}

void drop_dead_instructions(Kernel& kernel) {
  std::vector<bool> live(kernel.body.size());
  for (const Store& store : kernel.stores) live[store.value] = true;
  for (size_t i = live.size(); i-- > 0;) {
    if (!live[i]) continue;
    for (const int operand : kernel.body[i].operands) live[operand] = true;
  }
  std::vector<int> moved(live.size());
  std::vector<Instruction> kept;
  for (size_t i = 0; i < live.size(); ++i) {
    if (!live[i]) continue;
    moved[i] = static_cast<int>(kept.size());
    kept.push_back(std::move(kernel.body[i]));
    for (int& operand : kept.back().operands) operand = moved[operand];
  }
  kernel.body = std::move(kept);
  for (Store& store : kernel.stores) store.value = moved[store.value];
}

/// A divisor of the axis's extent by which some part of `e` divides its index.
std::optional<Expr> natural_divisor(Expr e, const Axis& axis) {
  for (const Term& term : e.terms()) {
    for (const Expr atom : term.factors) {
      const bool divides = atom.kind() == Expr::Kind::FloorDiv || atom.kind() == Expr::Kind::Mod;
      if (!divides || !depends_on(atom, axis.index)) continue;
      const Expr divisor = atom.right();
      if (stride_of(atom.left(), axis.index) == Expr(1) && !divisor.has_index() &&
          divisor.range().min >= 0 && divisor != axis.extent && mod(axis.extent, divisor) == 0) {
        return divisor;
      }
      if (const auto deeper = natural_divisor(atom.left(), axis)) return deeper;
    }
  }
  return std::nullopt;
}

class Normalizer {
 public:
  explicit Normalizer(Kernel kernel) : kernel_(std::move(kernel)) {}

  Kernel run() {
    drop_dead_instructions(kernel_);
    for (const Axes axes : {&Kernel::parallel, &Kernel::reduce}) drop_unit_axes(axes);
    for (const Axes axes : {&Kernel::parallel, &Kernel::reduce}) split_axes(axes);
    sort_axes(&Kernel::parallel, kernel_.stores.back().offset);
    sort_axes(&Kernel::reduce, widest_load());
    for (const Axes axes : {&Kernel::parallel, &Kernel::reduce}) merge_axes(axes);
    rename_axes(&Kernel::parallel, "i");
    rename_axes(&Kernel::reduce, "r");
    for (Instruction& instruction : kernel_.body) {
      std::erase_if(instruction.guards, provably_non_negative);
      if (kernel_.reduce.empty() && instruction.opcode == Opcode::Reduce) {
        instruction.opcode = Opcode::Cast;
      }
    }
    for (Store& store : kernel_.stores) store.inner &= !kernel_.reduce.empty();
    return std::move(kernel_);
  }

 private:
  Axis fresh_axis(Expr extent) { return {Expr::index(text("_{}", fresh_++), extent), extent}; }

  void replace(Expr index, Expr replacement) {
    kernel_ = with_expressions(std::move(kernel_), [&](Expr e) {
      return depends_on(e, index) ? recombine(substitute(e, index, replacement)) : e;
    });
  }

  void drop_unit_axes(Axes axes) {
    for (const Axis& axis : std::vector(kernel_.*axes)) {
      if (axis.extent == 1) replace(axis.index, 0);
    }
    std::erase_if(kernel_.*axes, [](const Axis& axis) { return axis.extent == 1; });
  }

  /// An index that is used as `i / n` and `i % n` is really two.
  void split_axes(Axes axes) {
    constexpr size_t kMostAxes = 8;
    for (size_t at = 0; at < (kernel_.*axes).size() && (kernel_.*axes).size() < kMostAxes;) {
      const Axis axis = (kernel_.*axes)[at];
      std::optional<Expr> divisor;
      for (const Expr e : index_expressions(kernel_)) {
        if (!divisor) divisor = natural_divisor(e, axis);
      }
      if (!divisor) {
        ++at;
        continue;
      }
      const Axis high = fresh_axis(floor_div(axis.extent, *divisor));
      const Axis low = fresh_axis(*divisor);
      (kernel_.*axes)[at] = low;
      (kernel_.*axes).insert((kernel_.*axes).begin() + static_cast<int>(at), high);
      replace(axis.index, high.index * *divisor + low.index);
    }
  }

  /// The offset of the load that uses the most axes.
  Expr widest_load() const {
    Expr widest = 0;
    std::pair<int64_t, int64_t> most{0, 0};
    for (const Instruction& instruction : kernel_.body) {
      if (instruction.opcode != Opcode::Load) continue;
      const auto used = [&](const Axis& axis) { return depends_on(instruction.index, axis.index); };
      const std::pair<int64_t, int64_t> count{std::ranges::count_if(kernel_.reduce, used),
                                              std::ranges::count_if(kernel_.parallel, used)};
      if (count > most) std::tie(most, widest) = std::pair(count, instruction.index);
    }
    return widest;
  }

  void sort_axes(Axes axes, Expr offset) {
    std::ranges::stable_sort(kernel_.*axes, std::greater{}, [&](const Axis& axis) {
      return depends_on(offset, axis.index) ? nominal_stride(offset, axis.index) : Range{}.max;
    });
  }

  void merge_axes(Axes axes) {
    for (size_t at = (kernel_.*axes).size(); at-- > 1;) {
      const Axis high = (kernel_.*axes)[at - 1];
      const Axis low = (kernel_.*axes)[at];
      const Axis both = fresh_axis(high.extent * low.extent);
      const auto joined = [&](Expr e) {
        return substitute(substitute(e, high.index, 0), low.index, both.index);
      };
      const auto is_unchanged = [&](Expr e) {
        return substitute(joined(e), both.index, high.index * low.extent + low.index) == e;
      };
      if (!std::ranges::all_of(index_expressions(kernel_), is_unchanged)) continue;
      (kernel_.*axes).erase((kernel_.*axes).begin() + static_cast<int>(at));
      (kernel_.*axes)[at - 1] = both;
      kernel_ = with_expressions(std::move(kernel_), joined);
    }
  }

  /// Equal kernels then generate equal code. Two steps, since a name may be in use.
  void rename_axes(Axes axes, std::string_view prefix) {
    for (const Axis& axis : std::vector(kernel_.*axes)) {
      replace(axis.index, fresh_axis(axis.extent).index);
    }
    int position = 0;
    for (const Axis& axis : std::vector(kernel_.*axes)) {
      replace(axis.index, Expr::index(text("{}{}", prefix, position++), axis.extent));
    }
  }

  Kernel kernel_;
  int fresh_ = 0;
};

}  // namespace

Kernel normalized(Kernel kernel) { return Normalizer(std::move(kernel)).run(); }

}  // namespace tenon
