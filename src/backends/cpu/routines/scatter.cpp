// Updates that meet are applied in their row-major order, whatever the number of threads.
#include <array>
#include <cstring>

#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

/// Targets that are worked out at a time.
constexpr int64_t kBatch = 256;
/// Runs of this length are worth having every thread read all the indices.
constexpr int64_t kLongRun = 32;

/// An axis of the updates, with how far a step along it moves in each tensor.
struct Stride {
  int64_t size = 1;
  int64_t target = 0;
  int64_t update = 0;
  Ints indices;

  bool continues(const Stride& inner) const {
    const auto spans = [&](int64_t outer, int64_t step) { return outer == step * inner.size; };
    return spans(target, inner.target) && spans(update, inner.update) &&
           std::ranges::equal(indices, inner.indices, spans);
  }
};

/// Applies `count` runs: the i-th starts `i * pitch` after `from`, and goes to `targets[i]`.
using Apply = void (*)(void* to, const int64_t* targets, int64_t count, const void* from,
                       int64_t pitch, const Stride& run);

template <class T>
T replace(T /*old*/, T update) {
  return update;
}

template <class T, auto kCombine, bool kReplaces = false>
void apply(void* to, const int64_t* targets, int64_t count, const void* from, int64_t pitch,
           const Stride& run) {
  using Wide = Computed<T>;
  const auto combine = [](Wide& old, T update) { old = kCombine(old, static_cast<Wide>(update)); };
  auto* out = static_cast<Wide*>(to);
  const auto* in = static_cast<const T*>(from);
  const int64_t length = run.size;
  if (length == 1) {
    for (int64_t i = 0; i < count; ++i) combine(out[targets[i]], in[i * pitch]);
    return;
  }
  for (int64_t i = 0; i < count; ++i, in += pitch) {
    Wide* row = out + targets[i];
    if (run.target != 1 || run.update != 1) {
      for (int64_t j = 0; j < length; ++j) combine(row[j * run.target], in[j * run.update]);
    } else if constexpr (kReplaces) {
      std::memcpy(row, in, length * sizeof(T));
    } else {
      for (int64_t j = 0; j < length; ++j) combine(row[j], in[j]);
    }
  }
}

Apply apply_for(const op::Scatter& scatter, DType type) {
  if (scatter.replaces) {
    return with_width(byte_size(type),
                      []<class T>(T) -> Apply { return apply<T, replace<T>, true>; });
  }
  const Function function = combiner(scatter.reduction, type);
  if (function == Function::Add || function == Function::Mul) {
    const auto choose = [&]<class T>(T) -> Apply {
      using Wide = Computed<T>;
      return function == Function::Add ? apply<T, add<Wide>> : apply<T, multiply<Wide>>;
    };
    return is_float(type) ? with_float_type(type, choose) : with_width(byte_size(type), choose);
  }
  return with_number_type(type, [&]<class T>(T) -> Apply {
    using Wide = Computed<T>;
    const bool is_max = function == Function::Max || function == Function::Or;
    return is_max ? apply<T, maximum<Wide>> : apply<T, minimum<Wide>>;
  });
}

/// The updates as outer axes, then a line along which indices change, then a run on which none do.
class Walk {
 public:
  Walk(const RoutineTask& task, const Bindings& sizes)
      : updates_(Operand::of(task.operands[0], sizes)), fault_(task.fault) {
    const auto& scatter = std::get<op::Scatter>(task.operation);
    const Ints shape = sizes.evaluate(task.out.shape);
    const Ints strides = row_major_strides(shape);
    Ints target_strides(updates_.shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (scatter.sources[axis] == op::Gather::kIndexed) {
        indices_.push_back(
            {Operand::of(task.operands[indices_.size() + 1], sizes), shape[axis], strides[axis]});
      } else {
        target_strides[scatter.sources[axis]] += strides[axis];
      }
    }
    arrange_axes(target_strides);
    apply_ = apply_for(scatter, updates_.dtype);
    targets_ = element_count(shape);
  }

  /// `out` holds the result's elements in the type that they are combined in.
  void run(const Machine& machine, void* out, int threads) const {
    const Stride& outermost = axes_.front();
    if (outermost.target != 0 && outermost.size >= threads) {
      // Updates that differ on an axis of the data never meet.
      split_work(threads, outermost.size, [&](int /*thread*/, int64_t begin, int64_t end) {
        visit(machine, out, {begin, end}, {0, targets_});
      });
    } else {
      split_work(run_.size >= kLongRun ? threads : 1, targets_,
                 [&](int /*thread*/, int64_t begin, int64_t end) {
                   visit(machine, out, {0, outermost.size}, {begin, end});
                 });
    }
  }

 private:
  struct Index {
    Operand values;
    /// Of the axis that it indexes.
    int64_t size;
    int64_t stride;
  };
  struct Span {
    int64_t begin;
    int64_t end;
  };

  void arrange_axes(const Ints& target_strides) {
    for (size_t axis = 0; axis < updates_.shape.size(); ++axis) {
      Stride next{updates_.shape[axis], target_strides[axis], updates_.strides[axis]};
      if (next.size == 1) continue;
      for (const Index& index : indices_) next.indices.push_back(index.values.strides[axis]);
      if (!axes_.empty() && axes_.back().continues(next)) {
        next.size *= axes_.back().size;
        axes_.pop_back();
      }
      axes_.push_back(std::move(next));
    }
    const Ints still(indices_.size());
    if (!axes_.empty() && axes_.back().indices == still) {
      run_ = axes_.back();
      axes_.pop_back();
    }
    if (axes_.empty()) axes_.push_back({1, 0, 0, still});
  }

  /// Where line number `line` starts, in the tensor whose strides `stride_of` picks.
  template <class StrideOf>
  int64_t start_of(int64_t line, StrideOf stride_of) const {
    if (axes_.size() == 1) return 0;
    int64_t start = 0;
    for (size_t axis = axes_.size() - 2; axis > 0; line /= axes_[axis--].size) {
      start += line % axes_[axis].size * stride_of(axes_[axis]);
    }
    return start + line * stride_of(axes_[0]);
  }

  /// Applies those runs of a `part` of the outermost axis that start among the `owned` targets.
  void visit(const Machine& machine, void* out, Span part, Span owned) const {
    const Stride& inner = axes_.back();
    int64_t lines_each = 1;
    for (size_t axis = 1; axis + 1 < axes_.size(); ++axis) lines_each *= axes_[axis].size;
    const bool is_flat = axes_.size() == 1;
    const Span lines = is_flat ? Span{0, 1} : Span{part.begin * lines_each, part.end * lines_each};
    const Span along = is_flat ? part : Span{0, inner.size};
    const auto* updates = updates_.address<const std::byte>(machine);
    const size_t bytes = byte_size(updates_.dtype);
    std::array<int64_t, kBatch> targets;
    for (int64_t line = lines.begin; line < lines.end; ++line) {
      const int64_t start = start_of(line, [](const Stride& axis) { return axis.update; });
      for (int64_t first = along.begin; first < along.end; first += kBatch) {
        const int64_t count = std::min(kBatch, along.end - first);
        if (!find_targets(machine, line, first, std::span(targets).first(count))) {
          *machine.fault = fault_;
          return;
        }
        const auto apply_from = [&](int64_t i, int64_t runs) {
          apply_(out, &targets[i], runs, updates + (start + (first + i) * inner.update) * bytes,
                 inner.update, run_);
        };
        if (owned.end - owned.begin == targets_) {
          apply_from(0, count);
          continue;
        }
        for (int64_t i = 0; i < count; ++i) {
          if (targets[i] >= owned.begin && targets[i] < owned.end) apply_from(i, 1);
        }
      }
    }
  }

  /// False if an index is out of range.
  bool find_targets(const Machine& machine, int64_t line, int64_t first,
                    std::span<int64_t> targets) const {
    const Stride& inner = axes_.back();
    int64_t plain =
        start_of(line, [](const Stride& axis) { return axis.target; }) + first * inner.target;
    for (const int64_t step = inner.target; int64_t& target : targets) {
      target = std::exchange(plain, plain + step);
    }
    for (size_t k = 0; k < indices_.size(); ++k) {
      const int64_t size = indices_[k].size;
      const int64_t stride = indices_[k].stride;
      const int64_t step = inner.indices[k];
      const auto* value = indices_[k].values.address<const int64_t>(machine) + first * step +
                          start_of(line, [k](const Stride& axis) { return axis.indices[k]; });
      for (int64_t& target : targets) {
        const int64_t position = *value < 0 ? *value + size : *value;
        if (position < 0 || position >= size) return false;
        target += position * stride;
        value += step;
      }
    }
    return true;
  }

  Operand updates_;
  std::vector<Index> indices_;
  int fault_;
  /// The line is the last.
  std::vector<Stride> axes_;
  Stride run_;
  Apply apply_ = nullptr;
  int64_t targets_ = 0;
};

/// Halves are combined in a float32 copy, so that each is rounded once.
template <class T>
Action in_float32(Walk walk, const Operand& out, int threads, Preparation& preparation) {
  const int64_t count = out.elements();
  const size_t offset = preparation.reserve(count * sizeof(float));
  return [=, walk = std::move(walk), workspace = preparation.workspace](const Machine& machine) {
    auto* wide = reinterpret_cast<float*>(machine.buffer(workspace) + offset);
    T* halves = out.address<T>(machine);
    for (int64_t i = 0; i < count; ++i) wide[i] = static_cast<float>(halves[i]);
    walk.run(machine, wide, threads);
    for (int64_t i = 0; i < count; ++i) halves[i] = T(wide[i]);
  };
}

Step prepare(const RoutineTask& task, Preparation& preparation) {
  const int64_t updates = Operand::of(task.operands[0], preparation.sizes).elements();
  if (updates == 0) return {};
  const Operand out = Operand::of(task.out, preparation.sizes);
  const int threads = threads_for(updates, preparation);
  Walk walk(task, preparation.sizes);
  if (is_half(out.dtype) && !std::get<op::Scatter>(task.operation).replaces) {
    const auto widened = out.dtype == DType::F16 ? in_float32<Float16> : in_float32<BFloat16>;
    return {widened(std::move(walk), out, threads, preparation)};
  }
  return {[walk = std::move(walk), out, threads](const Machine& machine) {
    walk.run(machine, out.address<std::byte>(machine), threads);
  }};
}

}  // namespace

std::unique_ptr<CompiledTask> compile_scatter(const RoutineTask& task) {
  return one_step(task, "tenon in order", prepare);
}

}  // namespace tenon::cpu
