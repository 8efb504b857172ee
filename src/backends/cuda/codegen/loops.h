// Kernels as CUDA: pointwise, transposing, and reductions along rows or columns.
#pragma once

#include "backends/cuda/codegen/source.h"
#include "backends/cuda/gpu.h"

namespace tenon::cuda {

/// A team of `parts` threads takes one item: a position of the parallel axes, or `lanes`
/// neighbouring ones. All three numbers are powers of two.
struct LoopSchedule {
  /// Whether the lanes, and neighbouring threads, run along the reduction rather than across it.
  bool along_rows = false;
  int lanes = 1;
  int parts = 1;
  int threads = 256;
  /// For a transposition: the parallel axis along which the loads are contiguous. Neighbouring
  /// threads then follow it, each storing a whole vector, so that both sides move whole sectors.
  int loaded_axis = -1;
  /// For its name alone: how many neighbouring windows the Kernel has been given to each position.
  int windows = 1;

  bool operator==(const LoopSchedule&) const = default;
};

std::string to_string(const LoopSchedule& schedule);

/// Schedules that are valid at every size, the likeliest to be fastest at `typical` first.
std::vector<LoopSchedule> loop_schedules(const Kernel& kernel, const Gpu& gpu,
                                         const Bindings& typical);

/// How many chunks each reduction should be split into to fill the GPU at `typical`, or 1.
int64_t reduction_chunks(const Kernel& kernel, const Gpu& gpu, const Bindings& typical);

Source generate_loops(const Kernel& kernel, const std::vector<Buffer>& buffers,
                      const LoopSchedule& schedule);

}  // namespace tenon::cuda
