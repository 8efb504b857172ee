// Single tensors in ONNX's TensorProto files, as in its test data (`input_0.pb`).
#pragma once

#include "base/tensor.h"

namespace tenon {

NamedTensor read_tensor_proto(const std::string& path);
void write_tensor_proto(const std::string& path, const NamedTensor& tensor);

}  // namespace tenon
