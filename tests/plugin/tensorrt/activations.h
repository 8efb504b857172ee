// HardSwish as an IPluginV2DynamicExt and Swish as an IPluginV3, in float32 and float16.
#pragma once

#include "bases.h"
#include "kernels.h"

inline bool is_like_the_input(const PluginTensorDesc& tensor, const PluginTensorDesc& input) {
  return (tensor.type == DataType::kFLOAT || tensor.type == DataType::kHALF) &&
         tensor.type == input.type && tensor.format == TensorFormat::kLINEAR;
}

struct Line {
  float alpha, beta;
};

template <class Self>
struct HardSwishBase : DynamicV2<Self, Line> {
  static std::vector<PluginField> fields() { return {real_field("alpha"), real_field("beta")}; }

  explicit HardSwishBase(const PluginFieldCollection& given) {
    this->state = {field_or(given, "alpha", 1.F / 6), field_or(given, "beta", .5F)};
  }

  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return is_like_the_input(tensors[position], tensors[0]);
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    return hard_swish(inputs[0], outputs[0], volume(in->dims), in->type == DataType::kHALF,
                      this->state.alpha, this->state.beta, stream);
  }
};

struct HardSwish : HardSwishBase<HardSwish> {
  static constexpr const char* kName = "HardSwishPlugin";
  using HardSwishBase::HardSwishBase;
};

template <class Self>
struct SwishBase : BaseV3<Self> {
  static std::vector<PluginField> fields() { return {real_field("beta")}; }

  explicit SwishBase(const PluginFieldCollection& given) : beta(field_or(given, "beta", 1.F)) {}

  std::vector<PluginField> saved() const override { return {real_field("beta", &beta)}; }

  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return is_like_the_input(tensors[position].desc, tensors[0].desc);
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    return swish(inputs[0], outputs[0], this->count, in->type == DataType::kHALF, beta, stream);
  }

  float beta;
};

struct Swish : SwishBase<Swish> {
  static constexpr const char* kName = "SwishPlugin";
  using SwishBase::SwishBase;
};

using HardSwishCreator = CreatorV2<HardSwish>;
using SwishCreator = CreatorV3<Swish>;
