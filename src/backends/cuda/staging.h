// Copies between the GPU and host memory that is not pinned.
#pragma once

#include <array>
#include <vector>

#include "backends/cuda/runtime.h"

namespace tenon::cuda {

/// The GPU's copy engines read only pinned memory, and one thread fills that more slowly than they
/// empty it. So a large copy is shared among threads, each of which fills one pinned piece while
/// its other one travels.
class Staging {
 public:
  explicit Staging(int ordinal) : ordinal_(ordinal) {}

  /// As cudaMemcpyAsync between any two places, on a stream that is not being captured. Host memory
  /// that is not pinned has been read or written on return.
  void copy(void* to, const void* from, size_t bytes, cudaStream_t stream);

 private:
  struct Piece {
    Owned<void*, cudaFreeHost> memory;
    /// Follows its last transfer.
    Event moved = make_event(cudaEventDisableTiming);
  };
  using Pair = std::array<Piece, 2>;

  /// Gives whether the host could spare that many pairs.
  bool pin(size_t threads);
  static void upload(Pair& pair, char* to, const char* from, size_t bytes, cudaStream_t stream);
  static void download(Pair& pair, char* to, const char* from, size_t bytes, cudaStream_t stream);

  int ordinal_;
  /// One per thread, made when first wanted.
  std::vector<Pair> pairs_;
};

}  // namespace tenon::cuda
