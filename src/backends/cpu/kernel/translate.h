// From a Kernel to Bytecode.
#pragma once

#include "backends/cpu/kernel/bytecode.h"

namespace tenon::cpu {

/// The Kernel is normalized, has no symbols, and no extent of 0.
Bytecode translate(const Kernel& kernel);

}  // namespace tenon::cpu
