// A plugin's operators as ONNX Runtime's. Each node runs as an engine of its own, on the CPU.
#include <dlfcn.h>
#include <tenon/onnx_runtime.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <map>
#include <mutex>

#include "attributes.h"
#include "guest/inference.h"
#include "guest/signatures.h"

namespace guest {
namespace {

template <class Work>
OrtStatus* guarded(Work work) noexcept {
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

Input input_of(Ort::ConstTensorTypeAndShapeInfo info) {
  Input input{info.GetElementType(), {}};
  const std::vector<const char*> names = info.GetSymbolicDimensions();
  for (const int64_t size : info.GetShape()) {
    const char* name = names[input.axes.size()];
    input.axes.push_back(size < 0 && name != nullptr ? tenon::Axis(name) : tenon::Axis(size));
  }
  return input;
}

bool has_axis(const LoneNode& node, const std::string& name) {
  return !name.empty() && std::ranges::any_of(node.inputs, [&](const auto& input) {
    return input && std::ranges::count(input->axes, name, &tenon::Axis::name) != 0;
  });
}

/// ONNX Runtime shows an input of unknown rank as a scalar. Whether that could change `outputs`.
bool is_in_doubt(const Signature& signature, const LoneNode& node,
                 const std::vector<tenon::PortInfo>& outputs) {
  size_t highest = 0;
  for (const auto& input : node.inputs) highest = std::max(highest, input ? input->axes.size() : 0);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    LoneNode other = node;
    std::optional<Input>& input = other.inputs[i];
    if (!input || !input->axes.empty()) continue;
    input->axes.assign(highest + 1, -1);
    try {
      const auto shape = &tenon::PortInfo::shape;
      if (!std::ranges::equal(outputs_of(signature, other), outputs, {}, shape, shape)) {
        return true;
      }
    } catch (const tenon::Error&) {
      continue;  // The operator takes no such input.
    }
  }
  return false;
}

void infer_outputs(const Signature& signature, OrtShapeInferContext* context) {
  const OrtApi& api = Ort::GetApi();
  AttributeReader reader;
  // The node may have more, but there is no asking, and to set one that it lacks corrupts memory.
  LoneNode node{.outputs = signature.outputs};
  node.attribute = [&](const std::string& name) { return reader.read(context, name); };
  size_t count = 0;
  Ort::ThrowOnError(api.ShapeInferContext_GetInputCount(context, &count));
  for (size_t i = 0; i < count; ++i) {
    OrtTensorTypeAndShapeInfo* info = nullptr;
    const bool found =
        Ort::Status(api.ShapeInferContext_GetInputTypeShape(context, i, &info)).IsOK();
    std::optional<Input>& input = node.inputs.emplace_back();
    if (found) input = input_of(Ort::ConstTensorTypeAndShapeInfo(info));
    if (input && input->type == 0) input.reset();
  }

  const std::vector<tenon::PortInfo> outputs = outputs_of(signature, node);
  if (is_in_doubt(signature, node, outputs)) return;
  for (size_t i = 0; i < outputs.size(); ++i) {
    // Axes of one name are taken to have one size in the whole model.
    static std::atomic<size_t> unnamed;
    std::vector<std::string> names = outputs[i].axis_names;
    for (size_t axis = 0; axis < names.size(); ++axis) {
      if (outputs[i].shape[axis] >= 0) {
        names[axis].clear();
      } else if (!has_axis(node, names[axis])) {
        names[axis] = "tenon_size_" + std::to_string(unnamed++);
      }
    }
    const Ort::TensorTypeAndShapeInfo info(static_cast<ONNXTensorElementDataType>(outputs[i].type),
                                           outputs[i].shape, &names);
    Ort::ThrowOnError(api.ShapeInferContext_SetOutputTypeShape(context, i, info));
  }
}

class Kernel {
 public:
  Kernel(const Signature& signature, const OrtKernelInfo* info)
      : signature_(signature), info_(Ort::ConstKernelInfo(info).Copy()) {
    for (size_t i = 0; i < info_.GetInputCount(); ++i) {
      int is_constant = 0;
      if (!info_.GetInputName(i).empty()) info_.GetTensorConstantInput(i, &is_constant);
      is_constant_.push_back(is_constant != 0);
    }
    for (size_t i = 0; i < info_.GetOutputCount(); ++i) {
      if (!info_.GetOutputName(i).empty()) used_outputs_.push_back(i);
    }
  }

  /// Sessions may be run by several threads at once.
  void compute(Ort::KernelContext call) {
    tenon::Integers ranks;
    for (size_t i = 0; i < call.GetInputCount(); ++i) {
      if (const Ort::ConstValue value = call.GetInput(i)) {
        ranks.push_back(std::ssize(value.GetTensorTypeAndShapeInfo().GetShape()));
      }
    }
    std::unique_lock lock(mutex_);
    if (!engines_.contains(ranks)) engines_.emplace(ranks, Built{build_for(call), {}});
    auto& [engine, idle] = engines_.at(ranks);
    if (idle.empty()) idle.emplace_back(engine);
    tenon::Context context = std::move(idle.back());
    idle.pop_back();
    lock.unlock();
    run(context, call);
    lock.lock();
    idle.push_back(std::move(context));
  }

 private:
  struct Built {
    tenon::Engine engine;
    std::vector<tenon::Context> idle;
  };

  /// Sizes that the model fixes are static, and the others take any value.
  tenon::Engine build_for(Ort::KernelContext call) const {
    AttributeReader reader;
    const OrtKernelInfo* info = info_;
    LoneNode node{info_.GetNodeName(), {}, call.GetOutputCount(), {}};
    node.attribute = [&](const std::string& name) { return reader.read(info, name); };
    for (size_t i = 0; i < call.GetInputCount(); ++i) {
      std::optional<Input>& slot = node.inputs.emplace_back();
      const Ort::ConstValue value = call.GetInput(i);
      if (!value) continue;
      Input& input = slot.emplace(input_of(value.GetTensorTypeAndShapeInfo().GetConst()));
      if (is_constant_[i]) {
        input.data = value.GetTensorRawData();
        // An empty tensor has no address.
        if (input.data == nullptr) input.data = this;
        continue;
      }
      const Input stated = input_of(info_.GetInputTypeInfo(i).GetTensorTypeAndShapeInfo());
      const size_t rank = input.axes.size();
      input.axes = stated.axes.size() == rank ? stated.axes : std::vector<tenon::Axis>(rank, -1);
    }
    tenon::Engine engine = build(signature_, node);
    check_types(engine.outputs());
    return engine;
  }

  void check_types(const std::vector<tenon::PortInfo>& outputs) const {
    for (const size_t i : used_outputs_) {
      const int stated = info_.GetOutputTypeInfo(i).GetTensorTypeAndShapeInfo().GetElementType();
      if (stated == outputs[i].type) continue;
      throw std::runtime_error(
          "output \"" + info_.GetOutputName(i) + "\" has ONNX type " +
          std::to_string(outputs[i].type) + ", but ONNX Runtime expects " + std::to_string(stated) +
          ": state the shapes of the node's inputs in the model, and give the operator an example");
    }
  }

  void run(tenon::Context& context, Ort::KernelContext call) const {
    size_t port = 0;
    for (size_t i = 0; i < call.GetInputCount(); ++i) {
      const Ort::ConstValue value = call.GetInput(i);
      if (!value || is_constant_[i]) continue;
      const auto info = value.GetTensorTypeAndShapeInfo();
      context.set_input_shape(port, info.GetShape());
      context.bind_input(port++, info.GetElementType(), value.GetTensorRawData(),
                         value.GetTensorSizeInBytes());
    }
    for (const size_t i : used_outputs_) {
      context.set_output_allocator(i, [call, i](const tenon::Integers& shape, size_t) {
        return call.GetOutput(i, shape).GetTensorMutableRawData();
      });
    }
    context.run();
  }

  const Signature& signature_;
  Ort::KernelInfo info_;
  std::vector<bool> is_constant_;
  std::vector<size_t> used_outputs_;
  std::mutex mutex_;
  /// By the inputs' ranks.
  std::map<tenon::Integers, Built> engines_;
};

/// It takes any types: the plugin refuses what it cannot do.
struct Operator : OrtCustomOp {
  using Self = const OrtCustomOp*;

  explicit Operator(Signature given) : OrtCustomOp{}, signature(std::move(given)) {
    version = ORT_API_VERSION;
    GetName = [](Self self) { return of(self).name.c_str(); };
    GetExecutionProviderType = [](Self) { return "CPUExecutionProvider"; };
    GetStartVersion = [](Self self) { return of(self).version; };
    GetEndVersion = [](Self) { return INT32_MAX; };

    GetInputTypeCount = [](Self self) {
      return is_variadic(self) ? of(self).min_inputs + 1 : of(self).max_inputs;
    };
    GetInputCharacteristic = [](Self self, size_t input) {
      if (input < of(self).min_inputs) return INPUT_OUTPUT_REQUIRED;
      return is_variadic(self) ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_OPTIONAL;
    };
    GetInputMemoryType = [](Self, size_t) { return OrtMemTypeDefault; };
    // Only a variadic output can demand several of any type. Optional ones get the last input's
    // type where nothing is inferred.
    GetOutputTypeCount = [](Self self) { return of(self).outputs > 1 ? 1 : kMostOutputs; };
    GetOutputCharacteristic = [](Self self, size_t) {
      return of(self).outputs > 1 ? INPUT_OUTPUT_VARIADIC : INPUT_OUTPUT_OPTIONAL;
    };
    GetVariadicOutputMinArity = [](Self self) { return static_cast<int>(of(self).outputs); };
    GetInputType =
        GetOutputType = [](Self, size_t) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED; };
    GetVariadicInputMinArity = GetVariadicInputHomogeneity =
        GetVariadicOutputHomogeneity = [](Self) { return 0; };

    InferOutputShapeFn = [](Self self, OrtShapeInferContext* context) -> OrtStatus* {
      // Constants are not known yet, so a failure proves nothing. A real one recurs in the kernel.
      const Ort::Status dropped(guarded([&] { infer_outputs(of(self), context); }));
      return nullptr;
    };
    CreateKernelV2 = [](Self self, const OrtApi*, const OrtKernelInfo* info, void** kernel) {
      return guarded([&] { *kernel = new Kernel(of(self), info); });
    };
    KernelComputeV2 = [](void* kernel, OrtKernelContext* call) {
      return guarded([&] { static_cast<Kernel*>(kernel)->compute(Ort::KernelContext(call)); });
    };
    KernelDestroy = [](void* kernel) { delete static_cast<Kernel*>(kernel); };
  }

  static const Signature& of(Self self) { return static_cast<const Operator*>(self)->signature; }
  static bool is_variadic(Self self) { return of(self).max_inputs == TENON_ANY_COUNT; }

  Signature signature;
};

/// ONNX Runtime keeps pointers to both.
struct Library {
  explicit Library(Entry entry) {
    std::set<std::pair<std::string, std::string>> names;
    for (const Signature& signature : signatures_of(entry)) {
      const std::string domain = signature.domain == TENON_ANY_DOMAIN ? "" : signature.domain;
      if (!names.emplace(domain, signature.name).second) {
        throw std::runtime_error("the plugin has several versions of " + signature.name +
                                 ", which ONNX Runtime cannot tell apart: build it with one");
      }
      domains.try_emplace(domain, domain.c_str())
          .first->second.Add(&operators.emplace_back(signature));
    }
  }

  std::deque<Operator> operators;
  std::map<std::string, Ort::CustomOpDomain> domains;
};

void register_plugin(OrtSessionOptions* options, const void* address) {
  Dl_info place{};
  // Never closed, since what is kept below calls it.
  void* handle = ::dladdr(address, &place) == 0 ? nullptr : ::dlopen(place.dli_fname, RTLD_NOW);
  void* entry = handle == nullptr ? nullptr : ::dlsym(handle, "tenon_plugin");
  if (entry == nullptr) throw std::runtime_error("the library does not export `tenon_plugin`");

  // Never destroyed, since ONNX Runtime may be gone by then.
  static auto& libraries = *new std::map<void*, Library>;
  for (const auto& [name, domain] :
       libraries.try_emplace(entry, reinterpret_cast<Entry>(entry)).first->second.domains) {
    Ort::UnownedSessionOptions(options).Add(domain);
  }
}

}  // namespace
}  // namespace guest

void* tenon_ort_guest(void* options, const TenonOrtApiBase* base, const void* address) {
  const auto* api = reinterpret_cast<const OrtApi*>(base->get_api(ORT_API_VERSION));
  if (api == nullptr) {
    const std::string message =
        "Tenon's plugins need ONNX Runtime 1." + std::to_string(ORT_API_VERSION) + " or later";
    return base->get_api(1)->create_status(ORT_FAIL, message.c_str());
  }
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  [[maybe_unused]] static const bool once = (Ort::InitApi(api), true);
  return guest::guarded(
      [&] { guest::register_plugin(static_cast<OrtSessionOptions*>(options), address); });
}
