#include "backends/cpu/cpu_backend.h"

#include <chrono>
#include <cstring>

#include "backends/cpu/byte_product.h"
#include "backends/cpu/float_product.h"
#include "backends/cpu/kernel/kernel_task.h"
#include "backends/cpu/library/bytes.h"
#include "backends/cpu/library/tasks.h"
#include "backends/cpu/loops/vector_loops.h"
#include "backends/cpu/plugin_task.h"
#include "backends/cpu/routines/routines.h"
#include "backends/cpu/system.h"
#include "base/error.h"
#include "base/parallel.h"
#include "plan/workspace.h"
#include "plugin/kernel_call.h"
#include "sym/pool.h"

namespace tenon::cpu {
namespace {

template <class Work>
double milliseconds(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

/// Names the task's nodes in whatever `work` throws.
template <class Work>
auto for_task(const Task& task, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw task.origins.empty() ? error : error.within(describe(task.origins));
  }
}

class CpuPlan : public Plan {
 public:
  CpuPlan(std::shared_ptr<const Program> program, const CompileOptions& options, Reporter& reporter)
      : program_(std::move(program)),
        threads_(options.threads > 0 ? options.threads : available_cores()),
        workspace_limit_(options.workspace_limit) {
    const ThreadLimit limit(threads_);
    for (const Task& task : program_->tasks) {
      reporter.progress("packing weights", tasks_.size(), program_->tasks.size());
      tasks_.push_back(for_task(task, [&] { return compile(task, preparation(options.typical)); }));
    }
    reporter.progress("packing weights", tasks_.size(), tasks_.size());
  }

  std::vector<StepInfo> steps() const override {
    std::vector<StepInfo> all;
    for (size_t i = 0; i < tasks_.size(); ++i) {
      for (StepInfo& step : tasks_[i]->describe()) {
        step.precision = program_->tasks[i].precision;
        step.origins = program_->tasks[i].origins;
        all.push_back(std::move(step));
      }
    }
    return all;
  }

  const Program& program() const { return *program_; }
  int threads() const { return threads_; }
  size_t workspace_limit() const { return workspace_limit_; }
  const std::vector<std::unique_ptr<CompiledTask>>& tasks() const { return tasks_; }
  Preparation preparation(const Bindings& sizes) const {
    return {sizes, threads_, static_cast<BufferId>(program_->buffers.size()), nullptr,
            workspace_limit_};
  }

 private:
  std::unique_ptr<CompiledTask> compile(const Task& task, const Preparation& typical) const {
    const auto is_own = [&](const View& source, const View& weights, bool is_conv,
                            const Kernel& epilogue) {
      return task.precision == Precision::Int8 &&
             !library_takes_bytes(source, weights, is_conv, epilogue, *program_);
    };
    if (const auto* conv = std::get_if<ConvTask>(&task.work)) {
      if (is_own(conv->x, conv->weights, true, conv->epilogue))
        return compile_byte_product(*conv, *program_, typical);
      if (auto own = compile_float_product(*conv, *program_, typical)) return own;
      return with_winograd(compile_conv(*conv, *program_, typical), *conv, *program_, typical);
    }
    if (const auto* product = std::get_if<MatMulTask>(&task.work)) {
      if (is_own(product->a, product->b, false, product->epilogue))
        return compile_byte_product(*product, *program_, typical);
      if (auto own = compile_float_product(*product, *program_, typical)) return own;
      return compile_matmul(*product, *program_, typical);
    }
    if (const auto* attention = std::get_if<AttentionTask>(&task.work)) {
      return compile_attention(*attention);
    }
    if (const auto* routine = std::get_if<RoutineTask>(&task.work)) return compile(*routine);
    if (const auto* custom = std::get_if<CustomTask>(&task.work))
      return compile_plugin(*custom, task.origins);
    return compile_kernel(std::get<Kernel>(task.work));
  }

  std::unique_ptr<CompiledTask> compile(const RoutineTask& task) const {
    const Node node{task.operation};
    if (node.is<op::Scatter>()) return compile_scatter(task);
    if (node.is<op::PrefixScan>()) return compile_prefix_scan(task);
    if (node.is<op::TopK>()) return compile_top_k(task);
    if (node.is<op::Nms>()) return compile_nms(task);
    if (node.is<op::RoiAlign>()) return compile_roi_align(task);
    if (node.is<op::Rnn>()) return compile_rnn(task, *program_);
    return node.is<op::Fft>() ? compile_fft(task) : compile_det(task);
  }

  std::shared_ptr<const Program> program_;
  int threads_;
  size_t workspace_limit_;
  std::vector<std::unique_ptr<CompiledTask>> tasks_;
};

struct CpuPrepared : Prepared {
  const CpuPlan* plan = nullptr;
  /// What substituting the sizes made. Each shape gives others, so they must not be kept for ever.
  ExpressionPool expressions;
  std::vector<Step> steps;
};

/// Memory that only grows, and whose contents do not outlast a task.
class Scratch {
 public:
  std::byte* at_least(size_t bytes) {
    if (bytes > bytes_ || !memory_) {
      memory_ = allocate_memory(bytes);
      bytes_ = bytes;
    }
    return static_cast<std::byte*>(memory_.get());
  }

 private:
  std::shared_ptr<void> memory_;
  size_t bytes_ = 0;
};

/// Runs on the calling thread and its OpenMP team, so a run has ended when `enqueue` returns.
class CpuQueue : public Queue {
 public:
  std::shared_ptr<void> allocate(size_t bytes) override { return allocate_memory(bytes); }

  void upload(void* device, const void* host, size_t bytes) override { copy(device, host, bytes); }
  void download(void* host, const void* device, size_t bytes) override {
    copy(host, device, bytes);
  }
  void copy(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  std::unique_ptr<Prepared> prepare(const Plan& given, const Bindings& sizes) override {
    const auto& plan = static_cast<const CpuPlan&>(given);
    const ThreadLimit limit(plan.threads());
    auto prepared = std::make_unique<CpuPrepared>();
    prepared->plan = &plan;
    size_t workspace_bytes = 0;
    size_t local_bytes = 0;
    for (size_t i = 0; i < plan.tasks().size(); ++i) {
      const Task& task = plan.program().tasks[i];
      Preparation preparation = plan.preparation(sizes);
      preparation.states = &states_;
      const auto add_steps = [&] {
        std::ranges::move(for_task(task, [&] { return plan.tasks()[i]->prepare(preparation); }),
                          std::back_inserter(prepared->steps));
      };
      // A plugin's code may use Tenon itself, and keep what it makes.
      std::holds_alternative<CustomTask>(task.work) ? add_steps()
                                                    : prepared->expressions.collect(add_steps);
      check_workspace(preparation.workspace_bytes, plan.workspace_limit(), task.origins);
      workspace_bytes = std::max(workspace_bytes, preparation.workspace_bytes);
      local_bytes = std::max(local_bytes, preparation.local_bytes);
    }
    workspace_.at_least(workspace_bytes);
    local_scratch_.resize(std::max<size_t>(local_scratch_.size(), plan.threads()));
    local_.resize(local_scratch_.size());
    for (size_t i = 0; i < local_.size(); ++i) local_[i] = local_scratch_[i].at_least(local_bytes);
    return prepared;
  }

  void enqueue(Prepared& prepared, Addresses addresses) override {
    for_each_step(prepared, addresses, [](const auto& run) { run(); });
  }

  void set_checkpoint(const std::function<void()>& checkpoint) override {
    checkpoint_ = checkpoint;
  }

  void finish() override {
    if (const std::string* fault = std::exchange(fault_, nullptr)) {
      throw Error(*fault, "check the input data");
    }
  }

  double time(const std::function<void()>& work) override { return milliseconds(work); }

  std::vector<double> time_steps(Prepared& prepared, Addresses addresses) override {
    std::vector<double> times;
    for_each_step(prepared, addresses,
                  [&](const auto& run) { times.push_back(milliseconds(run)); });
    finish();
    return times;
  }

 private:
  /// Calls `visit` with a function that runs the step.
  template <class Visit>
  void for_each_step(Prepared& given, Addresses addresses, const Visit& visit) {
    const auto& prepared = static_cast<const CpuPrepared&>(given);
    const CpuPlan& plan = *prepared.plan;
    const std::vector<Buffer>& buffers = plan.program().buffers;
    TENON_ASSERT(addresses.size() == buffers.size());
    buffers_.resize(buffers.size() + 1);
    for (size_t i = 0; i < buffers.size(); ++i) {
      const bool constant = buffers[i].role == Buffer::Role::Constant;
      buffers_[i] = constant ? const_cast<void*>(buffers[i].contents.data()) : addresses[i];
    }
    buffers_.back() = workspace_.at_least(0);
    const ThreadLimit limit(plan.threads());
    std::atomic<int> fault = kNoFault;
    const Machine machine{buffers_, std::span(local_).first(plan.threads()), &fault};
    for (const Step& step : prepared.steps) {
      if (checkpoint_) checkpoint_();
      visit([&] {
        for (const Action& action : step) action(machine);
      });
      if (fault != kNoFault && fault_ == nullptr) fault_ = &plan.program().faults[fault];
    }
  }

  std::vector<void*> buffers_;
  std::function<void()> checkpoint_;
  KernelStates states_;
  Scratch workspace_;
  std::vector<Scratch> local_scratch_;
  std::vector<std::byte*> local_;
  /// The first since `finish`.
  const std::string* fault_ = nullptr;
};

/// Other products of bytes are computed in float32, exactly.
bool claims_bytes(const Graph& graph, const Node& node) {
  constexpr int64_t kNarrowestGroup = 8;
  const Tensor* weights = graph.constant(node.inputs[1]);
  if (weights == nullptr || weights->size() == 0) return false;
  const auto* conv = node.as<op::Conv>();
  if (conv == nullptr) return node.is<op::MatMul>() && weights->shape().size() == 2;
  return supports_window(conv->window, false) &&
         (conv->groups == 1 || weights->shape()[1] >= kNarrowestGroup);
}

bool claims(const Graph& graph, const Node& node) {
  constexpr int64_t kMostAxes = 12;  // A limit of oneDNN.
  if (graph.dtype(node.inputs[1]) == DType::I8) return claims_bytes(graph, node);
  if (compute_type(node.type.dtype) != DType::F32 || node.type.rank() > kMostAxes) return false;
  if (const auto* conv = node.as<op::Conv>()) return supports_window(conv->window, false);
  if (const auto* conv = node.as<op::ConvTranspose>()) return supports_window(conv->window, true);
  return node.is<op::MatMul, op::Attention>();
}

class CpuBackend : public Backend {
 public:
  std::string description() const override {
    return text("{} ({} cores, {})", processor_name(), available_cores(),
                vector_loops().instruction_set);
  }

  Target target() const override { return {.claims = claims}; }
  std::unique_ptr<Queue> create_queue() const override { return std::make_unique<CpuQueue>(); }

  /// Nothing here is slow enough to make that it would be worth an artifact.
  std::unique_ptr<Plan> compile(std::shared_ptr<const Program> program,
                                const CompileOptions& options, Artifacts& /*artifacts*/,
                                Reporter& reporter) const override {
    return std::make_unique<CpuPlan>(std::move(program), options, reporter);
  }
};

}  // namespace
}  // namespace tenon::cpu

std::unique_ptr<tenon::Backend> tenon::make_cpu_backend() {
  return std::make_unique<cpu::CpuBackend>();
}
