#include "backends/cuda/gpu.h"

#include "backends/cuda/runtime.h"

namespace tenon::cuda {
namespace {

constexpr int kOldestArchitecture = 80;

int count_gpus() {
  int driver = 0;
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0) {
    throw Error("no NVIDIA driver was found", "install the driver, or use --device cpu",
                Fault::Device);
  }
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaErrorInsufficientDriver) {
    throw Error(text("the NVIDIA driver supports CUDA {}, and Tenon was built for CUDA {}",
                     version_text(driver), version_text(CUDART_VERSION)),
                "update the driver, or use --device cpu", Fault::Device);
  }
  if (status == cudaErrorNoDevice) return 0;
  check(status, "counting the GPUs");
  return count;
}

}  // namespace

Gpu find_gpu(int ordinal) {
  const int count = count_gpus();
  if (ordinal >= count) {
    throw Error(text("there is no GPU {}: the driver shows {}", ordinal, count),
                "check nvidia-smi and CUDA_VISIBLE_DEVICES, or use --device cpu", Fault::Device);
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "reading the GPU's properties");
  Gpu gpu{ordinal, properties.name, properties.major * 10 + properties.minor,
          properties.multiProcessorCount, static_cast<int>(properties.sharedMemPerBlockOptin)};
  if (gpu.architecture < kOldestArchitecture) {
    throw Error(text("{} is sm_{}, and Tenon needs sm_{} or newer", gpu.name, gpu.architecture,
                     kOldestArchitecture),
                "use a newer GPU, or --device cpu", Fault::Device);
  }
  return gpu;
}

Gpu imagine_gpu(int architecture) {
  constexpr int kKilobyte = 1024;
  if (architecture < kOldestArchitecture) {
    throw Error(text("cannot build for sm_{}", architecture),
                text("name an architecture from {} on, such as 90", kOldestArchitecture));
  }
  if (architecture == 80) return {-1, "any GPU", architecture, 108, 163 * kKilobyte};
  if (architecture == 90) return {-1, "any GPU", architecture, 132, 227 * kKilobyte};
  return {-1, "any GPU", architecture, 80, 99 * kKilobyte};
}

}  // namespace tenon::cuda
