// Attention as one CUDA kernel, which takes its batch and sequence sizes as arguments.
#pragma once

#include "backends/cuda/codegen/source.h"
#include "backends/cuda/gpu.h"

namespace tenon::cuda {

/// The widest head that both kernels fit in every supported card's shared memory.
inline constexpr int64_t kWidestHead = 256;

struct AttentionSchedule {
  /// On tensor cores, 16 queries each; 0 for the float32 kernel.
  int warps = 0;
};

std::string to_string(const AttentionSchedule& schedule);

/// Schedules that are valid at every size, the likeliest to be fastest first.
/// The head sizes must be static.
std::vector<AttentionSchedule> attention_schedules(const AttentionTask& task, const Gpu& gpu);

Source generate_attention(const AttentionTask& task, const std::vector<Buffer>& buffers,
                          const AttentionSchedule& schedule);

}  // namespace tenon::cuda
