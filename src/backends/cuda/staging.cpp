#include "backends/cuda/staging.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"
#include "base/parallel.h"

namespace tenon::cuda {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 20;
/// A smaller share would not repay starting a thread, and one thread does no better than CUDA.
constexpr size_t kLeastShare = 2 * kPieceBytes;
constexpr size_t kMostThreads = 6;

cudaMemoryType kind_of(const void* address) {
  cudaPointerAttributes place{};
  check(cudaPointerGetAttributes(&place, address), "looking up an address");
  return place.type;
}

}  // namespace

void Staging::upload(Pair& pair, char* to, const char* from, size_t bytes, cudaStream_t stream) {
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    const auto& [memory, moved] = pair[done / kPieceBytes % 2];
    const size_t count = std::min(kPieceBytes, bytes - done);
    check(cudaEventSynchronize(moved.get()), "running");
    std::memcpy(memory.get(), from + done, count);
    check(cudaMemcpyAsync(to + done, memory.get(), count, cudaMemcpyHostToDevice, stream),
          "copying");
    check(cudaEventRecord(moved.get(), stream), "copying");
  }
}

void Staging::download(Pair& pair, char* to, const char* from, size_t bytes, cudaStream_t stream) {
  const auto request = [&](size_t offset) {
    if (offset >= bytes) return;
    const auto& [memory, moved] = pair[offset / kPieceBytes % 2];
    check(cudaMemcpyAsync(memory.get(), from + offset, std::min(kPieceBytes, bytes - offset),
                          cudaMemcpyDeviceToHost, stream),
          "copying");
    check(cudaEventRecord(moved.get(), stream), "copying");
  };
  request(0);
  for (size_t done = 0; done < bytes; done += kPieceBytes) {
    request(done + kPieceBytes);
    const auto& [memory, moved] = pair[done / kPieceBytes % 2];
    check(cudaEventSynchronize(moved.get()), "running");
    std::memcpy(to + done, memory.get(), std::min(kPieceBytes, bytes - done));
  }
}

bool Staging::pin(size_t threads) {
  while (pairs_.size() < threads) {
    Pair pair;
    for (Piece& piece : pair) {
      void* memory = nullptr;
      if (cudaMallocHost(&memory, kPieceBytes) != cudaSuccess) {
        cudaGetLastError();
        return false;
      }
      piece.memory.reset(memory);
    }
    pairs_.push_back(std::move(pair));
  }
  return true;
}

void Staging::copy(void* to, const void* from, size_t bytes, cudaStream_t stream) {
  // To another thread, cudaStreamPerThread is another stream.
  const size_t threads =
      bytes < 2 * kLeastShare || stream == cudaStreamPerThread
          ? 1
          : std::min({bytes / kLeastShare, kMostThreads, static_cast<size_t>(available_cores())});
  const auto goes = [&](cudaMemoryType source, cudaMemoryType target) {
    return threads > 1 && kind_of(from) == source && kind_of(to) == target;
  };
  const bool uploads = goes(cudaMemoryTypeUnregistered, cudaMemoryTypeDevice);
  const bool is_staged = uploads || goes(cudaMemoryTypeDevice, cudaMemoryTypeUnregistered);
  if (!is_staged || !pin(threads)) {
    return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
  }
  const size_t share = divide_up(bytes, threads);
  run_jobs(threads, [&](size_t thread) {
    select_gpu(ordinal_);
    const size_t first = thread * share;
    (uploads ? upload : download)(pairs_[thread], static_cast<char*>(to) + first,
                                  static_cast<const char*>(from) + first,
                                  std::min(share, bytes - first), stream);
  });
}

}  // namespace tenon::cuda
