// The CUDA runtime's objects, owned, and its status codes as exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "base/error.h"

namespace tenon::cuda {

void check(cudaError_t status, std::string_view doing);
/// "13.0" for 13000.
std::string version_text(int version);

/// Owns a handle of a C library that `Destroy` releases.
template <auto Destroy>
struct Deleter {
  template <class Handle>
  void operator()(Handle* handle) const {
    Destroy(handle);
  }
};
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Deleter<Destroy>>;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using CapturedGraph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// Found through the runtime, so that this library loads where there is no driver.
void* driver_address(const char* name);
template <class Function>
Function* driver_function(const char* name) {
  return reinterpret_cast<Function*>(driver_address(name));
}

/// Whether it is managed memory, or that GPU's own.
bool is_on_gpu(const void* address, int ordinal);

/// Makes `ordinal` this thread's GPU.
void select_gpu(int ordinal);
Stream make_stream();
Event make_event(unsigned flags = cudaEventDefault);
std::shared_ptr<void> allocate_device(size_t bytes);
/// Records what `work` enqueues on `stream`, without running it.
CapturedGraph capture(cudaStream_t stream, const std::function<void()>& work);
double milliseconds_between(const Event& start, const Event& end);

/// Times work on a stream by the GPU's clock.
class Stopwatch {
 public:
  explicit Stopwatch(cudaStream_t stream) : stream_(stream) {}
  /// Waits for the work, and gives milliseconds.
  double time(const std::function<void()>& work) const;

 private:
  cudaStream_t stream_;
  Event start_ = make_event();
  Event end_ = make_event();
};

}  // namespace tenon::cuda
