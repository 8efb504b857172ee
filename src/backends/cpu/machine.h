// What the steps of a Plan are made of once sizes are known, and what they run on.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <utility>

#include "base/arithmetic.h"
#include "plan/backend.h"

namespace tenon {
class KernelStates;
}  // namespace tenon

namespace tenon::cpu {

inline constexpr int kNoFault = -1;

/// A Queue's state during a run.
struct Machine {
  /// The Program's buffers, constants included, and after them the workspace.
  std::span<void* const> buffers;
  /// Per thread, memory for that thread alone.
  std::span<std::byte* const> local;
  /// The position in Program::faults of one that the run has met.
  std::atomic<int>* fault = nullptr;

  std::byte* buffer(BufferId id) const { return static_cast<std::byte*>(buffers[id]); }
};

/// Neither plans nor allocates.
using Action = std::function<void(const Machine&)>;
using Step = std::vector<Action>;

/// The sizes that one task is prepared for, and the memory that it asks for.
struct Preparation {
  const Bindings& sizes;
  int threads = 1;
  /// The buffer that each task has to itself while it runs.
  BufferId workspace = -1;
  /// Of the Queue that is being prepared for, if there is one.
  KernelStates* states = nullptr;
  /// A task that has a choice keeps to it.
  size_t workspace_limit = SIZE_MAX;
  size_t workspace_bytes = 0;
  size_t local_bytes = 0;

  /// Gives the offset of `bytes` in the workspace.
  size_t reserve(size_t bytes) {
    return std::exchange(workspace_bytes, workspace_bytes + round_up(bytes, kBufferAlignment));
  }
  void need_local(size_t bytes) { local_bytes = std::max(local_bytes, bytes); }
};

/// A Task with all decided that does not depend on sizes. Threads share it.
class CompiledTask {
 public:
  virtual ~CompiledTask() = default;

  /// The kind and tactic of each step. There are as many steps at every size.
  virtual std::vector<StepInfo> describe() const = 0;
  virtual std::vector<Step> prepare(Preparation& preparation) const = 0;
};

}  // namespace tenon::cpu
