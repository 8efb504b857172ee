// What ONNX Runtime's CUDA provider lends a custom operator through KernelContext_GetResource.
#pragma once

#include <onnxruntime_c_api.h>

#include <vector>

#include "vendor_handles.h"

namespace ort_bridge {

/// Of one node in one context.
class CudaResources : OrtAllocator {
 public:
  /// `library` is the operator's, from dlopen.
  explicit CudaResources(void* library);
  ~CudaResources();

  /// The work of earlier runs is over.
  void begin_run(void* stream);
  /// Throws for an unknown `id`.
  void* get(int id);

 private:
  void release_freed();

  void* stream_ = nullptr;
  bridges::CudaHandles handles_;
  /// Host memory that the operator has freed, and that its copies may still read.
  std::vector<void*> freed_;
};

}  // namespace ort_bridge
