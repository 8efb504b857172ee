// What the routines share: their operands once sizes are known, and their one step.
#pragma once

#include "backends/cpu/library/operand.h"
#include "backends/cpu/system.h"

namespace tenon::cpu {

/// The plan's threads, or 1 if about `operations` simple ones are over before the others wake.
int threads_for(int64_t operations, const Preparation& preparation);

/// A routine of one step, which `prepare` makes for each set of sizes with a result that is not
/// empty.
std::unique_ptr<CompiledTask> one_step(const RoutineTask& task, std::string tactic,
                                       Step (*prepare)(const RoutineTask&, Preparation&));

}  // namespace tenon::cpu
