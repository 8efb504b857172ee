// A kernel operator's functions, answered by a plugin that is made from the node's attributes.
#include <algorithm>

#include "tensorrt/host/plugin.h"
#include "tensorrt/host/registry.h"

namespace nvinfer1::host {
namespace {

using tenon::Call;
using tenon::Shapes;
using trt_bridge::Creator;

/// The positions of a node's inputs in the plugin's two lists.
struct Inputs {
  template <class Node>
  Inputs(const Creator& creator, const Node& node) {
    const auto count = static_cast<int64_t>(node.input_count());
    tenon::Integers listed;
    if (creator.is_v3 && node.has(trt_bridge::kShapeInputs)) {
      listed = node.integers(trt_bridge::kShapeInputs);
    }
    for (int64_t i = 0; i < count; ++i) {
      const bool is_shape =
          std::ranges::count(listed, i) + std::ranges::count(listed, i - count) != 0;
      (is_shape ? shapes : data).push_back(i);
    }
    while (!data.empty() && !node.has_input(data.back())) data.pop_back();
  }

  std::vector<size_t> data, shapes;
};

template <class Node>
std::unique_ptr<Plugin> create(const Creator& creator, const Node& node) {
  SharedFields fields = fields_for(
      creator, [table = node.table()](const char* name) { return table->attribute(table, name); });
  return (creator.is_v3 ? create_v3 : create_v2)(creator, std::move(fields));
}

/// `shape_of` gives an input's shape, and `values_of` its elements.
std::vector<tenon::Shape> output_shapes(Plugin& plugin, const Inputs& inputs, Expressions& builder,
                                        const std::function<tenon::Shape(size_t)>& shape_of,
                                        const std::function<tenon::Shape(size_t)>& values_of) {
  ShapeQuery query{std::vector(inputs.data.size() + kSpareEntries, builder.missing()),
                   std::vector(inputs.shapes.size() + kSpareEntries, builder.missing())};
  for (const size_t i : inputs.data) query.inputs[query.input_count++] = builder.wrap(shape_of(i));
  for (const size_t i : inputs.shapes) {
    query.shape_inputs[query.shape_input_count++] = builder.wrap(values_of(i));
  }
  std::vector<tenon::Shape> shapes;
  for (const DimsExprs& shape : plugin.output_shapes(query, builder)) {
    shapes.push_back(builder.unwrap(shape));
  }
  return shapes;
}

/// Per tensor, the formats that it may have.
using Choices = std::vector<std::vector<TensorFormat>>;

/// Sets the first combination that the plugin takes, for as many tensors as have choices.
bool choose_formats(Plugin& plugin, const Choices& choices, Tensors& tensors,
                    int32_t position = 0) {
  if (position == std::ssize(choices)) return true;
  return std::ranges::any_of(choices[position], [&](TensorFormat format) {
    tensors.set_format(position, format);
    return plugin.supports(position, tensors) &&
           choose_formats(plugin, choices, tensors, position + 1);
  });
}

tenon::Integers known_sizes(const tenon::Shape& shape) {
  tenon::Integers sizes;
  for (const tenon::Size& size : shape) sizes.push_back(size.known().value_or(-1));
  return sizes;
}

/// Tenon tries halves on every plugin, and one that takes none may assert that it is given none.
void refuse_unwanted_halves(Plugin& plugin, Tensors tensors,
                            const std::vector<tenon::Shape>& outputs) {
  Choices choices;
  bool has_halves = false;
  for (const PluginTensorDesc& input : std::span(tensors.plain_inputs(), tensors.input_count())) {
    has_halves |= input.type == DataType::kHALF || input.type == DataType::kBF16;
    choices.emplace_back(formats_of(input, TENON_CHANNELS_LAST)).push_back(TensorFormat::kLINEAR);
  }
  for (const tenon::Shape& shape : outputs) {
    tensors.add_output(describe(TENON_FLOAT32, known_sizes(shape)));
  }
  if (!has_halves || choose_formats(plugin, choices, tensors)) return;
  throw std::invalid_argument("it takes its inputs in no format of these types");
}

void declare_outputs(const Creator& creator, const Shapes& node) {
  const Inputs inputs(creator, node);
  const auto shape_of = [&](size_t i) {
    return node.has_input(i) ? node.shape(i) : tenon::Shape();
  };
  Tensors tensors;
  for (const size_t i : inputs.data) {
    tensors.add_input(
        describe(node.has_input(i) ? node.type(i) : TENON_FLOAT32, known_sizes(shape_of(i))));
  }
  const std::unique_ptr<Plugin> plugin = create(creator, node);
  Expressions builder(&node);
  const std::vector<tenon::Shape> shapes =
      output_shapes(*plugin, inputs, builder, shape_of, [&](size_t i) { return node.values(i); });
  refuse_unwanted_halves(*plugin, tensors, shapes);
  const std::vector<DataType> types = plugin->output_types(tensors);
  for (const int32_t output : builder.size_tensors()) {
    if (output >= 0 && output < std::ssize(types) && shapes[output].empty() &&
        (types[output] == DataType::kINT32 || types[output] == DataType::kINT64)) {
      continue;
    }
    throw std::invalid_argument("it declares output " + std::to_string(output) +
                                " as a size tensor, and that is no int32 or int64 scalar");
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    node.output(bridge::element_type(types[i]).tenon, shapes[i]);
  }
}

/// A call's tensors, still in the linear format, and the formats that their layouts allow.
std::pair<Tensors, Choices> tensors_of(const Inputs& inputs, const Call& call) {
  Tensors tensors;
  Choices choices;
  for (const size_t i : inputs.data) {
    const bool is_given = call.has_input(i);
    const auto tensor = is_given ? describe(call.input(i)) : describe(TENON_FLOAT32, {});
    tensors.add_input(tensor);
    choices.push_back(formats_of(tensor.desc, is_given ? call.input(i).layout() : TENON_ROW_MAJOR));
  }
  for (size_t i = 0; i < call.output_count(); ++i) {
    const auto tensor = describe(call.output(i));
    tensors.add_output(tensor);
    choices.push_back(formats_of(tensor.desc, call.output(i).layout()));
  }
  return {tensors, choices};
}

bool supports(const Creator& creator, const Call& call) {
  auto [tensors, choices] = tensors_of(Inputs(creator, call), call);
  const std::unique_ptr<Plugin> plugin = create(creator, call);
  // One that takes both may never have looked at the format, and its kernel then assumes this one.
  const Choices linear(choices.size(), {TensorFormat::kLINEAR});
  if (choices != linear && choose_formats(*plugin, linear, tensors)) return false;
  return choose_formats(*plugin, choices, tensors);
}

Tensors negotiated(Plugin& plugin, const Inputs& inputs, const Call& call) {
  auto [tensors, choices] = tensors_of(inputs, call);
  if (choose_formats(plugin, choices, tensors)) return tensors;
  throw std::runtime_error("its supportsFormatCombination refuses formats that it took before");
}

/// Follows the plugin's own state, which may hold weights in these types and formats alone.
std::string signature_of(const Tensors& tensors) {
  std::string bytes;
  for (const PluginTensorDesc& tensor : std::span(tensors.plain_inputs(), tensors.count())) {
    bytes += {static_cast<char>(tensor.type), static_cast<char>(tensor.format)};
  }
  return bytes;
}

std::optional<std::string_view> saved_state(const Call& call, const Tensors& tensors) {
  const std::optional<std::string_view> saved = call.saved();
  if (!saved) return std::nullopt;
  const std::string signature = signature_of(tensors);
  if (saved->ends_with(signature)) return saved->substr(0, saved->size() - signature.size());
  throw std::runtime_error(
      "its state was saved for other types or formats than it takes now: build the engine again");
}

std::string save(const Creator& creator, const Call& call) {
  const std::unique_ptr<Plugin> plugin = create(creator, call);
  const Tensors tensors = negotiated(*plugin, Inputs(creator, call), call);
  if (const auto saved = saved_state(call, tensors)) {
    return plugin->resave(*saved) + signature_of(tensors);
  }
  warn_of_fields(creator, call);
  const std::span all(tensors.plain_inputs(), tensors.count());
  if (std::ranges::count(all, DataType::kINT8, &PluginTensorDesc::type) != 0) {
    call.warn(
        "its int8 tensors are described with a scale of 1: if the plugin reads that, give it "
        "floats instead");
  }
  return plugin->save(tensors) + signature_of(tensors);
}

class Allocator : public IGpuAllocator {
 public:
  void* allocate(uint64_t size, uint64_t alignment, AllocatorFlags /*flags*/) noexcept override {
    constexpr uint64_t kCudaAlignment = 256;
    void* memory = nullptr;
    if (alignment > kCudaAlignment || cudaMalloc(&memory, size) != cudaSuccess) return nullptr;
    return memory;
  }
  bool deallocate(void* memory) noexcept override { return cudaFree(memory) == cudaSuccess; }
};

class Runner : public trt_bridge::Runner {
 public:
  Runner(const Creator& creator, const Call& call)
      : resources_{&allocator_, bridges::CudaHandles(creator.library)},
        inputs_(creator, call),
        plugin_(create(creator, call)),
        declared_(negotiated(*plugin_, inputs_, call)) {
    plugin_->start(saved_state(call, declared_), declared_, resources_);
  }

  size_t workspace(const Call& call) override {
    trt_bridge::forget_logged_errors();
    Tensors tensors = tensors_of(inputs_, call).first;
    if (current_ && current_->has_shapes_of(tensors)) return workspace_;
    for (int32_t i = 0; i < tensors.count(); ++i) {
      tensors.set_format(i, declared_.plain_inputs()[i].format);
    }
    current_.reset();
    workspace_ = plugin_->reshape(tensors);
    current_ = std::move(tensors);
    return workspace_;
  }

  void run(const Call& call) override {
    workspace(call);
    Frame frame{{}, {}, call.workspace(), call.stream()};
    for (const size_t i : inputs_.data) {
      frame.inputs.push_back(call.has_input(i) ? call.input(i).data() : nullptr);
    }
    for (size_t i = 0; i < call.output_count(); ++i) frame.outputs.push_back(call.output(i).data());
    frame.inputs.resize(frame.inputs.size() + kSpareEntries);
    frame.outputs.resize(frame.outputs.size() + kSpareEntries);
    resources_.handles.set_stream(frame.stream);
    wait_for_default_stream();
    plugin_->enqueue(*current_, frame);
    wait_for_default_stream();
    if (call.counts() != nullptr) copy_counts(call);
  }

 private:
  /// The run's stream does not, and plugins use it: a cudaMemcpy or cudaMemset of their weights may
  /// return before it is done.
  static void wait_for_default_stream() {
    check_cuda(cudaStreamSynchronize(cudaStreamLegacy), "waiting for the default stream");
  }

  /// The counts are int64 and start as 0, so an int32 can go into the lower half.
  void copy_counts(const Call& call) {
    if (size_tensors_.empty()) size_tensors_ = find_size_tensors(call);
    int64_t* count = call.counts();
    for (const int32_t output : size_tensors_) {
      check_cuda(cudaMemcpyAsync(count++, call.output(output).data(),
                                 bridge::bytes_of(current_->plain_outputs()[output]),
                                 cudaMemcpyDeviceToDevice, call.stream()),
                 "copying a size tensor");
    }
  }

  std::vector<int32_t> find_size_tensors(const Call& call) const {
    const auto shape_of = [&](size_t i) {
      const tenon::Integers sizes = call.has_input(i) ? call.input(i).shape() : tenon::Integers();
      return tenon::Shape(sizes.begin(), sizes.end());
    };
    Expressions builder(nullptr);
    output_shapes(*plugin_, inputs_, builder, shape_of, [&](size_t i) {
      return tenon::Shape(call.input<int64_t>(i),
                          call.input<int64_t>(i) + call.input(i).elements());
    });
    return builder.size_tensors();
  }

  Allocator allocator_;
  Resources resources_;
  Inputs inputs_;
  std::unique_ptr<Plugin> plugin_;
  /// With -1 for dynamic axes, and the formats that the plugin took.
  Tensors declared_;
  std::optional<Tensors> current_;
  size_t workspace_ = 0;
  std::vector<int32_t> size_tensors_;
};

std::shared_ptr<trt_bridge::Runner> start(const Creator& creator, const Call& call) {
  return std::make_shared<Runner>(creator, call);
}

}  // namespace

void check_status(int32_t status, const char* function) {
  if (status == 0) return;
  throw trt_bridge::failure(std::string("its ") + function + " gives " + std::to_string(status));
}

void check_cuda(cudaError_t status, const char* action) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string(action) + " fails: " + cudaGetErrorString(status));
}

std::unique_lock<std::recursive_mutex> lock_creators() {
  static std::recursive_mutex mutex;
  return std::unique_lock(mutex);
}

extern const trt_bridge::Major kMajor{
    {NV_TENSORRT_MAJOR, NV_TENSORRT_MINOR, NV_TENSORRT_PATCH, NV_TENSORRT_BUILD},
    registry,
    creators_of,
    declare_outputs,
    supports,
    save,
    start};

}  // namespace nvinfer1::host
