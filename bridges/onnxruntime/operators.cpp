// The bridge's entry point: offers each custom operator of a library as a kernel operator.
#include <dlfcn.h>

#include <map>
#include <mutex>
#include <tenon/kernel_definition.hpp>

#include "cuda_resources.h"
#include "objects.h"

namespace ort_bridge {
namespace {

using tenon::Call;
using tenon::Shapes;
using Types = std::vector<TenonType>;

/// The versions of the API that brought the fields of OrtCustomOp.
enum Since : uint32_t {
  kCharacteristics = 8,
  kMemoryTypes = 13,
  kStatuses = 16,
  kInferenceAndVersions = 17
};

void check(OrtStatus* status) {
  if (status == nullptr) return;
  if (status != released_status.get()) released_status.reset(status);
  throw std::runtime_error(status->message);
}

/// An operator's inputs, or its outputs.
struct Ports {
  Ports(const OrtCustomOp* op, size_t count, decltype(op->GetInputType) type_of,
        decltype(op->GetInputCharacteristic) const& kind_of) {
    for (size_t i = 0; i < count; ++i) {
      types.push_back(type_of(op, i));
      const auto kind = op->version >= kCharacteristics ? kind_of(op, i) : INPUT_OUTPUT_REQUIRED;
      if (kind == INPUT_OUTPUT_REQUIRED) least = i + 1;
      most = kind == INPUT_OUTPUT_VARIADIC ? TENON_ANY_COUNT : i + 1;
    }
  }

  /// 0 stands for any type.
  TenonType type(size_t index) const { return types[std::min(index, types.size() - 1)]; }

  Types types;
  size_t least = 0, most = 0;
};

bool is_half(TenonType type) { return type == TENON_FLOAT16 || type == TENON_BFLOAT16; }

/// One OrtCustomOp. Several may share a name, and differ in their types or their device.
struct Overload {
  explicit Overload(const OrtCustomOp* op)
      : op(op),
        inputs(op, op->GetInputTypeCount(op), op->GetInputType, op->GetInputCharacteristic),
        outputs(op, op->GetOutputTypeCount(op), op->GetOutputType, op->GetOutputCharacteristic) {
    const char* named = op->GetExecutionProviderType(op);
    const std::string provider = named != nullptr ? named : "CPUExecutionProvider";
    is_on_gpu = provider == "CUDAExecutionProvider";
    if (!is_on_gpu && provider != "CPUExecutionProvider") obstacle = "it is for " + provider;
    for (const Ports* ports : {&inputs, &outputs}) {
      if (std::ranges::count(ports->types, ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING) != 0)
        obstacle = "it works on strings, and Tenon's tensors hold only numbers and bools";
    }
    for (size_t i = 0; is_on_gpu && op->version >= kMemoryTypes && i < inputs.types.size(); ++i) {
      if (op->GetInputMemoryType(op, i) != OrtMemTypeDefault)
        obstacle = "it runs on the GPU, and wants input " + std::to_string(i) + " on the CPU";
    }
  }

  /// `given` has 0 for an input that is left out. Saying "any type" promises too little for halves,
  /// so those are widened first.
  bool takes(const Types& given) const {
    if (!obstacle.empty() || given.size() < inputs.least || given.size() > inputs.most)
      return false;
    for (size_t i = 0; i < given.size(); ++i) {
      const TenonType wanted = inputs.type(i);
      if (given[i] != 0 && (wanted != 0 ? given[i] != wanted : is_half(given[i]))) return false;
    }
    return true;
  }

  const OrtCustomOp* op;
  Ports inputs, outputs;
  bool is_on_gpu;
  /// Why it cannot be hosted, if it cannot.
  std::string obstacle;
};

/// Runs the operator's shape function, in which each dynamic axis is a symbol.
class Inference {
 public:
  Inference(const Overload& overload, const Shapes& node, size_t output_count)
      : node_(node), context_{node.table()} {
    context_.outputs.resize(output_count);
    const OrtCustomOp* op = overload.op;
    if (op->version < kInferenceAndVersions || op->InferOutputShapeFn == nullptr) return;
    for (size_t i = 0; i < node.input_count(); ++i) context_.inputs.push_back(describe(i));
    check(op->InferOutputShapeFn(op, &context_));
  }

  void declare(size_t output, TenonType type) const {
    const std::optional<OrtTensorTypeAndShapeInfo>& found = context_.outputs[output];
    if (type == 0) {
      // Such an operator is given halves as float32, and so gives them.
      type = found ? found->type : node_.expected_type(output);
      if (is_half(type)) type = TENON_FLOAT32;
    }
    tenon::Shape shape;
    const size_t rank = found ? found->sizes.size() : node_.expected_rank(output);
    for (size_t axis = 0; axis < rank; ++axis) {
      const std::string symbol = found && axis < found->symbols.size() ? found->symbols[axis] : "";
      const bool is_fixed = found && symbol.empty() && found->sizes[axis] >= 0;
      shape.push_back(symbols_.contains(symbol) ? symbols_.at(symbol)
                      : is_fixed                ? found->sizes[axis]
                                                : node_.unbounded());
    }
    node_.output(type, shape);
  }

 private:
  OrtTensorTypeAndShapeInfo describe(size_t input) {
    OrtTensorTypeAndShapeInfo info{node_.type(input)};
    if (!node_.has_input(input)) return info;
    for (const tenon::Size& size : node_.shape(input)) {
      info.sizes.push_back(size.known().value_or(-1));
      info.symbols.push_back(size.known() ? "" : "size " + std::to_string(symbols_.size()));
      if (!size.known()) symbols_[info.symbols.back()] = size;
    }
    return info;
  }

  const Shapes& node_;
  OrtShapeInferContext context_;
  std::map<std::string, tenon::Size> symbols_;
};

std::string spelled(const Types& types) {
  std::string list;
  for (const TenonType type : types) list += (list.empty() ? "" : ", ") + std::to_string(type);
  return "(" + list + ")";
}

void declare_outputs(const std::vector<Overload>& overloads, const Shapes& node) {
  Types given;
  for (size_t i = 0; i < node.input_count(); ++i) given.push_back(node.type(i));
  std::string reasons;
  for (const Overload& overload : overloads) {
    if (overload.takes(given)) {
      const Ports& outputs = overload.outputs;
      const size_t wanted =
          node.expected_count() != 0 ? node.expected_count() : outputs.types.size();
      const size_t count = std::clamp(wanted, outputs.least, outputs.most);
      const Inference inference(overload, node, count);
      for (size_t i = 0; i < count; ++i) inference.declare(i, outputs.type(i));
      return;
    }
    reasons += reasons.empty() ? "" : "; ";
    reasons += !overload.obstacle.empty()
                   ? overload.obstacle
                   : "it takes the ONNX types " + spelled(overload.inputs.types) + ", not " +
                         spelled(given);
  }
  throw std::invalid_argument(reasons);
}

bool supports(const Overload& overload, const Call& call) {
  Types given;
  bool is_row_major = true;
  for (size_t i = 0; i < call.input_count(); ++i) {
    given.push_back(call.has_input(i) ? call.input(i).type() : 0);
    is_row_major &= !call.has_input(i) || call.input(i).layout() == TENON_ROW_MAJOR;
  }
  if (!overload.takes(given) || call.output_count() > overload.outputs.most) return false;
  for (size_t i = 0; i < call.output_count(); ++i) {
    const TenonType type = overload.outputs.type(i);
    if (type != 0 && type != call.output(i).type()) return false;
    is_row_major &= call.output(i).layout() == TENON_ROW_MAJOR;
  }
  return is_row_major;
}

/// The library's own object for one node in one context.
class Kernel {
 public:
  Kernel(const OrtCustomOp* op, void* library, TenonCall* call)
      : op_(op), info_{op->GetName(op), call}, cuda_(library) {
    if (op->version >= kStatuses && op->CreateKernel == nullptr) {
      check(op->CreateKernelV2(op, &api(), &info_, &kernel_));
    } else {
      kernel_ = op->CreateKernel(op, &api(), &info_);
    }
  }
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  ~Kernel() { op_->KernelDestroy(kernel_); }

  void compute(TenonCall* call) {
    OrtKernelContext context{info_.call = call, &cuda_};
    cuda_.begin_run(call->stream);
    for (size_t i = 0; i < call->input_count; ++i) {
      const TenonBuffer* input = call->inputs[i];
      context.inputs.push_back(input != nullptr ? value_of(*input, call->device) : nullptr);
    }
    context.outputs.resize(call->output_count);
    if (op_->version >= kStatuses && op_->KernelCompute == nullptr) {
      check(op_->KernelComputeV2(kernel_, &context));
    } else {
      op_->KernelCompute(kernel_, &context);
    }
    for (size_t i = 0; i < call->output_count; ++i) {
      expect(context.outputs[i] != nullptr, "it did not write output " + std::to_string(i));
    }
  }

 private:
  const OrtCustomOp* op_;
  OrtKernelInfo info_;
  CudaResources cuda_;
  void* kernel_ = nullptr;
};

tenon::KernelDefinition define(const std::string& domain, const std::string& name, int version,
                               const std::vector<Overload>& overloads, void* library) {
  tenon::KernelDefinition definition(domain.c_str(), name.c_str(), version);
  size_t least = SIZE_MAX;
  size_t most = 0;
  for (const Overload& overload : overloads) {
    least = std::min(least, overload.inputs.least);
    most = std::max(most, overload.inputs.most);
    const auto run = [](const Call& call) { call.state<Kernel>().compute(call.table()); };
    // Nothing says that a CUDA operator neither waits nor allocates.
    (overload.is_on_gpu ? definition.cuda(run).no_capture() : definition.cpu(run))
        .supports([overload](const Call& call) { return supports(overload, call); })
        .state([op = overload.op, library](const Call& call) {
          return std::make_shared<Kernel>(op, library, call.table());
        });
  }
  return definition.inputs(least, most).any_attributes().shapes([overloads](const Shapes& node) {
    declare_outputs(overloads, node);
  });
}

void add_operators(TenonHost* host, void* library) {
  using Register = OrtStatus* (*)(OrtSessionOptions*, const OrtApiBase*);
  OrtSessionOptions options;
  check(
      reinterpret_cast<Register>(::dlsym(library, "RegisterCustomOps"))(&options, OrtGetApiBase()));
  std::map<std::tuple<std::string, std::string, int>, std::vector<Overload>> by_name;
  for (const OrtCustomOpDomain& domain : options.domains) {
    for (const OrtCustomOp* op : domain.operators) {
      const bool has_version =
          op->version >= kInferenceAndVersions && op->GetStartVersion != nullptr;
      const int version = has_version ? std::max(op->GetStartVersion(op), 1) : 1;
      by_name[{domain.name, op->GetName(op), version}].emplace_back(op);
    }
  }
  expect(!by_name.empty(), "its RegisterCustomOps adds no operator");
  // A host keeps pointers into these, and does not say when it is done with them.
  static auto* const kept = new std::list<tenon::KernelDefinition>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  for (const auto& [key, overloads] : by_name) {
    const auto& [domain, name, version] = key;
    kept->emplace_back(define(domain, name, version, overloads, library)).add_to(host);
  }
}

}  // namespace
}  // namespace ort_bridge

uint32_t tenon_bridge(TenonHost* host, void* library) {
  tenon::detail::guarded(host, [&] { ort_bridge::add_operators(host, library); });
  return TENON_PLUGIN_ABI_VERSION;
}
