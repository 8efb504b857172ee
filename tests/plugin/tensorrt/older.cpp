// One operator in each kind that is older than IPluginV2DynamicExt: the sum of each item of a
// batch.
#include "bases.h"

namespace {

/// Its state is the number of elements in an item, which only its configuration tells it.
template <class Self, class Kind>
struct ItemSum : BaseV2<Self, int64_t, Kind> {
  explicit ItemSum(const PluginFieldCollection& /*given*/) {}

  Dims getOutputDimensions(int32_t, const Dims*, int32_t) noexcept override { return {1, {1}}; }
  size_t getWorkspaceSize(int32_t) const noexcept override { return 0; }

  int32_t enqueue(int32_t batch, const void* const* inputs, void* const* outputs, void*,
                  cudaStream_t stream) noexcept override {
    const std::vector<float> x = download(inputs[0], batch * this->state, stream);
    std::vector<float> y(batch);
    for (size_t i = 0; i < x.size(); ++i) y[i / this->state] += x[i];
    return upload(outputs[0], y, stream);
  }
};

bool is_plain(DataType type, PluginFormat format) {
  return type == DataType::kFLOAT && format == PluginFormat::kLINEAR;
}

struct Plain : ItemSum<Plain, IPluginV2> {
  static constexpr const char* kName = "SumV2";
  using ItemSum::ItemSum;

  bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
    return is_plain(type, format);
  }
  void configureWithFormat(const Dims* inputs, int32_t, const Dims*, int32_t, DataType,
                           PluginFormat, int32_t) noexcept override {
    state = volume(inputs[0]);
  }
};

template <class Self, class Kind>
struct Extended : ItemSum<Self, Kind> {
  using ItemSum<Self, Kind>::ItemSum;

  DataType getOutputDataType(int32_t, const DataType*, int32_t) const noexcept override {
    return DataType::kFLOAT;
  }
#if NV_TENSORRT_MAJOR == 10
  bool isOutputBroadcastAcrossBatch(int32_t, const bool*, int32_t) const noexcept override {
    return false;
  }
  bool canBroadcastInputAcrossBatch(int32_t) const noexcept override { return false; }
#endif
};

struct Ext : Extended<Ext, IPluginV2Ext> {
  static constexpr const char* kName = "SumV2Ext";
  using Extended::Extended;

  bool supportsFormat(DataType type, PluginFormat format) const noexcept override {
    return is_plain(type, format);
  }
  void configurePlugin(const Dims* inputs, int32_t, const Dims*, int32_t, const DataType*,
                       const DataType*, const bool*, const bool*, PluginFormat,
                       int32_t) noexcept override {
    state = volume(inputs[0]);
  }
};

struct IoExt : Extended<IoExt, IPluginV2IOExt> {
  static constexpr const char* kName = "SumV2IOExt";
  using Extended::Extended;

  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                 int32_t) const noexcept override {
    return is_plain(tensors[position].type, tensors[position].format);
  }
  void configurePlugin(const PluginTensorDesc* inputs, int32_t, const PluginTensorDesc*,
                       int32_t) noexcept override {
    state = volume(inputs[0].dims);
  }
};

}  // namespace

/// The way of TensorRT's own library of plugins.
extern "C" bool initLibNvInferPlugins(void* /*logger*/, const char* space) {
  // In TensorRT 11 this has the slot of 10's destructor.
  if (getPluginRegistry()->getErrorRecorder() != nullptr) return false;
  int32_t count = 0;
  const auto* creators = list_creators<CreatorV2<Plain>, CreatorV2<Ext>, CreatorV2<IoExt>>(count);
  for (int32_t i = 0; i < count; ++i) getPluginRegistry()->registerCreator(*creators[i], space);
  return true;
}
