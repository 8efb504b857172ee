// Choosing and opening the device that an engine runs on.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "plan/cuda_module.h"

namespace tenon {

enum class DeviceKind : uint8_t { Auto, Cpu, Cuda };

/// "auto", "cpu" or "cuda".
std::string_view to_string(DeviceKind kind);

struct DeviceRequest {
  DeviceKind kind = DeviceKind::Auto;
  int ordinal = 0;
};

/// Takes `auto`, `cpu`, `cuda` and `cuda:N`.
DeviceRequest parse_device(std::string_view name);

struct Device {
  /// Never Auto.
  DeviceKind kind = DeviceKind::Cpu;
  std::shared_ptr<const Backend> backend;
  /// Whether the hardware is here. Without it, engines can be built but not tuned or run.
  bool present = true;
};

/// `auto` takes the first GPU if it is usable, else the CPU, and notes which and why.
/// Any other request is met or throws.
Device open_device(const DeviceRequest& request, Reporter& reporter = Reporter::silent());

/// A GPU of compute capability `architecture` (90 for sm_90) that need not be in this machine.
Device open_offline_cuda(int architecture);

/// Loads the CUDA backend on first use. Throws if it or one of its libraries is missing.
const CudaModule& cuda_module();

}  // namespace tenon
