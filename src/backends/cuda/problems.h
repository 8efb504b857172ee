// Turns a Program's tasks into Problems.
#pragma once

#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

/// Those of `task`, and then the others of its prologue, which may be null.
std::vector<BufferId> buffers_of(const Task& task, const Task* prologue);
std::vector<BufferId> written_by(const Task& task);

/// `task` with its buffers renumbered by their position in `buffers_of`.
Problem isolate(const Task& task, const std::vector<Buffer>& buffers,
                const Task* prologue = nullptr);

/// The same problem at fixed sizes.
Problem at_sizes(Problem problem, const Bindings& sizes);

/// Equal for problems that the same tactics solve, and the same in every process.
std::string identity_of(const Problem& problem);

/// Whether it compares or rounds, so that correct tactics may differ by a whole step here and
/// there.
bool has_steps(const Problem& problem);

/// The buffers in which any two correct tactics agree.
std::vector<BufferId> results_of(const Problem& problem);

}  // namespace tenon::cuda
