#include <algorithm>
#include <bit>

#include "backends/cuda/codegen/loops.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

constexpr int kVectorBytes = 16;
constexpr int kMostLanes = 8;
constexpr int kWarp = 32;
constexpr int kMostThreads = 1024;
/// Threads per multiprocessor at which memory latency is mostly hidden.
constexpr int kBusyThreads = 1024;

int64_t positions_of(const std::vector<Axis>& axes, const Bindings& sizes) {
  return std::max<int64_t>(sizes.evaluate(total_extent(axes)), 1);
}

int power_of_two_from(int64_t least) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(least, 1, kMostThreads)));
}

/// Enough lanes for full-width accesses to the narrowest type that is read or written in bulk.
int widest_lanes(const Kernel& kernel, const Axis& axis) {
  size_t narrowest = byte_size(kernel.body[kernel.stores.back().value].type);
  for (const Instruction& load : kernel.body) {
    if (load.opcode == Opcode::Load && depends_on(load.index, axis.index)) {
      narrowest = std::min(narrowest, byte_size(load.type));
    }
  }
  return lanes_dividing(axis.extent, std::min<int>(kMostLanes, kVectorBytes / narrowest));
}

/// Whether a load that uses every axis walks memory along the reduction.
bool reduces_along_rows(const Kernel& kernel) {
  if (kernel.reduce.empty()) return false;
  if (kernel.parallel.empty()) return true;
  const Expr along = kernel.reduce.back().index;
  const Expr across = kernel.parallel.back().index;
  return std::ranges::any_of(kernel.body, [&](const Instruction& load) {
    return load.opcode == Opcode::Load && depends_on(load.index, along) &&
           depends_on(load.index, across) &&
           nominal_stride(load.index, along) < nominal_stride(load.index, across);
  });
}

/// The axis along which a load of every element is contiguous, if that is not the stores'.
int transposed_axis(const Kernel& kernel, const Bindings& typical) {
  if (!kernel.reduce.empty()) return -1;
  for (const Instruction& load : kernel.body) {
    const auto is_used = [&](const Axis& axis) { return depends_on(load.index, axis.index); };
    if (load.opcode != Opcode::Load || !std::ranges::all_of(kernel.parallel, is_used)) continue;
    for (int axis = 0; axis + 1 < std::ssize(kernel.parallel); ++axis) {
      const auto& [index, extent] = kernel.parallel[axis];
      if (nominal_stride(load.index, index) == 1 && typical.evaluate(extent) >= kMostLanes)
        return axis;
    }
  }
  return -1;
}

}  // namespace

int64_t reduction_chunks(const Kernel& kernel, const Gpu& gpu, const Bindings& typical) {
  constexpr int64_t kShortestChunk = 8192;
  constexpr int64_t kBlocksWanted = 4;
  if (kernel.reduce.empty()) return 1;
  const int64_t positions = positions_of(kernel.parallel, typical);
  const int64_t together = reduces_along_rows(kernel) ? 1 : std::min<int64_t>(positions, kWarp);
  const int64_t blocks = positions / together;
  if (blocks >= gpu.multiprocessors) return 1;
  const int64_t chunks = std::min({positions_of(kernel.reduce, typical) * together / kShortestChunk,
                                   kBlocksWanted * gpu.multiprocessors / blocks,
                                   typical.evaluate(kernel.reduce.front().extent)});
  return chunks < kBlocksWanted ? 1 : chunks;
}

std::string to_string(const LoopSchedule& schedule) {
  if (schedule.loaded_axis >= 0) return text("tenon transposing, {} lanes", schedule.lanes);
  if (schedule.windows > 1) {
    return text("tenon, {} windows of {} lanes", schedule.windows, schedule.lanes);
  }
  if (schedule.parts == 1)
    return text("tenon, {} lanes, {} threads", schedule.lanes, schedule.threads);
  return text("tenon {}, {} lanes, {} of {} threads", schedule.along_rows ? "rows" : "columns",
              schedule.lanes, schedule.parts, schedule.threads);
}

std::vector<LoopSchedule> loop_schedules(const Kernel& kernel, const Gpu& gpu,
                                         const Bindings& typical) {
  const int64_t positions = positions_of(kernel.parallel, typical);
  int64_t length = positions_of(kernel.reduce, typical);
  // A length that is short at the typical sizes may not stay so, and one thread must not get it
  // all.
  constexpr int64_t kPlannedLength = 128;
  for (const Axis& axis : kernel.reduce)
    length = std::max(length, std::min(axis.extent.range().max, kPlannedLength));
  const int64_t busy = int64_t{gpu.multiprocessors} * kBusyThreads;
  const bool along_rows = reduces_along_rows(kernel) && (length >= kWarp || positions < kWarp);
  const std::vector<Axis>& axes = along_rows ? kernel.reduce : kernel.parallel;
  const int lanes = axes.empty() ? 1 : widest_lanes(kernel, axes.back());

  std::vector<LoopSchedule> schedules;
  const auto offer = [&](int lanes_used, int parts) {
    const int64_t items = along_rows ? positions : positions / lanes_used;
    const int64_t steps = along_rows ? length / lanes_used : length;
    parts = std::clamp(parts, 1, power_of_two_from(steps));
    // Across columns, a block keeps enough neighbouring items for whole memory sectors.
    const int together = along_rows ? 1 : std::min(power_of_two_from(items), kWarp / lanes_used);
    parts = std::min(parts, kMostThreads / together);
    const int threads = std::max(items * parts >= busy ? 256 : 128, parts * together);
    const LoopSchedule schedule{along_rows, lanes_used, parts, threads};
    if (std::ranges::find(schedules, schedule) == schedules.end()) schedules.push_back(schedule);
  };

  constexpr int kStepsPerThread = 4;
  constexpr int kShortLoop = 32;
  int parts = 1;
  if (along_rows) {
    const int64_t steps = length / lanes;
    parts = power_of_two_from(std::max(std::min<int64_t>(steps / kStepsPerThread, 256),
                                       std::min(steps, busy / 2 / positions)));
  } else if (length > kShortLoop) {
    parts = power_of_two_from(std::min(length / kStepsPerThread, busy * lanes / positions));
  }
  offer(lanes, parts);
  if (const int axis = transposed_axis(kernel, typical); axis >= 0 && lanes > 1) {
    LoopSchedule transposing = schedules.front();
    transposing.loaded_axis = axis;
    schedules.insert(schedules.begin(), transposing);
  }
  if (lanes > 1) offer(lanes / 2, parts);
  if (!kernel.reduce.empty()) {
    offer(lanes, parts * 2);
    offer(lanes, parts / 2);
    if (!along_rows) offer(std::max(lanes / 4, 1), parts);
  }
  return schedules;
}

}  // namespace tenon::cuda
