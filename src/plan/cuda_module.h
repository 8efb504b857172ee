// The entry point of libtenon_cuda.so, which lies beside the runtime library and is loaded only
// when a GPU is wanted. Both come from one build, so C++ types may cross.
#pragma once

#include "plan/backend.h"

namespace tenon {

class CudaModule {
 public:
  virtual ~CudaModule() = default;

  /// Names and values for `tenon doctor`: the versions of the driver and libraries, and each GPU.
  virtual std::vector<std::pair<std::string, std::string>> facts() const = 0;
  /// Throws, with the cause and the remedy, if there is no driver or no such usable GPU.
  virtual std::unique_ptr<Backend> open(int ordinal) const = 0;
  /// A backend for sm_`architecture` that needs no GPU. It compiles every kernel that it could
  /// launch, and its plans list their steps, but `create_queue` throws.
  virtual std::unique_ptr<Backend> open_offline(int architecture) const = 0;
};

inline constexpr const char* kCudaModuleFile = "libtenon_cuda.so";
inline constexpr const char* kCudaModuleEntry = "tenon_cuda_module";
using CudaModuleEntry = const CudaModule* (*)();

}  // namespace tenon
