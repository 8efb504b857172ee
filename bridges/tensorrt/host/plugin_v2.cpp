// IPluginV2DynamicExt, and the three older kinds, which know a tensor without its batch axis.
#include <algorithm>
#include <utility>

#include "tensorrt/host/plugin.h"

namespace nvinfer1::host {
namespace {

using trt_bridge::Creator;
using Owned = std::unique_ptr<IPluginV2, void (*)(IPluginV2*)>;

Owned own(IPluginV2* plugin, const Creator& creator, const char* function) {
  Owned owned(require_object(plugin, function), [](IPluginV2* held) { held->destroy(); });
  owned->setPluginNamespace(creator.space.c_str());
  return owned;
}

PluginVersion kind_of(const IPluginV2& plugin) {
  return static_cast<PluginVersion>(static_cast<uint32_t>(plugin.getTensorRTVersion()) >> 24);
}

std::string serialized(const IPluginV2& plugin) {
  constexpr size_t kGuardBytes = 1 << 16;
  constexpr char kGuard = 0x5b;
  const size_t size = plugin.getSerializationSize();
  std::string bytes(size, 0);
  bytes.append(kGuardBytes, kGuard);
  plugin.serialize(bytes.data());
  if (const size_t last = bytes.find_last_not_of(kGuard);
      last != std::string::npos && last >= size) {
    throw std::runtime_error("its serialize writes " + std::to_string(last + 1) +
                             " bytes, and its getSerializationSize gives " + std::to_string(size));
  }
  bytes.resize(size);
  return bytes;
}

bool has_gpu() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && count > 0;
}

/// What all four kinds share.
class PluginV2 : public Plugin {
 public:
  PluginV2(const Creator& creator, SharedFields fields, Owned plugin)
      : creator_(creator), fields_(std::move(fields)), plugin_(std::move(plugin)) {}
  ~PluginV2() override {
    if (is_attached_) as<IPluginV2Ext>().detachFromContext();
    if (is_initialized_) plugin_->terminate();
  }

  std::vector<DataType> output_types(const Tensors& tensors) override {
    const std::vector<DataType> inputs = tensors.input_types();
    std::vector outputs(output_count(), inputs.front());
    for (int32_t i = 0; kind() != PluginVersion::kV2 && i < output_count(); ++i) {
      outputs[i] = as<IPluginV2Ext>().getOutputDataType(i, inputs.data(), tensors.input_count());
    }
    return outputs;
  }

  std::string save(const Tensors& tensors) override {
    // A clone may share memory with its source.
    source_ = std::exchange(plugin_, own(plugin_->clone(), creator_, "clone"));
    configure(tensors);
    if (has_gpu()) initialize();
    return serialized(*plugin_);
  }

  std::string resave(std::string_view saved) override {
    restore(saved);
    if (has_gpu()) initialize();
    return serialized(*plugin_);
  }

  void start(std::optional<std::string_view> saved, const Tensors& tensors,
             Resources& resources) override {
    saved ? restore(*saved) : configure(tensors);
    initialize();
    if (kind() == PluginVersion::kV2) return;
    as<IPluginV2Ext>().attachToContext(static_cast<cudnnContext*>(resources.handles.cudnn.get()),
                                       static_cast<cublasContext*>(resources.handles.cublas.get()),
                                       resources.allocator);
    is_attached_ = true;
  }

 protected:
  virtual void configure(const Tensors& tensors) = 0;

  PluginVersion kind() const { return kind_of(*plugin_); }
  int32_t output_count() const { return std::max(plugin_->getNbOutputs(), 0); }
  template <class Kind>
  Kind& as() const {
    return static_cast<Kind&>(*plugin_);
  }

 private:
  void initialize() {
    check_status(plugin_->initialize(), "initialize");
    is_initialized_ = true;
  }

  void restore(std::string_view saved) {
    // A reader that takes more than was written finds zeros.
    constexpr size_t kSpareBytes = 4096;
    saved_.assign(saved.begin(), saved.end());
    saved_.resize(saved.size() + kSpareBytes);
    const auto lock = lock_creators();
    IPluginV2* read = static_cast<IPluginCreator*>(creator_.object)
                          ->deserializePlugin(creator_.name.c_str(), saved_.data(), saved.size());
    Owned restored = own(read, creator_, "deserializePlugin");
    if (kind_of(*restored) != kind()) {
      throw std::runtime_error("its deserializePlugin and createPlugin give different kinds");
    }
    plugin_ = std::move(restored);
  }

  const Creator& creator_;
  SharedFields fields_;
  std::vector<char> saved_;
  Owned source_{nullptr, nullptr};
  Owned plugin_;
  bool is_initialized_ = false;
  bool is_attached_ = false;
};

class DynamicPlugin : public PluginV2 {
 public:
  using PluginV2::PluginV2;

  std::vector<DimsExprs> output_shapes(const ShapeQuery& query, Expressions& builder) override {
    std::vector<DimsExprs> shapes;
    for (int32_t i = 0; i < output_count(); ++i) {
      shapes.push_back(
          plugin().getOutputDimensions(i, query.inputs.data(), query.input_count, builder));
    }
    return shapes;
  }

  bool supports(int32_t position, const Tensors& tensors) override {
    return plugin().supportsFormatCombination(position, tensors.plain_inputs(),
                                              tensors.input_count(), tensors.output_count());
  }

  size_t reshape(const Tensors& tensors) override {
    configure(tensors);
    return plugin().getWorkspaceSize(tensors.plain_inputs(), tensors.input_count(),
                                     tensors.plain_outputs(), tensors.output_count());
  }

  void enqueue(const Tensors& tensors, Frame& frame) override {
    check_status(
        plugin().enqueue(tensors.plain_inputs(), tensors.plain_outputs(), frame.inputs.data(),
                         frame.outputs.data(), frame.workspace, frame.stream),
        "enqueue");
  }

 private:
  IPluginV2DynamicExt& plugin() const { return as<IPluginV2DynamicExt>(); }

  void configure(const Tensors& tensors) override {
    plugin().configurePlugin(tensors.inputs(), tensors.input_count(), tensors.outputs(),
                             tensors.output_count());
  }
};

/// IPluginV2, IPluginV2Ext and IPluginV2IOExt. They are configured only while an engine is built.
class StaticPlugin : public PluginV2 {
 public:
  using PluginV2::PluginV2;

  std::vector<DimsExprs> output_shapes(const ShapeQuery& query, Expressions& builder) override {
    std::vector<Dims> inputs(query.inputs.size());
    const int64_t batch = query.inputs[0].d[0]->getConstantValue();
    for (int32_t i = 0; i < query.input_count; ++i) {
      inputs[i] = without_batch(numbers_of(query.inputs[i], batch));
    }
    std::vector<DimsExprs> shapes;
    for (int32_t i = 0; i < output_count(); ++i) {
      const Dims dims = as<IPluginV2>().getOutputDimensions(i, inputs.data(), query.input_count);
      if (dims.nbDims < 0 || dims.nbDims >= Dims::MAX_DIMS) {
        throw trt_bridge::failure("its getOutputDimensions gives rank " +
                                  std::to_string(dims.nbDims));
      }
      tenon::Shape shape{batch};
      shape.insert(shape.end(), dims.d, dims.d + dims.nbDims);
      shapes.push_back(builder.wrap(shape));
    }
    return shapes;
  }

  bool supports(int32_t position, const Tensors& tensors) override {
    if (kind() == PluginVersion::kV2_IOEXT) {
      return as<IPluginV2IOExt>().supportsFormatCombination(
          position, items_of(tensors).data(), tensors.input_count(), tensors.output_count());
    }
    // These have one format, and one type for all that is not int32.
    const PluginTensorDesc& tensor = tensors.plain_inputs()[position];
    const PluginTensorDesc& leading = leading_of(tensors);
    if (tensor.type == DataType::kINT32 && leading.type != DataType::kINT32) {
      return kind() != PluginVersion::kV2 && tensor.format == TensorFormat::kLINEAR;
    }
    return tensor.type == leading.type && tensor.format == leading.format &&
           as<IPluginV2>().supportsFormat(tensor.type, tensor.format);
  }

  size_t reshape(const Tensors& tensors) override {
    return as<IPluginV2>().getWorkspaceSize(batch_of(tensors));
  }

  void enqueue(const Tensors& tensors, Frame& frame) override {
    check_status(as<IPluginV2>().enqueue(batch_of(tensors), frame.inputs.data(),
                                         frame.outputs.data(), frame.workspace, frame.stream),
                 "enqueue");
  }

 private:
  static Dims numbers_of(const DimsExprs& shape, int64_t batch) {
    Dims dims{shape.nbDims, {}};
    for (int32_t axis = 0; axis < shape.nbDims; ++axis) {
      if (!shape.d[axis]->isConstant()) {
        throw std::invalid_argument(
            "it is older than IPluginV2DynamicExt, and takes no dynamic axis: build with --shapes");
      }
      dims.d[axis] = shape.d[axis]->getConstantValue();
    }
    if (dims.nbDims > 0 && dims.d[0] == batch && batch <= INT32_MAX) return dims;
    throw std::invalid_argument(
        "it is older than IPluginV2DynamicExt, so its inputs must all start with one batch axis");
  }

  static Dims without_batch(const Dims& dims) {
    Dims item{std::max(dims.nbDims - 1, 0), {}};
    std::copy_n(dims.d + 1, item.nbDims, item.d);
    return item;
  }

  static int32_t batch_of(const Tensors& tensors) {
    return static_cast<int32_t>(tensors.plain_inputs()->dims.d[0]);
  }

  static std::vector<PluginTensorDesc> items_of(const Tensors& tensors) {
    std::vector items(tensors.plain_inputs(),
                      tensors.plain_inputs() + tensors.count() + kSpareEntries);
    for (PluginTensorDesc& item : items) item.dims = without_batch(item.dims);
    return items;
  }

  static const PluginTensorDesc& leading_of(const Tensors& tensors) {
    for (const PluginTensorDesc& tensor :
         std::span(tensors.plain_inputs(), tensors.input_count())) {
      if (tensor.type != DataType::kINT32) return tensor;
    }
    return *tensors.plain_inputs();
  }

  void configure(const Tensors& tensors) override {
    const std::vector<PluginTensorDesc> items = items_of(tensors);
    const int32_t inputs = tensors.input_count();
    const int32_t outputs = tensors.output_count();
    if (kind() == PluginVersion::kV2_IOEXT) {
      return as<IPluginV2IOExt>().configurePlugin(items.data(), inputs, &items[inputs], outputs);
    }
    std::vector<Dims> dims;
    std::vector<DataType> types;
    for (const PluginTensorDesc& item : items) {
      dims.push_back(item.dims);
      types.push_back(item.type);
    }
    const PluginTensorDesc& leading = leading_of(tensors);
    if (kind() == PluginVersion::kV2) {
      return as<IPluginV2>().configureWithFormat(dims.data(), inputs, &dims[inputs], outputs,
                                                 leading.type, leading.format, batch_of(tensors));
    }
    const auto is_broadcast = std::make_unique<bool[]>(items.size());
    as<IPluginV2Ext>().configurePlugin(dims.data(), inputs, &dims[inputs], outputs, types.data(),
                                       &types[inputs], is_broadcast.get(), is_broadcast.get(),
                                       leading.format, batch_of(tensors));
  }
};

}  // namespace

std::unique_ptr<Plugin> create_v2(const Creator& creator, SharedFields fields) {
  const auto lock = lock_creators();
  IPluginV2* made = static_cast<IPluginCreator*>(creator.object)
                        ->createPlugin(creator.name.c_str(), fields->get());
  // IPluginV2 itself is the same in both versions, and what derives from it is not.
  Owned plugin = own(require_created(made), creator, "createPlugin");
  const int major = (plugin->getTensorRTVersion() & 0xffffff) / 10000;
  if (major != NV_TENSORRT_MAJOR) throw trt_bridge::OtherMajor(major);
  if (kind_of(*plugin) == PluginVersion::kV2_DYNAMICEXT) {
    return std::make_unique<DynamicPlugin>(creator, std::move(fields), std::move(plugin));
  }
  return std::make_unique<StaticPlugin>(creator, std::move(fields), std::move(plugin));
}

}  // namespace nvinfer1::host
