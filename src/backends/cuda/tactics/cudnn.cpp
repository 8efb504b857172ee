#include "backends/cuda/tactics/cudnn.h"

#include <algorithm>

#include "backends/cuda/problems.h"
#include "backends/cuda/tactics/cudnn_graph.h"
#include "backends/cuda/tactics/linear_epilogue.h"

namespace tenon::cuda {
namespace {

constexpr int kRanks = 5;

std::optional<cudnnPointwiseMode_t> mode_of(Function function) {
  using enum Function;
  static const std::map<Function, cudnnPointwiseMode_t> modes{
      {Add, CUDNN_POINTWISE_ADD},
      {Sub, CUDNN_POINTWISE_SUB},
      {Mul, CUDNN_POINTWISE_MUL},
      {Div, CUDNN_POINTWISE_DIV},
      {Min, CUDNN_POINTWISE_MIN},
      {Max, CUDNN_POINTWISE_MAX},
      {Abs, CUDNN_POINTWISE_ABS},
      {Neg, CUDNN_POINTWISE_NEG},
      {Erf, CUDNN_POINTWISE_ERF},
      {Tanh, CUDNN_POINTWISE_TANH_FWD},
      {Sigmoid, CUDNN_POINTWISE_SIGMOID_FWD},
      {Gelu, CUDNN_POINTWISE_GELU_FWD},
  };
  const auto found = modes.find(function);
  return found == modes.end() ? std::nullopt : std::optional(found->second);
}

bool is_plain(const View& view) {
  return compute_type(view.dtype) == DType::F32 && is_aligned(view) && static_sizes(view.shape) &&
         is_dense(view, channels_last_order(view.shape.size()));
}

bool is_plain_operand(const View& view) { return is_plain(without_broadcasts(view)); }

CudnnGraph convolution_alone(const ConvTask& conv) {
  return {{{conv.x}, {conv.weights}, {}}, {}, conv.window, result_shape(conv.epilogue)};
}

/// In the order that cuDNN's precompiled kernels are matched by.
std::optional<CudnnGraph> precompiled_form(const ConvTask& conv) {
  const LinearEpilogue linear =
      linear_prefix(conv.epilogue, channels_last_order(conv.x.shape.size()));
  if (linear.cut != conv.epilogue.stores.front().value) return std::nullopt;
  CudnnGraph graph = convolution_alone(conv);
  int last = CudnnGraph::kConvolved;
  for (const std::optional<View>& added : {linear.residual, linear.bias}) {
    if (added) last = graph.apply(CUDNN_POINTWISE_ADD, {last, graph.add({added})});
  }
  if (linear.relu) last = graph.apply(CUDNN_POINTWISE_RELU_FWD, {last});
  graph.tensors[last].view = stored_view(conv.epilogue);
  return graph;
}

/// The tensor of a Map, whose first operand must have the result's full shape.
std::optional<int> translate_map(CudnnGraph& graph, Function function, std::vector<int> operands) {
  const auto is_full = [&](int id) { return !graph.tensors[id].view && !graph.tensors[id].value; };
  if (function == Function::Relu) {
    // As a maximum, it gets the run-time compiled kernels, which are often the faster.
    function = Function::Max;
    operands.push_back(graph.add({.value = 0.0F}));
  }
  const bool commutes = function != Function::Sub && function != Function::Div;
  if (commutes && !is_full(operands.front())) std::swap(operands.front(), operands.back());
  const std::optional<cudnnPointwiseMode_t> mode = mode_of(function);
  if (!mode || !is_full(operands.front())) return std::nullopt;
  return graph.apply(*mode, std::move(operands));
}

/// Instruction by instruction, for the kernels that cuDNN compiles at run time.
std::optional<CudnnGraph> fused_form(const ConvTask& conv) {
  const Kernel& epilogue = conv.epilogue;
  CudnnGraph graph = convolution_alone(conv);
  std::vector<int> tensors;
  for (int i = 0; i < std::ssize(epilogue.body); ++i) {
    const Instruction& instruction = epilogue.body[i];
    std::optional<int> tensor;
    if (!is_half(instruction.type) || instruction.type != conv.x.dtype) return std::nullopt;
    if (instruction.opcode == Opcode::Accumulator) {
      tensor = CudnnGraph::kConvolved;
    } else if (instruction.opcode == Opcode::Literal) {
      tensor = graph.add({.value = static_cast<float>(instruction.literal.real)});
    } else if (const auto view = loaded_view(epilogue, i); view && is_plain_operand(*view)) {
      tensor = graph.add({view});
    } else if (instruction.opcode == Opcode::Map) {
      std::vector<int> operands;
      for (const int operand : instruction.operands) operands.push_back(tensors[operand]);
      tensor = translate_map(graph, instruction.function, std::move(operands));
    }
    if (!tensor) return std::nullopt;
    tensors.push_back(*tensor);
  }
  graph.tensors[tensors[epilogue.stores.front().value]].view = stored_view(epilogue);
  return graph;
}

class CudnnCall : public Call {
 public:
  CudnnCall(Libraries maker, CudnnGraph graph, CudnnPlan plan, std::string key, std::string name)
      : maker_(std::move(maker)),
        graph_(std::move(graph)),
        plan_(std::move(plan)),
        key_(std::move(key)) {
    kind = "conv";
    tactic = std::move(name);
  }

  Launch bind(const Bindings& /*sizes*/, Libraries& libraries) const override {
    libraries.cudnn();
    return {[this](const Frame& frame) {
              const std::scoped_lock lock(mutex_);
              execute(plan_, graph_, frame);
            },
            plan_.workspace_bytes()};
  }

  void save(Artifacts& artifacts) const override {
    if (artifacts.contains(key_)) return;
    try {
      artifacts.emplace(key_, stored.empty() ? plan_.serialized() : stored);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
      // Not every engine serializes. Its rank finds it again.
    }
  }

  /// What the plan was restored from, if it was. Serializing it again may give other bytes.
  std::string stored;

 private:
  /// Holds the handle that the plan was made with.
  Libraries maker_;
  CudnnGraph graph_;
  CudnnPlan plan_;
  std::string key_;
  /// cuDNN does not promise that a plan can be enqueued from two threads at once.
  mutable std::mutex mutex_;
};

std::optional<Tactic> build(Toolkit& toolkit, const Problem& problem, const CudnnGraph& graph,
                            int rank, const std::string& name) {
  select_gpu(toolkit.gpu().ordinal);
  // A handle serves one thread at a time, and is too slow to make for each plan.
  thread_local std::map<int, Libraries> libraries;
  Libraries& maker = libraries[toolkit.gpu().ordinal];
  const std::string key = text("cudnn/{}/{}/{}", cudnn_version(), toolkit.gpu().name,
                               digest(identity_of(problem) + name));
  const std::string* known = toolkit.find(key);
  std::optional<CudnnPlan> plan;
  try {
    plan = known != nullptr
               ? restore_plan(maker.cudnn(), *known)
               : make_plan(maker.cudnn(), graph, rank, problem.task.precision == Precision::Tf32);
  } catch (const Error&) {
    return std::nullopt;  // Refusing is how cuDNN says that an engine does not suit a graph.
  }
  if (!plan) return std::nullopt;
  const size_t workspace_bytes = plan->workspace_bytes();
  const auto call = std::make_shared<CudnnCall>(maker, graph, std::move(*plan), key, name);
  if (known != nullptr) call->stored = *known;
  return Tactic{.calls = {call}, .workspace_bytes = workspace_bytes, .loads_lazily = true};
}

}  // namespace

Candidates cudnn_candidates(const Problem& problem, const ConvTask& conv, const Gpu& gpu) {
  const std::optional<View> out = stored_view(conv.epilogue);
  const auto is_padding = [](Expr pad) { return pad.is_constant() && pad.value() >= 0; };
  if (conv.transposed || conv.window.strides.size() < 2 || !is_plain(conv.x) ||
      !is_plain(conv.weights) || !out || !is_plain(*out) ||
      !std::ranges::all_of(conv.window.pads_before, is_padding) ||
      !std::ranges::all_of(conv.window.pads_after, is_padding)) {
    return {};
  }
  Candidates candidates;
  // On Hopper, Tenon's own kernels beat the later plans, which would double the time of a build.
  const bool few = gpu.is_hopper();
  for (const auto& [form, graph, ranks] :
       {std::tuple("precompiled", precompiled_form(conv), few ? 3 : kRanks),
        {"fused", fused_form(conv), few ? 1 : kRanks}}) {
    for (int rank = 0; graph && rank < ranks; ++rank) {
      const std::string name = text("cudnn {} {}", form, rank);
      candidates.push_back({name, [&problem, graph = *graph, rank, name](Toolkit& toolkit) {
                              return build(toolkit, problem, graph, rank, name);
                            }});
    }
  }
  return candidates;
}

std::string cudnn_version() {
  const size_t version = cudnnGetVersion();
  return text("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace tenon::cuda
