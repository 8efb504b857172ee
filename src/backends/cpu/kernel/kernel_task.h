// Runs any Kernel.
#pragma once

#include "backends/cpu/machine.h"

namespace tenon::cpu {

Action prepare_kernel(const Kernel& kernel, Preparation& preparation);
StepInfo describe_kernel(const Kernel& kernel);

std::unique_ptr<CompiledTask> compile_kernel(const Kernel& kernel);

/// Copies between views of one shape, converting the elements.
Kernel copy_kernel(const View& from, const View& to);

}  // namespace tenon::cpu
