// The CUDA backend, and the entry point of its library.
#include "backends/cuda/codegen/attention.h"
#include "backends/cuda/probe.h"
#include "backends/cuda/queue.h"
#include "backends/cuda/tactics/cublas.h"
#include "backends/cuda/tactics/cudnn.h"
#include "backends/cuda/widen_channels.h"
#include "base/weak_cache.h"
#include "plan/cuda_module.h"

namespace tenon::cuda {
namespace {

bool claims(const Graph& graph, const Node& node) {
  // With fewer channels a group, a tile is mostly empty, and plain loops are faster.
  constexpr int64_t kNarrowestGroup = 4;
  const bool bytes = graph.dtype(node.inputs[1]) == DType::I8;
  if (compute_type(node.type.dtype) != DType::F32 && !bytes) return false;
  if (node.is<op::Attention>()) {
    const auto fits = [](Expr size) { return size.is_constant() && size.value() <= kWidestHead; };
    return fits(graph.shape(node.inputs[0]).back()) && fits(node.type.shape.back());
  }
  int64_t groups = 1;
  if (const auto* conv = node.as<op::Conv>()) groups = conv->groups;
  if (const auto* conv = node.as<op::ConvTranspose>()) groups = conv->groups;
  return groups == 1 || graph.shape(node.inputs[1])[1].value() >= kNarrowestGroup;
}

/// The float32 kernel reads any layout, and the tensor cores' takes a slice of the channels.
bool convolves_any_layout(const Graph& graph, const Node& node) {
  const Node& operand = graph.node(node.inputs[0]);
  if (node.type.dtype == DType::F32 && operand.is<op::Input>()) return true;
  const auto* slice = operand.as<op::Slice>();
  return slice != nullptr && slice->steps == Ints(slice->steps.size(), 1) &&
         graph.node(operand.inputs[0]).is<op::Map, op::Conv>();
}

class CudaBackend : public Backend {
 public:
  explicit CudaBackend(Gpu gpu) : gpu_(std::move(gpu)) {}

  std::string description() const override {
    return text("{} (sm_{})", gpu_.name, gpu_.architecture);
  }
  Graph specialize(const Graph& graph) const override { return widen_channels(graph); }
  Target target() const override { return {claims, convolves_any_layout, true}; }
  bool is_gpu() const override { return true; }
  bool runs(const Node& node) const override { return !node.is<op::Fft, op::Det>(); }
  std::unique_ptr<Queue> create_queue() const override { return make_queue(gpu_); }

  std::unique_ptr<Plan> compile(std::shared_ptr<const Program> program,
                                const CompileOptions& options, Artifacts& artifacts,
                                Reporter& reporter) const override {
    const std::shared_ptr<const Upload> upload = uploads_.get(program.get(), program, gpu_);
    auto plan = std::make_unique<CudaPlan>(std::shared_ptr<const Weights>(upload, &upload->weights),
                                           options.typical, program->faults);
    plan->tasks = select_tactics(*plan->weights, gpu_, options, artifacts, reporter);
    plan->workspace_limit = options.workspace_limit;
    return plan;
  }

 private:
  struct Upload {
    Upload(std::shared_ptr<const Program> source, const Gpu& gpu)
        : program(std::move(source)), weights(*program, gpu) {}

    std::shared_ptr<const Program> program;
    Weights weights;
  };

  Gpu gpu_;
  /// The plans of an engine's profiles are made of one Program, and share its weights.
  mutable WeakCache<const Program*, const Upload> uploads_;
};

class Entry : public CudaModule, public StreamProbes {
 public:
  std::vector<std::pair<std::string, std::string>> facts() const override {
    int runtime = 0;
    int driver = 0;
    cudaRuntimeGetVersion(&runtime);
    cudaDriverGetVersion(&driver);
    std::vector<std::pair<std::string, std::string>> facts{
        {"driver", driver == 0 ? "none" : "for CUDA " + version_text(driver)},
        {"CUDA runtime", version_text(runtime == 0 ? CUDART_VERSION : runtime)},
        {"NVRTC", nvrtc_version()},
        {"cuBLASLt", cublas_version()},
        {"cuDNN", cudnn_version()}};
    int count = 0;
    if (cudaGetDeviceCount(&count) != cudaSuccess) count = 0;
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      try {
        facts.emplace_back(text("cuda:{}", ordinal), open(ordinal)->description());
      } catch (const Error& error) {
        facts.emplace_back(text("cuda:{}", ordinal), error.what());
      }
    }
    return facts;
  }

  std::unique_ptr<Backend> open(int ordinal) const override {
    return std::make_unique<CudaBackend>(find_gpu(ordinal));
  }

  std::unique_ptr<Backend> open_offline(int architecture) const override {
    return std::make_unique<CudaBackend>(imagine_gpu(architecture));
  }

  std::unique_ptr<StreamProbe> probe(void* stream) const override { return make_probe(stream); }
};

}  // namespace
}  // namespace tenon::cuda

extern "C" const tenon::CudaModule* tenon_cuda_module() {
  static const tenon::cuda::Entry entry;
  return &entry;
}
