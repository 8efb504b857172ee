// Two tasks' own tactics as one, to be timed against a kernel that does the work of both.
#pragma once

#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

struct Part {
  /// For static sizes.
  Tactic tactic;
  /// The buffers that it numbers from 0, in the numbering of the whole.
  std::vector<BufferId> buffers;
};

Tactic in_turn(const std::vector<Part>& parts);

}  // namespace tenon::cuda
