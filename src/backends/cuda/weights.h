// A Program's constants on the GPU.
#pragma once

#include "backends/cuda/gpu.h"
#include "fusion/program.h"

namespace tenon::cuda {

/// A Program whose anchors read constant weights in the order that every tactic wants: each output
/// channel's in one run, with the input channels innermost.
class Weights {
 public:
  /// Uploads what the tasks use, one tensor at a time. For a GPU that is not present, only the
  /// tasks are made.
  Weights(const Program& program, const Gpu& gpu);

  /// The Program's, and after them the repacked constants. Without contents.
  const std::vector<Buffer>& buffers() const { return buffers_; }
  const std::vector<Task>& tasks() const { return tasks_; }
  /// Null for a buffer that is no constant.
  void* address(BufferId buffer) const { return addresses_[buffer]; }

 private:
  /// Where a repacked constant's elements come from.
  struct Repacking {
    View from;
    AxisOrder order;
  };

  void repack(View& weights, const AxisOrder& order);
  void upload(const Program& program, const Gpu& gpu);

  std::vector<Buffer> buffers_;
  std::vector<Task> tasks_;
  std::vector<Repacking> repackings_;
  std::shared_ptr<void> memory_;
  std::vector<void*> addresses_;
};

}  // namespace tenon::cuda
