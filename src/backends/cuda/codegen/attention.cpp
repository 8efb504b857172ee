#include "backends/cuda/codegen/attention.h"

#include <algorithm>

#include "backends/cuda/codegen/body.h"
#include "backends/cuda/codegen/device_files.h"
#include "backends/cuda/codegen/slabs.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

constexpr int kScalarQueries = 32;
constexpr int kQueriesPerWarp = 16;
constexpr int kKeysPerStage = 64;

bool has_aligned_rows(const View& view) {
  const int chunk = chunk_of(view.dtype);
  bool aligned = is_half(view.dtype) && mod(view.offset, chunk) == 0;
  for (size_t axis = 0; axis < 3; ++axis) {
    aligned &= view.shape[axis] == 1 || mod(view.strides[axis], chunk) == 0;
  }
  return aligned && mod(view.shape[3], chunk) == 0;
}

/// Mirrors the layouts in attention.cuh.
int shared_bytes(const AttentionTask& task, const AttentionSchedule& schedule) {
  const auto depth = static_cast<int>(task.q.shape[3].value());
  const auto width = static_cast<int>(task.v.shape[3].value());
  if (schedule.warps == 0) return kScalarQueries * (2 * (depth | 1) + width) * 4;
  const auto pitch = [](int halves) { return divide_up(halves, 16) * 32 + 16; };
  return schedule.warps * kQueriesPerWarp * pitch(std::max(depth, width)) +
         2 * kKeysPerStage * (pitch(depth) + pitch(width));
}

}  // namespace

std::string to_string(const AttentionSchedule& schedule) {
  return schedule.warps == 0 ? "tenon fma" : text("tenon mma, {} warps", schedule.warps);
}

std::vector<AttentionSchedule> attention_schedules(const AttentionTask& task, const Gpu& gpu) {
  std::vector<AttentionSchedule> schedules;
  if (std::ranges::all_of(std::vector{task.q, task.k, task.v, task.out}, has_aligned_rows)) {
    for (const int warps : {4, 8, 2}) {
      if (shared_bytes(task, {warps}) <= gpu.shared_bytes) schedules.push_back({warps});
    }
  }
  if (schedules.empty()) schedules.emplace_back();
  return schedules;
}

Source generate_attention(const AttentionTask& task, const std::vector<Buffer>& buffers,
                          const AttentionSchedule& schedule) {
  SourceWriter writer(buffers);
  const Dims& shape = task.q.shape;
  const Expr heads = shape[0] * shape[1];
  const Position head =
      reshaped_position({Expr::index("head", heads)}, {heads}, {shape[0], shape[1]});
  const auto address = [&](const View& view, Expr column) {
    const std::string buffer = writer.buffer(view.buffer);
    const Position position{head[0], head[1], Expr::index("row", view.shape[2]), column};
    return text("{} + {}", buffer, writer.index(offset_of(view, position)));
  };

  std::string members = text(
      "static constexpr int kDepth = {}, kWidth = {};\n"
      "static constexpr bool kCausal = {}, kZeroMaskedRows = {};\n"
      "static constexpr float kScale = {:a};\n",
      shape[3], task.v.shape[3], task.attention.causal, task.attention.zero_masked_rows,
      static_cast<float>(task.attention.scale));
  members += text("using Element = {};\n", short_name(task.q.dtype));
  members += text("DEVICE index_t queries() const {{ return {}; }}\n", writer.index(shape[2]));
  members += text("DEVICE index_t keys() const {{ return {}; }}\n", writer.index(task.k.shape[2]));
  for (const auto& [name, view] :
       {std::pair("q", &task.q), {"k", &task.k}, {"v", &task.v}, {"out", &task.out}}) {
    members += text("DEVICE {}* {}(index_t head, index_t row) const {{ return {}; }}\n",
                    short_name(view->dtype), name, address(*view, 0));
  }
  members += text(
      "DEVICE float bias(index_t head, index_t row, index_t key) const {{ return {}; }}\n",
      task.bias ? text("widen(*({}))", address(*task.bias, Expr::index("key", task.k.shape[2])))
                : "-0.0f");

  const int threads = schedule.warps == 0 ? 128 : schedule.warps * 32;
  Source source =
      writer.finish(device_files({"reduce.cuh", "tensor_core.cuh", "attention.cuh"}), members,
                    text("__launch_bounds__({})", threads),
                    schedule.warps == 0 ? "scalar_attention(p)"
                                        : text("tensor_core_attention<{}>(p)", schedule.warps));
  source.blocks =
      heads *
      ceil_div(shape[2], schedule.warps == 0 ? kScalarQueries : schedule.warps * kQueriesPerWarp);
  source.threads = threads;
  source.shared_bytes = shared_bytes(task, schedule);
  return source;
}

}  // namespace tenon::cuda
