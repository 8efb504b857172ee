// Float32 products with large constant weights, which come from memory in every run.
#pragma once

#include "backends/cpu/machine.h"

namespace tenon::cpu {

/// Null where oneDNN is as fast, and for a convolution that is no matrix product.
std::unique_ptr<CompiledTask> compile_float_product(const ConvTask& task, const Program& program,
                                                    const Preparation& typical);
std::unique_ptr<CompiledTask> compile_float_product(const MatMulTask& task, const Program& program,
                                                    const Preparation& typical);

}  // namespace tenon::cpu
