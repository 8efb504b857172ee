// IPluginV3. An object of the build phase answers for shapes, formats, workspace and tactics, even
// while another runs.
#include "tensorrt/host/plugin.h"

namespace nvinfer1::host {
namespace {

using trt_bridge::Creator;
using Owned = std::unique_ptr<IPluginV3>;

template <class Capability>
Capability& capability_of(IPluginV3& plugin, PluginCapabilityType type) {
  return *static_cast<Capability*>(
      require_object(plugin.getCapabilityInterface(type), "getCapabilityInterface"));
}
IPluginV3OneBuild& building(IPluginV3& plugin) {
  return capability_of<IPluginV3OneBuild>(plugin, PluginCapabilityType::kBUILD);
}
IPluginV3OneRuntime& running(IPluginV3& plugin) {
  return capability_of<IPluginV3OneRuntime>(plugin, PluginCapabilityType::kRUNTIME);
}

Owned create(const Creator& creator, const bridge::Fields& fields, TensorRTPhase phase) {
  const auto lock = lock_creators();
  IPluginV3* made = static_cast<IPluginCreatorV3One*>(creator.object)
                        ->createPlugin(creator.name.c_str(), fields.get(), phase);
  return Owned(phase == TensorRTPhase::kBUILD
                   ? require_created(made)
                   : require_object(made, "createPlugin, on the fields that it serialized,"));
}

void configure(IPluginV3& plugin, const Tensors& tensors) {
  check_status(building(plugin).configurePlugin(tensors.inputs(), tensors.input_count(),
                                                tensors.outputs(), tensors.output_count()),
               "configurePlugin");
}

/// Of a configured plugin. None is timed.
int32_t first_tactic(IPluginV3& plugin) {
  const int32_t count = building(plugin).getNbTactics();
  if (count <= 0) return 0;
  std::vector<int32_t> tactics(count);
  check_status(building(plugin).getValidTactics(tactics.data(), count), "getValidTactics");
  return tactics.front();
}

/// -1 if there is none.
int32_t aliased_input([[maybe_unused]] IPluginV3OneBuild& plugin, [[maybe_unused]] int32_t output) {
#if NV_TENSORRT_VERSION >= 100300
  if (plugin.getInterfaceInfo().major >= 2) {
    return static_cast<IPluginV3OneBuildV2&>(plugin).getAliasedInput(output);
  }
#endif
  return -1;
}

class ResourceContext : public IPluginResourceContext {
 public:
  IGpuAllocator* getGpuAllocator() const noexcept override { return allocator; }
  IErrorRecorder* getErrorRecorder() const noexcept override { return nullptr; }

  IGpuAllocator* allocator = nullptr;
};

class PluginV3 : public Plugin {
 public:
  PluginV3(const Creator& creator, SharedFields fields)
      : creator_(creator),
        fields_(std::move(fields)),
        created_(create(creator, *fields_, TensorRTPhase::kBUILD)) {}

  std::vector<DimsExprs> output_shapes(const ShapeQuery& query, Expressions& builder) override {
    std::vector<DimsExprs> shapes(output_count(), DimsExprs{});
    check_status(building(*created_).getOutputShapes(
                     query.inputs.data(), query.input_count, query.shape_inputs.data(),
                     query.shape_input_count, shapes.data(), output_count(), builder),
                 "getOutputShapes");
    return shapes;
  }

  std::vector<DataType> output_types(const Tensors& tensors) override {
    const std::vector<DataType> inputs = tensors.input_types();
    std::vector<DataType> outputs(output_count());
    check_status(building(*created_).getOutputDataTypes(outputs.data(), output_count(),
                                                        inputs.data(), tensors.input_count()),
                 "getOutputDataTypes");
    return outputs;
  }

  bool supports(int32_t position, const Tensors& tensors) override {
    return building(*created_).supportsFormatCombination(
        position, tensors.inputs(), tensors.input_count(), tensors.output_count());
  }

  std::string save(const Tensors& tensors) override {
    const Owned clone(require_object(created_->clone(), "clone"));
    configure(*clone, tensors);
    return encode_fields(running(*clone).getFieldsToSerialize());
  }

  std::string resave(std::string_view saved) override {
    return encode_fields(running(restore(saved)).getFieldsToSerialize());
  }

  void start(std::optional<std::string_view> saved, const Tensors& tensors,
             Resources& resources) override {
    configure(*created_, tensors);
    tactic_ = first_tactic(*created_);
    for (int32_t i = 0; i < tensors.output_count(); ++i) {
      aliases_.push_back(aliased_input(building(*created_), i));
    }
    context_.allocator = resources.allocator;
    attached_.reset(
        require_object(running(saved ? restore(*saved) : *created_).attachToContext(&context_),
                       "attachToContext"));
    if (attached_ != created_ && attached_ != restored_) return;
    static_cast<void>(attached_.release());  // NOLINT(*-unused-return-value): it has an owner.
    throw std::runtime_error("its attachToContext gives the plugin itself, and must give a clone");
  }

  size_t reshape(const Tensors& tensors) override {
    check_status(running(*attached_).setTactic(tactic_), "setTactic");
    check_status(running(*attached_)
                     .onShapeChange(tensors.plain_inputs(), tensors.input_count(),
                                    tensors.plain_outputs(), tensors.output_count()),
                 "onShapeChange");
    // An axis with no bound has one only now.
    configure(*created_, tensors);
    return building(*created_).getWorkspaceSize(tensors.inputs(), tensors.input_count(),
                                                tensors.outputs(), tensors.output_count());
  }

  void enqueue(const Tensors& tensors, Frame& frame) override {
    for (int32_t i = 0; i < tensors.output_count(); ++i) {
      if (aliases_[i] >= 0) share_memory(tensors, aliases_[i], i, frame);
    }
    check_status(running(*attached_)
                     .enqueue(tensors.plain_inputs(), tensors.plain_outputs(), frame.inputs.data(),
                              frame.outputs.data(), frame.workspace, frame.stream),
                 "enqueue");
  }

 private:
  int32_t output_count() const { return std::max(building(*created_).getNbOutputs(), 0); }

  IPluginV3& restore(std::string_view saved) {
    saved_ = decode_fields(saved);
    restored_ = create(creator_, *saved_, TensorRTPhase::kRUNTIME);
    return *restored_;
  }

  /// Others may still read the input, so the plugin works in place on a copy.
  static void share_memory(const Tensors& tensors, int32_t input, int32_t output, Frame& frame) {
    const size_t bytes = bridge::bytes_of(tensors.plain_outputs()[output]);
    if (input >= tensors.input_count() ||
        bridge::bytes_of(tensors.plain_inputs()[input]) != bytes) {
      throw std::runtime_error("output " + std::to_string(output) + " aliases input " +
                               std::to_string(input) + ", which is missing or of another size");
    }
    check_cuda(cudaMemcpyAsync(frame.outputs[output], frame.inputs[input], bytes,
                               cudaMemcpyDeviceToDevice, frame.stream),
               "copying an aliased input");
    frame.inputs[input] = frame.outputs[output];
  }

  const Creator& creator_;
  SharedFields fields_;
  SharedFields saved_;
  ResourceContext context_;
  Owned created_;
  Owned restored_;
  Owned attached_;
  int32_t tactic_ = 0;
  std::vector<int32_t> aliases_;
};

}  // namespace

std::unique_ptr<Plugin> create_v3(const Creator& creator, SharedFields fields) {
  return std::make_unique<PluginV3>(creator, std::move(fields));
}

}  // namespace nvinfer1::host
