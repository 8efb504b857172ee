#include "backends/cuda/runtime.h"

#include <cuda.h>

#include <array>

namespace tenon::cuda {

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, where it can be cleared.
  throw Error(text("CUDA failed while {}: {}", doing, cudaGetErrorString(status)),
              status == cudaErrorMemoryAllocation
                  ? "use smaller shapes or --precision fp16, or free the GPU's memory"
                  : "`tenon doctor` shows the GPU, its driver and the libraries in use",
              Fault::Device);
}

std::string version_text(int version) { return text("{}.{}", version / 1000, version % 1000 / 10); }

void* driver_address(const char* name) {
  constexpr unsigned kSince = 12000;
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, kSince, cudaEnableDefault, nullptr),
        "finding a driver function");
  TENON_ASSERT(address != nullptr);
  return address;
}

/// Each tensor of each run comes here, so the driver is asked directly, and for no more than this.
bool is_on_gpu(const void* address, int ordinal) {
  static auto* const query =
      driver_function<decltype(cuPointerGetAttributes)>("cuPointerGetAttributes");
  unsigned kind = 0;
  unsigned is_managed = 0;
  int owner = -1;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  std::array<void*, 3> values{&kind, &is_managed, &owner};
  const auto ask = [&] {
    return query(names.size(), names.data(), values.data(), reinterpret_cast<CUdeviceptr>(address));
  };
  if (ask() != CUDA_SUCCESS) {
    select_gpu(ordinal);  // The thread may have no context yet.
    // The runtime's codes have the driver's numbers.
    check(static_cast<cudaError_t>(ask()), "looking up an address");
  }
  return is_managed != 0 || (kind == CU_MEMORYTYPE_DEVICE && owner == ordinal);
}

void select_gpu(int ordinal) { check(cudaSetDevice(ordinal), "selecting the GPU"); }

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  return Stream(stream);
}

Event make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

std::shared_ptr<void> allocate_device(size_t bytes) {
  void* address = nullptr;
  check(cudaMalloc(&address, std::max<size_t>(bytes, 1)), text("allocating {} bytes", bytes));
  return {address, cudaFree};
}

CapturedGraph capture(cudaStream_t stream, const std::function<void()>& work) {
  using Recording = Owned<cudaGraph_t, cudaGraphDestroy>;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "starting a graph capture");
  cudaGraph_t graph = nullptr;
  try {
    work();
  } catch (...) {
    cudaStreamEndCapture(stream, &graph);
    const Recording abandoned(graph);
    cudaGetLastError();
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "capturing a graph");
  const Recording recording(graph);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph, 0), "instantiating a graph");
  return CapturedGraph(executable);
}

double milliseconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading a timer");
  return milliseconds;
}

double Stopwatch::time(const std::function<void()>& work) const {
  check(cudaEventRecord(start_.get(), stream_), "starting a timer");
  work();
  check(cudaEventRecord(end_.get(), stream_), "stopping a timer");
  check(cudaEventSynchronize(end_.get()), "running");
  return milliseconds_between(start_, end_);
}

}  // namespace tenon::cuda
