// Streams that branch off one that is being captured, so that a graph runs steps side by side.
#pragma once

#include "backends/cuda/runtime.h"
#include "plan/branches.h"

namespace tenon::cuda {

class Forks {
 public:
  static constexpr size_t kLanes = 4;

  /// Calls `launch` for each step, with the stream of its lane. Lane 0 is `trunk`, which in the end
  /// waits for all the others.
  void run(const std::vector<Placement>& placements, cudaStream_t trunk,
           const std::function<void(size_t step, cudaStream_t stream)>& launch);

 private:
  /// Of lanes 1 and up, made when first wanted.
  std::vector<Stream> streams_;
};

}  // namespace tenon::cuda
