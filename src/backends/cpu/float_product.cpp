// oneDNN's AVX2 kernels wait for each block of weights. Here they lie in the order of their use,
// and each panel is fetched while the one before it is multiplied.
#include "backends/cpu/float_product.h"

#include "backends/cpu/kernel/kernel_task.h"
#include "backends/cpu/library/operand.h"
#include "backends/cpu/library/post_ops.h"
#include "backends/cpu/library/weights.h"
#include "backends/cpu/loops/product_loops.h"
#include "backends/cpu/system.h"
#include "base/weak_cache.h"
#include "fusion/epilogue.h"

namespace tenon::cpu {
namespace {

constexpr int64_t kColumns = PanelProduct::kColumns;
/// A panel this deep stays in the first-level cache, and that many rows of factors in the second.
constexpr int64_t kDeepest = 384;
constexpr int64_t kMostRows = 216;
/// Smaller weights tend to stay cached, and then oneDNN's fused epilogues win.
constexpr int64_t kFewestWeights = 1 << 17;
constexpr int64_t kShallowest = 128;
constexpr int64_t kNarrowest = 4 * kColumns;

/// The weights, as [slices of the depth, panels, depth of the slice, kColumns], padded with zeros.
struct Panels {
  /// `view` is [depth, columns].
  Panels(Tensor contents, const View& view) : source(std::move(contents)) {
    const Operand weights = Operand::of(view, {});
    depth = weights.shape[0];
    columns = weights.shape[1];
    count = divide_up(columns, kColumns);
    slice = divide_up(depth, divide_up(depth, kDeepest));
    memory = allocate_memory((depth * count + slice) * kColumns * sizeof(float));
    const float* from = source.elements<float>().data() + weights.offset;
    for (int64_t first = 0; first < depth; first += slice) {
      for (int64_t panel = 0; panel < count; ++panel) {
        float* to = at(first, panel);
        for (int64_t k = first; k < first + depth_from(first); ++k) {
          for (int64_t column = panel * kColumns; column < (panel + 1) * kColumns; ++column) {
            *to++ =
                column < columns ? from[k * weights.strides[0] + column * weights.strides[1]] : 0;
          }
        }
      }
    }
  }

  int64_t depth_from(int64_t first) const { return std::min(slice, depth - first); }
  float* at(int64_t first, int64_t panel) const {
    return static_cast<float*>(memory.get()) +
           (first * count + panel * depth_from(first)) * kColumns;
  }

  /// Held so that its address, which is their key, names nothing else.
  Tensor source;
  int64_t depth;
  int64_t columns;
  int64_t count;
  int64_t slice;
  std::shared_ptr<void> memory;
};

/// One product at fixed sizes, from dense rows to dense rows.
struct Multiplication {
  void operator()(const Machine& machine) const {
    const int64_t rows = result.elements() / panels.columns;
    const int64_t height = divide_up(rows, divide_up(rows, kMostRows));
    const int64_t count = panels.count;
    // An item is one panel over one block of rows.
    split_work(threads, divide_up(rows, height) * count, [&](int, int64_t begin, int64_t end) {
      for (int64_t block = begin / count; block * count < end; ++block) {
        multiply(machine, block * height, std::min(height, rows - block * height),
                 std::max<int64_t>(begin - block * count, 0), std::min(end - block * count, count));
      }
    });
  }

  void multiply(const Machine& machine, int64_t top, int64_t rows, int64_t begin,
                int64_t end) const {
    static constexpr std::array<float, kColumns> kZeros{};
    for (int64_t first = 0; first < panels.depth; first += panels.slice) {
      for (int64_t panel = begin; panel < end; ++panel) {
        const int64_t left = panel * kColumns;
        float* sums = result.address(machine) + top * panels.columns + left;
        const float* start = bias ? bias->address(machine) + left : kZeros.data();
        loop({.rows = rows,
              .columns = std::min(kColumns, panels.columns - left),
              .depth = panels.depth_from(first),
              .factors = source.address(machine) + top * panels.depth + first,
              .factor_pitch = panels.depth,
              .panel = panels.at(first, panel),
              .first = first == 0 ? start : sums,
              .first_pitch = first == 0 ? 0 : panels.columns,
              .sums = sums,
              .sum_pitch = panels.columns});
      }
    }
  }

  const Panels& panels;
  Operand source;
  std::optional<Operand> bias;
  Operand result;
  int threads;
  PanelLoop loop = panel_loop();
};

struct Problem {
  const char* kind;
  const View& source;
  /// [depth, columns]
  View weights;
  const Kernel& epilogue;
  /// That of the source too.
  ResultLayout layout;
};

/// The product adds the bias, and the rest of the epilogue follows it within the step.
class FloatProduct : public CompiledTask {
 public:
  FloatProduct(const Problem& problem, const Program& program, BufferId workspace)
      : kind_(problem.kind), source_(problem.source) {
    const Tensor& contents = program.buffers[problem.weights.buffer].contents;
    static WeakCache<WeightsKey, const Panels> in_use;
    panels_ = in_use.get(key_of(contents, problem.weights), contents, problem.weights);

    const Kernel& epilogue = problem.epilogue;
    result_ = sums_of(epilogue, problem.layout.order, workspace);
    std::vector<Prefix> prefixes = library_prefixes(epilogue, problem.layout, false);
    while (!prefixes.back().post_ops.empty()) prefixes.pop_back();
    bias_ = prefixes.back().bias;
    if (result_.buffer == workspace || prefixes.back().cut != epilogue.stores.front().value) {
      remainder_ = remainder(epilogue, prefixes.back().cut, result_);
    }
  }

  std::vector<StepInfo> describe() const override { return {{kind_, "tenon panels:AVX2"}}; }

  std::vector<Step> prepare(Preparation& preparation) const override {
    const Bindings& sizes = preparation.sizes;
    const Operand result = Operand::of(result_, sizes);
    if (result.elements() == 0) return {{}};
    // As the first thing in the workspace, this is where `result_` lies.
    if (result.buffer == preparation.workspace)
      preparation.reserve(result.elements() * sizeof(float));
    Step step{Multiplication{*panels_, Operand::of(source_, sizes),
                             bias_ ? std::optional(Operand::of(*bias_, sizes)) : std::nullopt,
                             result, preparation.threads}};
    if (remainder_) step.push_back(prepare_kernel(*remainder_, preparation));
    return {step};
  }

 private:
  const char* kind_;
  View source_;
  std::shared_ptr<const Panels> panels_;
  std::optional<View> bias_;
  View result_;
  std::optional<Kernel> remainder_;
};

std::unique_ptr<CompiledTask> compile(const Problem& problem, const Program& program,
                                      const Preparation& typical) {
  const View& weights = problem.weights;
  if (panel_loop() == nullptr || problem.source.dtype != DType::F32 ||
      weights.dtype != DType::F32 || !is_dense(problem.source, problem.layout.order) ||
      !PackedWeights::of(program, weights) || weights.shape[0].value() < kShallowest ||
      weights.shape[1].value() < kNarrowest || product(weights.shape).value() < kFewestWeights) {
    return nullptr;
  }
  return std::make_unique<FloatProduct>(problem, program, typical.workspace);
}

View matrix_of(const View& view, size_t depth_axis, size_t column_axis) {
  return {view.buffer,
          view.dtype,
          view.offset,
          {view.shape[depth_axis], view.shape[column_axis]},
          {view.strides[depth_axis], view.strides[column_axis]}};
}

}  // namespace

std::unique_ptr<CompiledTask> compile_float_product(const ConvTask& task, const Program& program,
                                                    const Preparation& typical) {
  const auto all_are = [](const auto& values, int64_t wanted) {
    return std::ranges::all_of(values, [&](const auto& value) { return value == wanted; });
  };
  const Window& window = task.window;
  if (task.transposed || task.groups != 1 ||
      !all_are(std::span(task.weights.shape).subspan(2), 1) || !all_are(window.strides, 1) ||
      !all_are(window.pads_before, 0) || !all_are(window.pads_after, 0)) {
    return nullptr;
  }
  return compile({"conv",
                  task.x,
                  matrix_of(task.weights, 1, 0),
                  task.epilogue,
                  {channels_last_order(task.x.shape.size()), 1}},
                 program, typical);
}

std::unique_ptr<CompiledTask> compile_float_product(const MatMulTask& task, const Program& program,
                                                    const Preparation& typical) {
  const size_t rank = task.b.shape.size();
  for (size_t axis = 0; axis + 2 < rank; ++axis) {
    if (task.b.shape[axis] != 1 && task.b.strides[axis] != 0) return nullptr;
  }
  const AxisOrder order = row_major_order(task.a.shape.size());
  return compile({"matmul",
                  task.a,
                  matrix_of(task.b, rank - 2, rank - 1),
                  task.epilogue,
                  {order, order.size() - 1}},
                 program, typical);
}

}  // namespace tenon::cpu
