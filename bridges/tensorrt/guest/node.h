// One node of a Tenon plugin's operator, with the attributes that TensorRT gave it as fields.
#pragma once

#include <mutex>

#include "guest/lone_node.h"
#include "tensorrt/fields.h"

namespace trt_guest {

using Inputs = std::vector<guest::Input>;

/// A plugin and its clones share it, and may use it from several threads.
class Node {
 public:
  /// `signature` must outlast it.
  Node(const guest::Signature& signature, std::string name,
       std::span<const nvinfer1::PluginField> fields);

  const guest::Signature& signature() const { return signature_; }
  const nvinfer1::PluginFieldCollection* fields() const { return fields_.get(); }

  /// Throws a tenon::Error if the operator refuses the inputs.
  std::vector<tenon::PortInfo> outputs(const Inputs& inputs);
  /// For the thread's current GPU.
  tenon::Engine engine(const Inputs& inputs);

 private:
  template <class Work>
  auto with_attributes(const Inputs& inputs, Work work);
  bool learn_kind(std::string_view refusal);

  const guest::Signature& signature_;
  std::string name_;
  nvinfer1::bridge::Fields fields_;
  std::mutex mutex_;
  /// A field does not tell a number from a list or a tensor. 0 where nothing else has either.
  std::map<std::string, int32_t> kinds_;
  /// By the GPU, and the inputs' types and axes.
  std::map<tenon::Integers, tenon::Engine> engines_;
};

}  // namespace trt_guest
