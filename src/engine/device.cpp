#include "engine/device.h"

#include <dlfcn.h>

#include <charconv>
#include <filesystem>

#include "backends/cpu/cpu_backend.h"
#include "base/error.h"
#include "plugin/library.h"

namespace tenon {
namespace {

constexpr const char* kDriverLibrary = "libcuda.so.1";

std::string loader_error() {
  const char* message = ::dlerror();  // NOLINT(concurrency-mt-unsafe): per thread in glibc.
  return message != nullptr ? message : "no reason given";
}

std::filesystem::path cuda_module_path() {
  const std::filesystem::path path = beside_runtime(kCudaModuleFile);
  if (!std::filesystem::exists(path)) {
    throw Error(text("this Tenon has no CUDA backend ({} is missing)", path.lexically_normal()),
                "install the CUDA toolkit and cuDNN and build Tenon again, or use --device cpu",
                Fault::Device);
  }
  return path;
}

/// Like the driver, the module is never unloaded: its backends may live until the process ends.
const CudaModule* load_cuda_module() {
  const std::filesystem::path path = cuda_module_path();
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw Error(text("the CUDA backend cannot be loaded: {}", loader_error()),
                "it needs NVRTC, cuBLASLt and cuDNN: install them and add their folders to "
                "LD_LIBRARY_PATH, or use --device cpu\n  if pip installed Tenon, its extra [cuda] "
                "brings them",
                Fault::Device);
  }
  const auto entry = reinterpret_cast<CudaModuleEntry>(::dlsym(library, kCudaModuleEntry));
  if (entry == nullptr) {
    throw Error(text("{} is not Tenon's CUDA backend: it lacks {}", path, kCudaModuleEntry),
                "install Tenon again", Fault::Device);
  }
  return entry();
}

Device open_cuda(int ordinal) {
  // Asking for the driver first spares a machine without one the loading of CUDA's libraries.
  if (::dlopen(kDriverLibrary, RTLD_LAZY | RTLD_LOCAL) == nullptr) {
    throw Error(text("there is no NVIDIA driver for CUDA ({})", loader_error()),
                "install the driver, or use --device cpu; `tenon build --cuda-arch 90` makes a "
                "CUDA engine without a GPU",
                Fault::Device);
  }
  return {DeviceKind::Cuda, cuda_module().open(ordinal)};
}

Device open_cpu() { return {DeviceKind::Cpu, make_cpu_backend()}; }

Device open_best(Reporter& reporter) {
  try {
    Device gpu = open_cuda(0);
    reporter.note(text("device auto took cuda:0, the first GPU: {}", gpu.backend->description()));
    return gpu;
  } catch (const Error& obstacle) {
    reporter.note(text("device auto took cpu, because {}", obstacle.what()));
    return open_cpu();
  }
}

}  // namespace

std::string_view to_string(DeviceKind kind) {
  if (kind == DeviceKind::Auto) return "auto";
  return kind == DeviceKind::Cpu ? "cpu" : "cuda";
}

DeviceRequest parse_device(std::string_view name) {
  for (const DeviceKind kind : {DeviceKind::Auto, DeviceKind::Cpu, DeviceKind::Cuda}) {
    if (name == to_string(kind)) return {kind, 0};
  }
  constexpr std::string_view kNumbered = "cuda:";
  if (name.starts_with(kNumbered)) {
    int ordinal = -1;
    const auto parsed = std::from_chars(name.begin() + kNumbered.size(), name.end(), ordinal);
    if (parsed.ptr == name.end() && ordinal >= 0) return {DeviceKind::Cuda, ordinal};
  }
  throw Error(text("unknown device \"{}\"", name), "use auto, cpu, cuda or cuda:N");
}

Device open_device(const DeviceRequest& request, Reporter& reporter) {
  if (request.kind == DeviceKind::Auto) return open_best(reporter);
  return request.kind == DeviceKind::Cpu ? open_cpu() : open_cuda(request.ordinal);
}

Device open_offline_cuda(int architecture) {
  return {DeviceKind::Cuda, cuda_module().open_offline(architecture), false};
}

const CudaModule& cuda_module() {
  static const CudaModule* const module = load_cuda_module();
  return *module;
}

}  // namespace tenon
