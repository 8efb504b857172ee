// The tasks that go through oneDNN. They compute halves in float32; for bytes, see bytes.h.
// Each keeps a reference to its task and to the Program.
#pragma once

#include "backends/cpu/machine.h"

namespace tenon::cpu {

/// Whether oneDNN can express a convolution with this window, at every size.
bool supports_window(const Window& window, bool transposed);

std::unique_ptr<CompiledTask> compile_conv(const ConvTask& task, const Program& program,
                                           const Preparation& typical);
/// Gives `direct`, the task as `compile_conv` has it, unless Winograd's method is faster.
std::unique_ptr<CompiledTask> with_winograd(std::unique_ptr<CompiledTask> direct,
                                            const ConvTask& task, const Program& program,
                                            const Preparation& typical);
std::unique_ptr<CompiledTask> compile_matmul(const MatMulTask& task, const Program& program,
                                             const Preparation& typical);
std::unique_ptr<CompiledTask> compile_attention(const AttentionTask& task);

}  // namespace tenon::cpu
