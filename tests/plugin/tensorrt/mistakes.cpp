// Plugins that do not come back from an engine as they went in.
#include <cstdlib>

#include "activations.h"

namespace {

struct Swaps : HardSwishBase<Swaps> {
  static constexpr const char* kName = "Swaps";
  using HardSwishBase::HardSwishBase;

  void serialize(void* buffer) const noexcept override {
    const Line swapped{state.beta, state.alpha};
    std::memcpy(buffer, &swapped, sizeof swapped);
  }
};

struct Undercounts : HardSwishBase<Undercounts> {
  static constexpr const char* kName = "Undercounts";
  using HardSwishBase::HardSwishBase;

  size_t getSerializationSize() const noexcept override { return sizeof state.alpha; }
};

struct Misnames : SwishBase<Misnames> {
  static constexpr const char* kName = "Misnames";
  using SwishBase::SwishBase;

  std::vector<PluginField> saved() const override { return {real_field("Beta", &beta)}; }
};

/// Its state is consistent, so only a run shows the loss.
struct Forgets : SwishBase<Forgets> {
  static constexpr const char* kName = "Forgets";
  using SwishBase::SwishBase;

  std::vector<PluginField> saved() const override { return {}; }
};

struct ClonesBadly : HardSwishBase<ClonesBadly> {
  static constexpr const char* kName = "ClonesBadly";
  using HardSwishBase::HardSwishBase;

  IPluginV2DynamicExt* clone() const noexcept override {
    return new ClonesBadly(PluginFieldCollection{});
  }
};

/// Stands for two releases of a library, of which the later takes no halves.
struct Changes : SwishBase<Changes> {
  static constexpr const char* kName = "Changes";
  using SwishBase::SwishBase;

  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    const bool is_later = std::getenv("LATER_RELEASE") != nullptr;
    return is_like_the_input(tensors[position].desc, tensors[0].desc) &&
           !(is_later && tensors[position].desc.type == DataType::kHALF);
  }
};

}  // namespace

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count) {
  return list_creators<CreatorV2<Swaps>, CreatorV2<Undercounts>, CreatorV3<Misnames>,
                       CreatorV3<Forgets>, CreatorV2<ClonesBadly>, CreatorV3<Changes>>(count);
}
