// Between TensorRT's element types and Tenon's. Both directions of the bridge use it.
#pragma once

#include <NvInferRuntime.h>
#include <tenon/plugin.h>

#include <stdexcept>
#include <string>

namespace nvinfer1::bridge {

struct ElementType {
  TenonType tenon;
  DataType tensorrt;
  size_t bytes;
};

inline constexpr ElementType kElementTypes[] = {
    {TENON_FLOAT32, DataType::kFLOAT, 4}, {TENON_FLOAT16, DataType::kHALF, 2},
    {TENON_BFLOAT16, DataType::kBF16, 2}, {TENON_INT8, DataType::kINT8, 1},
    {TENON_UINT8, DataType::kUINT8, 1},   {TENON_INT32, DataType::kINT32, 4},
    {TENON_INT64, DataType::kINT64, 8},   {TENON_BOOL, DataType::kBOOL, 1}};

inline const ElementType& element_type(TenonType type) {
  for (const ElementType& known : kElementTypes) {
    if (known.tenon == type) return known;
  }
  throw std::invalid_argument("TensorRT has no tensors of ONNX type " + std::to_string(type) +
                              ": cast them in the model");
}

inline const ElementType& element_type(DataType type) {
  for (const ElementType& known : kElementTypes) {
    if (known.tensorrt == type) return known;
  }
  throw std::invalid_argument("Tenon has no tensors of TensorRT's type " +
                              std::to_string(static_cast<int>(type)));
}

inline size_t bytes_of(const PluginTensorDesc& tensor) {
  size_t bytes = element_type(tensor.type).bytes;
  for (int32_t axis = 0; axis < tensor.dims.nbDims; ++axis) bytes *= tensor.dims.d[axis];
  return bytes;
}

struct FieldType {
  PluginFieldType field;
  /// 0 where Tenon has no such type.
  TenonType tenon;
  size_t bytes;
  const char* name;
};

inline constexpr FieldType kFieldTypes[] = {
    {PluginFieldType::kFLOAT16, TENON_FLOAT16, 2, "kFLOAT16"},
    {PluginFieldType::kFLOAT32, TENON_FLOAT32, 4, "kFLOAT32"},
    {PluginFieldType::kFLOAT64, TENON_FLOAT64, 8, "kFLOAT64"},
    {PluginFieldType::kBF16, TENON_BFLOAT16, 2, "kBF16"},
    {PluginFieldType::kINT8, TENON_INT8, 1, "kINT8"},
    {PluginFieldType::kINT16, TENON_INT16, 2, "kINT16"},
    {PluginFieldType::kINT32, TENON_INT32, 4, "kINT32"},
    {PluginFieldType::kINT64, TENON_INT64, 8, "kINT64"},
    {PluginFieldType::kUNKNOWN, TENON_UINT8, 1, "kUNKNOWN"},
    {PluginFieldType::kUNKNOWN, TENON_BOOL, 1, "kUNKNOWN"},
    {PluginFieldType::kCHAR, 0, 1, "kCHAR"},
    {PluginFieldType::kFP8, 0, 1, "kFP8"},
    {PluginFieldType::kDIMS, 0, sizeof(Dims), "kDIMS"}};

/// Null for the types of less than a byte.
inline const FieldType* find_field_type(PluginFieldType type) {
  for (const FieldType& known : kFieldTypes) {
    if (known.field == type) return &known;
  }
  return nullptr;
}

}  // namespace nvinfer1::bridge
