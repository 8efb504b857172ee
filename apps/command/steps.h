// The table of an engine's steps.
#pragma once

#include "engine/timing.h"

namespace tenon::command {

/// `times` is empty, or has one entry per step. Long lists of nodes are cut unless `in_full`.
void print_steps(const std::vector<StepInfo>& steps, const std::vector<Timings>& times,
                 bool in_full);

}  // namespace tenon::command
