// What stands behind the handles of ONNX Runtime's C API, which leaves them to the host to define.
#pragma once

#include <onnxruntime_c_api.h>

#include <list>
#include <memory>
#include <tenon/call.hpp>
#include <tenon/shapes.hpp>

namespace ort_bridge {
class CudaResources;
}

struct OrtStatus {
  OrtErrorCode code;
  std::string message;
};

struct OrtCustomOpDomain {
  std::string name;
  std::vector<const OrtCustomOp*> operators;
};

struct OrtSessionOptions {
  std::vector<OrtCustomOpDomain> domains;
};

struct OrtMemoryInfo {
  bool is_on_gpu = false;
};

struct OrtTensorTypeAndShapeInfo {
  /// ONNX Runtime numbers types as Tenon does.
  TenonType type = 0;
  /// Negative where the size is not known.
  tenon::Integers sizes;
  /// Empty, or a name for each axis, which is empty for one that has none.
  std::vector<std::string> symbols;
};

struct OrtTypeInfo {
  OrtTensorTypeAndShapeInfo tensor;
};

struct OrtValue {
  OrtTensorTypeAndShapeInfo info;
  void* data = nullptr;
  OrtMemoryInfo memory;
  /// What `data` points to, if the value owns it.
  std::vector<char> storage;
};

struct OrtOpAttr {
  const TenonAttribute* attribute;
};

struct OrtKernelInfo {
  std::string name;
  /// The call under way. A kernel may keep its info, and read attributes while it computes.
  TenonCall* call = nullptr;
};

struct OrtKernelContext {
  TenonCall* call;
  ort_bridge::CudaResources* cuda;
  /// Null for an input that is left out, and for an output that has not been asked for.
  std::vector<std::unique_ptr<OrtValue>> inputs, outputs;
};

struct OrtShapeInferContext {
  TenonShapes* node;
  /// The API hands these out through a const context.
  mutable std::vector<OrtTensorTypeAndShapeInfo> inputs;
  mutable std::vector<std::optional<OrtTensorTypeAndShapeInfo>> outputs;
  mutable std::list<OrtOpAttr> attributes;
};

#pragma GCC visibility push(hidden)
namespace ort_bridge {

const OrtApi& api();
/// Each fills in its share of the table.
void provide_tensors(OrtApi& table);
void provide_nodes(OrtApi& table);

OrtTensorTypeAndShapeInfo info_of(const TenonBuffer& buffer);
std::unique_ptr<OrtValue> value_of(const TenonBuffer& buffer, TenonDevice device);
size_t bytes_of(const OrtTensorTypeAndShapeInfo& info);

inline void expect(bool condition, const std::string& message) {
  if (!condition) throw std::runtime_error(message);
}

/// An entry of the table that calls `kWork`, and turns what that throws into a status.
template <auto kWork, class... Arguments>
OrtStatus* entry(Arguments... arguments) noexcept {
  try {
    kWork(arguments...);
    return nullptr;
  } catch (const std::exception& error) {
    return api().CreateStatus(ORT_FAIL, error.what());
  }
}

/// The status that this thread released last. The lite API's shape functions return theirs after
/// releasing it, which goes unnoticed in ONNX Runtime because that never reads it.
inline thread_local std::unique_ptr<OrtStatus> released_status;

template <class T>
void release(T* object) noexcept {
  delete object;
}

}  // namespace ort_bridge
#pragma GCC visibility pop
