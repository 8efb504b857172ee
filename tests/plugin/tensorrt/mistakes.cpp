// Plugins that do not come back from an engine as they went in.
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

}  // namespace

extern "C" IPluginCreatorInterface* const* getCreators(int32_t& count) {
  return list_creators<CreatorV2<Swaps>, CreatorV2<Undercounts>, CreatorV3<Misnames>,
                       CreatorV3<Forgets>, CreatorV2<ClonesBadly>>(count);
}
