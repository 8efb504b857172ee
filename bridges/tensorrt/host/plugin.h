// One plugin object, of any of TensorRT's kinds. Its functions throw where the plugin's fail.
#pragma once

#include <mutex>

#include "tensorrt/host/expressions.h"
#include "tensorrt/host/fields.h"
#include "tensorrt/host/tensors.h"
#include "tensorrt/logger.h"
#include "vendor_handles.h"

namespace nvinfer1::host {

/// What a context lends a plugin.
struct Resources {
  IGpuAllocator* allocator;
  bridges::CudaHandles handles;
};

struct ShapeQuery {
  /// Each has spare entries beyond its count.
  std::vector<DimsExprs> inputs, shape_inputs;
  int32_t input_count = 0, shape_input_count = 0;
};

/// Where one run's tensors lie.
struct Frame {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;
  void* workspace;
  cudaStream_t stream;
};

class Plugin {
 public:
  virtual ~Plugin() = default;

  virtual std::vector<DimsExprs> output_shapes(const ShapeQuery& query, Expressions& builder) = 0;
  /// `tensors` has no outputs yet.
  virtual std::vector<DataType> output_types(const Tensors& tensors) = 0;
  /// Given the types and formats before `position`.
  virtual bool supports(int32_t position, const Tensors& tensors) = 0;

  /// Configures a clone, as TensorRT's builder does, and serializes that.
  virtual std::string save(const Tensors& tensors) = 0;
  /// Deserializes a plugin, and serializes that.
  virtual std::string resave(std::string_view saved) = 0;

  /// Makes it ready to run: from `saved`, or else as it was created. `resources` outlast it.
  virtual void start(std::optional<std::string_view> saved, const Tensors& tensors,
                     Resources& resources) = 0;
  /// For the shapes of the runs that follow. Gives the bytes of workspace that they need.
  virtual size_t reshape(const Tensors& tensors) = 0;
  virtual void enqueue(const Tensors& tensors, Frame& frame) = 0;
};

std::unique_ptr<Plugin> create_v2(const trt_bridge::Creator& creator, SharedFields fields);
std::unique_ptr<Plugin> create_v3(const trt_bridge::Creator& creator, SharedFields fields);

/// Throws for a status that is not 0.
void check_status(int32_t status, const char* function);
void check_cuda(cudaError_t status, const char* action);

/// Throws for null.
template <class T>
T* require_object(T* object, const char* function) {
  if (object != nullptr) return object;
  throw trt_bridge::failure(std::string("its ") + function + " gives null");
}

/// For what a creator gives for a node's attributes.
template <class T>
T* require_created(T* plugin) {
  if (plugin != nullptr) return plugin;
  throw std::runtime_error(trt_bridge::failure("its createPlugin gives null").what() +
                           std::string("; check the node's attributes, and that there is a GPU"));
}

/// Creators keep their fields in static variables, so one is used at a time.
std::unique_lock<std::recursive_mutex> lock_creators();

}  // namespace nvinfer1::host
