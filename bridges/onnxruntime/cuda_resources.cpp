#include "cuda_resources.h"

#include <cstdlib>

#include "objects.h"

namespace ort_bridge {
namespace {

/// CudaResource, of a header that not every package of ONNX Runtime has.
enum Resource : int {
  kStream = 10000,
  kCudnn = 10001,
  kCublas = 10002,
  kDeferredCpuAllocator = 10003,
  kDevice = 10004,
  kFirstOption = 10005,
  kLastOption = 10012
};

/// The driver is loaded, since an engine is running on the GPU.
intptr_t current_device() {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
  const auto get = driver != nullptr ? ::dlsym(driver, "cuCtxGetDevice") : nullptr;
  int device = 0;
  if (get == nullptr || reinterpret_cast<int (*)(int*)>(get)(&device) != 0) {
    throw std::runtime_error("the CUDA driver does not tell the current device");
  }
  return device;
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): the API gives numbers in place of pointers.
void* as_resource(intptr_t number) { return reinterpret_cast<void*>(number); }

}  // namespace

CudaResources::CudaResources(void* library) : OrtAllocator{}, handles_(library) {
  version = 1;
  Alloc = [](OrtAllocator*, size_t bytes) { return std::malloc(bytes); };
  Free = [](OrtAllocator* self, void* memory) {
    static_cast<CudaResources*>(self)->freed_.push_back(memory);
  };
  Info = [](const OrtAllocator*) {
    static constexpr OrtMemoryInfo kHost;
    return &kHost;
  };
}

CudaResources::~CudaResources() { release_freed(); }

void CudaResources::release_freed() {
  for (void* memory : freed_) std::free(memory);
  freed_.clear();
}

void CudaResources::begin_run(void* stream) {
  release_freed();
  handles_.set_stream(stream_ = stream);
}

void* CudaResources::get(int id) {
  switch (id) {
    case kStream:
      return stream_;
    case kCudnn:
      return handles_.cudnn.get();
    case kCublas:
      return handles_.cublas.get();
    case kDeferredCpuAllocator:
      return static_cast<OrtAllocator*>(this);
    case kDevice:
      return as_resource(current_device());
    default:
      // The provider's options, which are all off.
      if (id >= kFirstOption && id <= kLastOption) return as_resource(0);
      throw std::runtime_error("it asks KernelContext_GetResource for resource " +
                               std::to_string(id) + ", which is none of the CUDA provider's");
  }
}

}  // namespace ort_bridge
