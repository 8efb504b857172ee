#include "tensorrt/guest/plugin.h"

#include "tensorrt/guest/node.h"
#include "tensorrt/guest/sizes.h"

namespace trt_guest {
namespace {

using namespace nvinfer1;
using namespace nvinfer1::bridge;
using Types = std::vector<TenonType>;
using Shapes = std::vector<tenon::Integers>;

/// The field that keeps the inputs' shapes: each one's rank, and its sizes with -1 where dynamic.
constexpr const char* kShapesField = "tenon.shapes";

std::string axis_name(size_t input, size_t axis) {
  return "input" + std::to_string(input) + "_axis" + std::to_string(axis);
}

Inputs inputs_of(const Types& types, const Shapes& shapes) {
  Inputs inputs;
  for (size_t i = 0; i < types.size(); ++i) {
    std::vector<tenon::Axis>& axes = inputs.emplace_back(types[i]).axes;
    for (const int64_t size : shapes[i]) {
      axes.push_back(size >= 0 ? tenon::Axis(size) : tenon::Axis(axis_name(i, axes.size())));
    }
  }
  return inputs;
}

tenon::Integers sizes_of(const Dims& dims) { return {dims.d, dims.d + dims.nbDims}; }

bool is_float(TenonType type) { return type == TENON_FLOAT32 || type == TENON_FLOAT16; }

Shapes read_shapes(const PluginField& field) {
  std::span rest(static_cast<const int64_t*>(field.data), data_of(field).size() / sizeof(int64_t));
  Shapes shapes;
  while (!rest.empty()) {
    const auto rank = static_cast<size_t>(rest.front());
    if (rank >= rest.size()) throw std::invalid_argument("its saved shapes are damaged");
    shapes.emplace_back(rest.begin() + 1, rest.begin() + 1 + rank);
    rest = rest.subspan(1 + rank);
  }
  return shapes;
}

/// TensorRT asks for types without shapes, and for shapes without types. What it has not told yet
/// is taken from the operator's examples, or guessed.
struct Guesses {
  Guesses(const guest::Signature& signature, size_t count) {
    for (const Inputs& example : signature.examples) {
      if (example.size() < count) continue;
      types.emplace_back();
      shapes.emplace_back(count);
      for (size_t i = 0; i < count; ++i) {
        types.back().push_back(example[i].type);
        for (const tenon::Axis& axis : example[i].axes) shapes.back()[i].push_back(axis.size);
      }
    }
    for (const TenonType type : {TENON_FLOAT32, TENON_INT32, TENON_INT64}) {
      types.emplace_back(count, type);
      if (count < 2 || type == TENON_FLOAT32) continue;
      types.emplace_back(count, type).front() = TENON_FLOAT32;
    }
    for (size_t rank = 1; rank <= 5; ++rank) shapes.emplace_back(count, tenon::Integers(rank, -1));
  }

  std::vector<Types> types;
  std::vector<Shapes> shapes;
};

class Plugin : public IPluginV3, IPluginV3OneCore, IPluginV3OneBuild, IPluginV3OneRuntime {
 public:
  Plugin(std::shared_ptr<Node> node, const char* version, Shapes configured)
      : node_(std::move(node)), version_(version), configured_(std::move(configured)) {}

  IPluginCapability* getCapabilityInterface(PluginCapabilityType type) noexcept override {
    if (type == PluginCapabilityType::kBUILD) return static_cast<IPluginV3OneBuild*>(this);
    if (type == PluginCapabilityType::kRUNTIME) return static_cast<IPluginV3OneRuntime*>(this);
    return static_cast<IPluginV3OneCore*>(this);
  }

  IPluginV3* clone() noexcept override {
    std::unique_ptr<Plugin> copy;
    const int32_t status = attempt([&] {
      copy = std::make_unique<Plugin>(node_, version_, configured_);
      copy->told_ = told_;
    });
    return status == 0 ? copy.release() : nullptr;
  }

 private:
  const char* getPluginName() const noexcept override { return node_->signature().name.c_str(); }
  const char* getPluginVersion() const noexcept override { return version_; }
  const char* getPluginNamespace() const noexcept override { return ""; }
  int32_t getNbOutputs() const noexcept override {
    return static_cast<int32_t>(node_->signature().outputs);
  }

  int32_t getOutputDataTypes(DataType* outputs, int32_t /*output_count*/, const DataType* inputs,
                             int32_t count) const noexcept override {
    return attempt([&] {
      told_.types.clear();
      for (const DataType type : std::span(inputs, count)) {
        told_.types.push_back(element_type(type).tenon);
      }
      std::vector<Shapes> shapes = Guesses(node_->signature(), count).shapes;
      if (std::ssize(told_.shapes) == count) shapes = {told_.shapes};
      for (const tenon::PortInfo& output : first_taken({told_.types}, shapes)) {
        *outputs++ = element_type(output.type).tensorrt;
      }
    });
  }

  int32_t getOutputShapes(const DimsExprs* inputs, int32_t count, const DimsExprs* /*shape_inputs*/,
                          int32_t shape_input_count, DimsExprs* outputs, int32_t /*output_count*/,
                          IExprBuilder& builder) noexcept override {
    return attempt([&] {
      if (shape_input_count != 0) throw std::invalid_argument("it takes no shape inputs");
      Symbols symbols;
      told_.shapes.assign(count, {});
      for (int32_t i = 0; i < count; ++i) {
        for (const IDimensionExpr* size : std::span(inputs[i].d, inputs[i].nbDims)) {
          symbols[axis_name(i, told_.shapes[i].size())] = size;
          told_.shapes[i].push_back(size->isConstant() ? size->getConstantValue() : -1);
        }
      }
      std::vector<Types> types = Guesses(node_->signature(), count).types;
      if (std::ssize(told_.types) == count) types = {told_.types};
      for (const tenon::PortInfo& output : first_taken(types, {told_.shapes})) {
        *outputs++ = shape_of(output, symbols, builder);
      }
    });
  }

  bool supportsFormatCombination(int32_t position, const DynamicPluginTensorDesc* tensors,
                                 int32_t count, int32_t /*output_count*/) noexcept override {
    try {
      const PluginTensorDesc& tensor = tensors[position].desc;
      const TenonType type = element_type(tensor.type).tenon;
      if (tensor.format != TensorFormat::kLINEAR) return false;
      // Each combination costs a build, so only floats may differ from the network's types.
      if (position < count && std::ssize(told_.types) == count && type != told_.types[position] &&
          !(is_float(type) && is_float(told_.types[position]))) {
        return false;
      }
      if (position < count - 1) return true;
      Types types;
      Shapes shapes;
      for (const DynamicPluginTensorDesc& input : std::span(tensors, count)) {
        types.push_back(element_type(input.desc.type).tenon);
        shapes.push_back(sizes_of(input.desc.dims));
      }
      const std::vector<tenon::PortInfo> outputs = node_->outputs(inputs_of(types, shapes));
      return position < count || outputs.at(position - count).type == type;
    } catch (const std::exception&) {
      return false;
    }
  }

  /// An axis is static if it is so in every profile.
  int32_t configurePlugin(const DynamicPluginTensorDesc* inputs, int32_t count,
                          const DynamicPluginTensorDesc* /*outputs*/,
                          int32_t /*output_count*/) noexcept override {
    return attempt([&] {
      Shapes shapes;
      for (const auto& input : std::span(inputs, count))
        shapes.push_back(sizes_of(input.desc.dims));
      configured_ = configured_.empty() ? shapes : in_common(shapes);
    });
  }

  const PluginFieldCollection* getFieldsToSerialize() noexcept override {
    const int32_t status = attempt([&] {
      serialized_.emplace();
      for (const PluginField& field : fields_in(node_->fields())) serialized_->add(field);
      tenon::Integers flat;
      for (const tenon::Integers& shape : configured_) {
        flat.push_back(std::ssize(shape));
        flat.insert(flat.end(), shape.begin(), shape.end());
      }
      serialized_->add(
          {kShapesField, flat.data(), PluginFieldType::kINT64, static_cast<int32_t>(flat.size())});
    });
    return status == 0 ? serialized_->get() : nullptr;
  }

  IPluginV3* attachToContext(IPluginResourceContext* /*context*/) noexcept override {
    return clone();
  }

  int32_t onShapeChange(const PluginTensorDesc* inputs, int32_t count,
                        const PluginTensorDesc* /*outputs*/,
                        int32_t /*output_count*/) noexcept override {
    return attempt([&] {
      Types types;
      Shapes shapes;
      for (const PluginTensorDesc& input : std::span(inputs, count)) {
        types.push_back(element_type(input.type).tenon);
        shapes.push_back(sizes_of(input.dims));
      }
      const tenon::Engine engine = node_->engine(inputs_of(types, in_common(shapes)));
      if (!context_ || context_->engine().get() != engine.get()) context_.emplace(engine);
      for (size_t i = 0; i < shapes.size(); ++i) context_->set_input_shape(i, shapes[i]);
      context_->prepare();
    });
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc* out,
                  const void* const* inputs, void* const* outputs, void* /*workspace*/,
                  cudaStream_t stream) noexcept override {
    return attempt([&] {
      if (!context_) throw std::logic_error("it is run before it is told its shapes");
      const TenonEngineInfo info = context_->engine().info();
      for (size_t i = 0; i < info.input_count; ++i) {
        context_->bind_input(i, element_type(in[i].type).tenon, inputs[i], bytes_of(in[i]));
      }
      for (size_t i = 0; i < info.output_count; ++i) {
        context_->bind_output(i, element_type(out[i].type).tenon, outputs[i], bytes_of(out[i]));
      }
      context_->enqueue(stream);
      // Only a wait tells whether the device found the data invalid.
      context_->finish();
    });
  }

  int32_t attempt(const std::function<void()>& work) const noexcept {
    return guarded(node_->signature().name, work);
  }

  /// The outputs for the first combination that the operator takes. Throws its first refusal.
  std::vector<tenon::PortInfo> first_taken(const std::vector<Types>& all_types,
                                           const std::vector<Shapes>& all_shapes) const {
    std::exception_ptr refusal;
    for (const Types& types : all_types) {
      for (const Shapes& shapes : all_shapes) {
        try {
          return node_->outputs(inputs_of(types, shapes));
        } catch (const tenon::Error&) {
          if (!refusal) refusal = std::current_exception();
        }
      }
    }
    std::rethrow_exception(refusal);
  }

  static DimsExprs shape_of(const tenon::PortInfo& output, const Symbols& symbols,
                            IExprBuilder& builder) {
    if (output.shape.size() > Dims::MAX_DIMS)
      throw std::invalid_argument("an output has over 8 axes");
    DimsExprs shape{static_cast<int32_t>(output.shape.size()), {}};
    for (size_t axis = 0; axis < output.shape.size(); ++axis) {
      shape.d[axis] = output.shape[axis] >= 0
                          ? builder.constant(output.shape[axis])
                          : parse_size(output.axis_names[axis], symbols, builder);
    }
    return shape;
  }

  /// With -1 wherever it differs from what was configured.
  Shapes in_common(Shapes shapes) const {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const bool is_known = i < configured_.size() && configured_[i].size() == shapes[i].size();
      for (size_t axis = 0; axis < shapes[i].size(); ++axis) {
        if (!is_known || configured_[i][axis] != shapes[i][axis]) shapes[i][axis] = -1;
      }
    }
    return shapes;
  }

  std::shared_ptr<Node> node_;
  const char* version_;
  /// The inputs, as far as TensorRT's questions have shown them.
  mutable struct {
    Types types;
    Shapes shapes;
  } told_;
  Shapes configured_;
  std::optional<Fields> serialized_;
  std::optional<tenon::Context> context_;
};

}  // namespace

IPluginV3* make_plugin(const guest::Signature& signature, const char* version, const char* name,
                       const PluginFieldCollection* fields) {
  std::vector<PluginField> attributes;
  Shapes configured;
  for (const PluginField& field : fields_in(fields)) {
    if (field.name != nullptr && std::string_view(field.name) == kShapesField) {
      configured = read_shapes(field);
    } else {
      attributes.push_back(field);
    }
  }
  return new Plugin(std::make_shared<Node>(signature, name != nullptr ? name : "", attributes),
                    version, configured);
}

}  // namespace trt_guest
