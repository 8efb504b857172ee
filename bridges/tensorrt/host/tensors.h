// A node's inputs and outputs, as a plugin is told of them.
#pragma once

#include <NvInferRuntime.h>

#include <tenon/call.hpp>

namespace nvinfer1::host {

/// Follow every list that a plugin is given. Nothing says how many inputs it expects, and it may
/// read that many without looking at the count.
inline constexpr size_t kSpareEntries = 16;

class Tensors {
 public:
  void add_input(const DynamicPluginTensorDesc& tensor);
  void add_output(const DynamicPluginTensorDesc& tensor);
  void set_format(int32_t position, TensorFormat format);

  int32_t input_count() const { return input_count_; }
  int32_t output_count() const { return count_ - input_count_; }
  int32_t count() const { return count_; }

  /// The outputs follow the inputs.
  const DynamicPluginTensorDesc* inputs() const { return dynamic_.data(); }
  const DynamicPluginTensorDesc* outputs() const { return inputs() + input_count_; }
  const PluginTensorDesc* plain_inputs() const { return plain_.data(); }
  const PluginTensorDesc* plain_outputs() const { return plain_inputs() + input_count_; }

  /// With the spare entries.
  std::vector<DataType> input_types() const;
  bool has_shapes_of(const Tensors& other) const;

 private:
  std::vector<DynamicPluginTensorDesc> dynamic_{kSpareEntries};
  std::vector<PluginTensorDesc> plain_{kSpareEntries};
  int32_t input_count_ = 0;
  int32_t count_ = 0;
};

/// In the linear format, with -1 for a dynamic axis.
DynamicPluginTensorDesc describe(TenonType type, const tenon::Integers& shape);
/// The same, with its bounds. TensorRT has those for every axis; where Tenon has none, they are the
/// size itself if that is known.
DynamicPluginTensorDesc describe(const tenon::Buffer& buffer);

/// Those in which its bytes lie just as in `layout`, and that TensorRT has for its type: a plugin
/// need not refuse the others.
std::vector<TensorFormat> formats_of(const PluginTensorDesc& tensor, TenonLayout layout);

}  // namespace nvinfer1::host
