// What every TensorRT plugin and creator spells out, for the plugins here to share. A plugin `Self`
// has kName and `fields()`, and a constructor from a PluginFieldCollection.
#pragma once

#include <NvInferRuntime.h>

#include <cstring>
#include <string>
#include <vector>

using namespace nvinfer1;

inline int64_t volume(const Dims& dims) {
  int64_t count = 1;
  for (int32_t axis = 0; axis < dims.nbDims; ++axis) count *= dims.d[axis];
  return count;
}

template <class T>
T field_or(const PluginFieldCollection& given, const char* name, T fallback) {
  for (int32_t i = 0; i < given.nbFields; ++i) {
    if (std::strcmp(given.fields[i].name, name) == 0) {
      return *static_cast<const T*>(given.fields[i].data);
    }
  }
  return fallback;
}

inline PluginField real_field(const char* name, const float* value = nullptr) {
  return {name, value, PluginFieldType::kFLOAT32, 1};
}

/// Most plugins here compute on the host, which an `enqueue` is free to do.
inline std::vector<float> download(const void* memory, int64_t count, cudaStream_t stream) {
  std::vector<float> values(count);
  cudaMemcpyAsync(values.data(), memory, count * sizeof(float), cudaMemcpyDeviceToHost, stream);
  cudaStreamSynchronize(stream);
  return values;
}

template <class T>
int32_t upload(void* memory, const std::vector<T>& values, cudaStream_t stream) {
  cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice, stream);
  return cudaStreamSynchronize(stream);
}

struct Defaults {
  static constexpr const char* kVersion = "1";
  static constexpr const char* kSpace = "";
  static std::vector<PluginField> fields() { return {}; }
};

/// `Self` keeps all that lasts in `state`, which is saved as it lies in memory.
template <class Self, class State, class Kind>
struct BaseV2 : Kind, Defaults {
  const char* getPluginType() const noexcept override { return Self::kName; }
  const char* getPluginVersion() const noexcept override { return Self::kVersion; }
  const char* getPluginNamespace() const noexcept override { return space.c_str(); }
  void setPluginNamespace(const char* given) noexcept override { space = given; }
  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t initialize() noexcept override { return 0; }
  void terminate() noexcept override {}
  void destroy() noexcept override { delete this; }
  Kind* clone() const noexcept override { return new Self(static_cast<const Self&>(*this)); }
  size_t getSerializationSize() const noexcept override { return sizeof state; }
  void serialize(void* buffer) const noexcept override {
    std::memcpy(buffer, &state, sizeof state);
  }

  State state{};
  std::string space;
};

/// Unless `Self` says otherwise, it takes float32 and gives an output like its first input.
template <class Self, class State>
struct DynamicV2 : BaseV2<Self, State, IPluginV2DynamicExt> {
  DataType getOutputDataType(int32_t, const DataType* types, int32_t) const noexcept override {
    return types[0];
  }
  DimsExprs getOutputDimensions(int32_t, const DimsExprs* inputs, int32_t,
                                IExprBuilder&) noexcept override {
    return inputs[0];
  }
  bool supportsFormatCombination(int32_t position, const PluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return tensors[position].type == DataType::kFLOAT &&
           tensors[position].format == TensorFormat::kLINEAR;
  }
  void configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                       int32_t) noexcept override {}
  size_t getWorkspaceSize(const PluginTensorDesc*, int32_t, const PluginTensorDesc*,
                          int32_t) const noexcept override {
    return 0;
  }
};

template <class Plugin>
struct CreatorV2 : IPluginCreator {
  const char* getPluginName() const noexcept override { return Plugin::kName; }
  const char* getPluginVersion() const noexcept override { return Plugin::kVersion; }
  const char* getPluginNamespace() const noexcept override { return space.c_str(); }
  void setPluginNamespace(const char* given) noexcept override { space = given; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &collection; }

  IPluginV2* createPlugin(const char*, const PluginFieldCollection* given) noexcept override {
    return new Plugin(*given);
  }
  IPluginV2* deserializePlugin(const char*, const void* data, size_t bytes) noexcept override {
    auto* plugin = new Plugin(PluginFieldCollection{});
    std::memcpy(&plugin->state, data, std::min(bytes, sizeof plugin->state));
    return plugin;
  }

  std::vector<PluginField> fields = Plugin::fields();
  PluginFieldCollection collection{static_cast<int32_t>(fields.size()), fields.data()};
  std::string space = Plugin::kSpace;
};

/// The same defaults as DynamicV2 has. `Self` lists what it saves in `saved()`.
template <class Self, class Build = IPluginV3OneBuild>
struct BaseV3 : IPluginV3, IPluginV3OneCore, Build, IPluginV3OneRuntime, Defaults {
  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kCORE) return static_cast<IPluginV3OneCore*>(this);
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return phase == TensorRTPhase::kBUILD ? static_cast<Build*>(this) : nullptr;
  }
  IPluginV3* clone() noexcept override { return new Self(static_cast<const Self&>(*this)); }
  IPluginV3* attachToContext(IPluginResourceContext*) noexcept override { return clone(); }
  const char* getPluginName() const noexcept override { return Self::kName; }
  const char* getPluginVersion() const noexcept override { return Self::kVersion; }
  const char* getPluginNamespace() const noexcept override { return Self::kSpace; }

  int32_t getNbOutputs() const noexcept override { return 1; }
  int32_t getOutputDataTypes(DataType* outputs, int32_t, const DataType* inputs,
                             int32_t) const noexcept override {
    outputs[0] = inputs[0];
    return 0;
  }
  int32_t getOutputShapes(const DimsExprs* inputs, int32_t, const DimsExprs*, int32_t,
                          DimsExprs* outputs, int32_t, IExprBuilder&) noexcept override {
    outputs[0] = inputs[0];
    return 0;
  }
  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors, int32_t,
                                 int32_t) noexcept override {
    return tensors[position].desc.type == DataType::kFLOAT &&
           tensors[position].desc.format == TensorFormat::kLINEAR;
  }
  int32_t configurePlugin(const DynamicPluginTensorDesc*, int32_t, const DynamicPluginTensorDesc*,
                          int32_t) noexcept override {
    return 0;
  }
  int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t, const PluginTensorDesc*,
                        int32_t) noexcept override {
    count = volume(inputs[0].dims);
    return 0;
  }

  virtual std::vector<PluginField> saved() const { return {}; }
  const PluginFieldCollection* getFieldsToSerialize() noexcept override {
    serialized = saved();
    collection = {static_cast<int32_t>(serialized.size()), serialized.data()};
    return &collection;
  }

  TensorRTPhase phase = TensorRTPhase::kBUILD;
  /// The elements of the first input.
  int64_t count = 0;
  std::vector<PluginField> serialized;
  PluginFieldCollection collection{};
};

template <class Plugin>
struct CreatorV3 : IPluginCreatorV3One {
  const char* getPluginName() const noexcept override { return Plugin::kName; }
  const char* getPluginVersion() const noexcept override { return Plugin::kVersion; }
  const char* getPluginNamespace() const noexcept override { return Plugin::kSpace; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &collection; }

  IPluginV3* createPlugin(const char*, const PluginFieldCollection* given,
                          TensorRTPhase phase) noexcept override {
    auto* plugin = new Plugin(*given);
    plugin->phase = phase;
    return plugin;
  }

  std::vector<PluginField> fields = Plugin::fields();
  PluginFieldCollection collection{static_cast<int32_t>(fields.size()), fields.data()};
};

/// What `getCreators` gives.
template <class... Creators>
IPluginCreatorInterface* const* list_creators(int32_t& count) {
  static IPluginCreatorInterface* const creators[] = {new Creators...};
  count = sizeof...(Creators);
  return creators;
}
