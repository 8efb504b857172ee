// Finds the Kernels that a product could compute while it loads its operand.
#pragma once

#include "fusion/program.h"

namespace tenon {

/// Sets Task::is_prologue where it holds.
void mark_prologues(Program& program);

}  // namespace tenon
