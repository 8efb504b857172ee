#include "tensorrt/host/tensors.h"

#include <algorithm>

#include "tensorrt/types.h"

namespace nvinfer1::host {

void Tensors::add_input(const DynamicPluginTensorDesc& tensor) {
  add_output(tensor);
  ++input_count_;
}

void Tensors::add_output(const DynamicPluginTensorDesc& tensor) {
  dynamic_.insert(dynamic_.begin() + count_, tensor);
  plain_.insert(plain_.begin() + count_++, tensor.desc);
}

void Tensors::set_format(int32_t position, TensorFormat format) {
  dynamic_[position].desc.format = plain_[position].format = format;
}

std::vector<DataType> Tensors::input_types() const {
  std::vector<DataType> types(input_count_ + kSpareEntries);
  for (int32_t i = 0; i < input_count_; ++i) types[i] = dynamic_[i].desc.type;
  return types;
}

bool Tensors::has_shapes_of(const Tensors& other) const {
  return std::ranges::equal(plain_, other.plain_, [](const auto& a, const auto& b) {
    return std::ranges::equal(a.dims.d, b.dims.d);
  });
}

DynamicPluginTensorDesc describe(TenonType type, const tenon::Integers& shape) {
  if (shape.size() > Dims::MAX_DIMS) {
    throw std::invalid_argument("a plugin's tensors have at most 8 axes, not " +
                                std::to_string(shape.size()));
  }
  Dims dims{static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, dims.d);
  DynamicPluginTensorDesc tensor{
      {dims, bridge::element_type(type).tensorrt, TensorFormat::kLINEAR, 1}, dims, dims, dims};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] >= 0) continue;
    tensor.min.d[axis] = tensor.opt.d[axis] = 1;
    tensor.max.d[axis] = INT32_MAX;
  }
  return tensor;
}

DynamicPluginTensorDesc describe(const tenon::Buffer& buffer) {
  DynamicPluginTensorDesc tensor = describe(buffer.type(), buffer.shape());
  const tenon::Integers min = buffer.min_shape();
  const tenon::Integers opt = buffer.opt_shape();
  const tenon::Integers max = buffer.max_shape();
  for (size_t axis = 0; axis < max.size(); ++axis) {
    if (max[axis] > INT32_MAX) continue;
    tensor.min.d[axis] = min[axis];
    tensor.opt.d[axis] = opt[axis] >= 0 ? opt[axis] : max[axis];
    tensor.max.d[axis] = max[axis];
  }
  return tensor;
}

std::vector<TensorFormat> formats_of(const PluginTensorDesc& tensor, TenonLayout layout) {
  if (layout == TENON_ROW_MAJOR) return {TensorFormat::kLINEAR};
  const int32_t rank = tensor.dims.nbDims;
  if (rank != 4 && rank != 5) return {};
  if (tensor.type == DataType::kFLOAT || (tensor.type == DataType::kUINT8 && rank == 4)) {
    return {rank == 4 ? TensorFormat::kHWC : TensorFormat::kDHWC};
  }
  // The others pad the channels, so they serve where those need no padding.
  const int64_t channels = tensor.dims.d[1];
  if (channels <= 0 || channels % 8 != 0 || bridge::element_type(tensor.type).bytes != 2) return {};
  std::vector formats{rank == 4 ? TensorFormat::kHWC8 : TensorFormat::kDHWC8};
  if (channels % 16 == 0 && rank == 4 && tensor.type == DataType::kHALF) {
    formats.push_back(TensorFormat::kHWC16);
  }
  return formats;
}

}  // namespace nvinfer1::host
