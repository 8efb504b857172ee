#include "backends/cuda/problems.h"

#include <algorithm>

#include "backends/cuda/codegen/body.h"
#include "plugin/negotiation.h"

namespace tenon::cuda {
namespace {

/// The parts of a task that name buffers or hold sizes. They are const if the task is.
template <class Work, class OnView, class OnKernel>
void visit_parts(Work& work, const OnView& on_view, const OnKernel& on_kernel) {
  if (auto* kernel = std::get_if<Kernel>(&work)) on_kernel(*kernel);
  if (auto* conv = std::get_if<ConvTask>(&work)) {
    for (auto* view : {&conv->x, &conv->weights}) on_view(*view);
    on_kernel(conv->epilogue);
  }
  if (auto* product = std::get_if<MatMulTask>(&work)) {
    for (auto* view : {&product->a, &product->b}) on_view(*view);
    on_kernel(product->epilogue);
  }
  if (auto* task = std::get_if<AttentionTask>(&work)) {
    for (auto* view : {&task->q, &task->k, &task->v, &task->out}) on_view(*view);
    if (task->bias) on_view(*task->bias);
  }
  if (auto* routine = std::get_if<RoutineTask>(&work)) {
    for (auto& view : routine->operands) on_view(view);
    on_view(routine->out);
  }
  if (auto* custom = std::get_if<CustomTask>(&work)) {
    for (auto& view : custom->operands) on_view(view);
    for (auto& view : custom->outputs) on_view(view);
  }
}

template <class Whole, class OnView, class OnKernel>
void visit_problem(Whole& problem, const OnView& on_view, const OnKernel& on_kernel) {
  visit_parts(problem.task.work, on_view, on_kernel);
  if (problem.prologue) on_kernel(*problem.prologue);
}

}  // namespace

std::vector<BufferId> buffers_of(const Task& task, const Task* prologue) {
  std::vector<BufferId> used = buffers_of(task);
  if (prologue == nullptr) return used;
  for (const BufferId id : buffers_of(*prologue)) {
    if (std::ranges::count(used, id) == 0) used.push_back(id);
  }
  return used;
}

Problem isolate(const Task& task, const std::vector<Buffer>& buffers, const Task* prologue) {
  const std::vector<BufferId> used = buffers_of(task, prologue);
  Problem problem{{task.work, {}, task.precision}};
  if (prologue != nullptr) problem.prologue = std::get<Kernel>(prologue->work);
  for (const BufferId id : used) {
    const bool constant = buffers[id].role == Buffer::Role::Constant;
    problem.buffers.push_back({constant ? Buffer::Role::Constant : Buffer::Role::Temporary,
                               buffers[id].dtype,
                               buffers[id].elements,
                               {}});
  }
  const auto renumber = [&](BufferId& id) {
    id = static_cast<BufferId>(std::ranges::find(used, id) - used.begin());
  };
  visit_problem(
      problem, [&](View& view) { renumber(view.buffer); },
      [&](Kernel& kernel) {
        for (Instruction& instruction : kernel.body) {
          if (instruction.opcode == Opcode::Load) renumber(instruction.buffer);
        }
        for (Store& store : kernel.stores) renumber(store.buffer);
      });
  return problem;
}

Problem at_sizes(Problem problem, const Bindings& sizes) {
  const auto fix = [&](Dims& dims) { dims = to_dims(sizes.evaluate(dims)); };
  for (Buffer& buffer : problem.buffers) buffer.elements = sizes.evaluate(buffer.elements);
  visit_problem(
      problem,
      [&](View& view) {
        view.offset = sizes.evaluate(view.offset);
        fix(view.shape);
        fix(view.strides);
      },
      [&](Kernel& kernel) {
        kernel = with_expressions(std::move(kernel), [&](Expr e) { return sizes.apply(e); });
      });
  if (auto* kernel = std::get_if<Kernel>(&problem.task.work)) *kernel = normalized(*kernel);
  if (auto* conv = std::get_if<ConvTask>(&problem.task.work)) {
    fix(conv->window.pads_before);
    fix(conv->window.pads_after);
  }
  if (auto* task = std::get_if<CustomTask>(&problem.task.work)) {
    const auto form = std::make_shared<BoundKernels>(*task->custom.kernels);
    for (TensorType& type : form->operands) fix(type.shape);
    for (TensorType& type : form->outputs.types) fix(type.shape);
    fix(task->custom.contents);
    task->custom.kernels = form;
  }
  return problem;
}

std::string identity_of(const Problem& problem) {
  std::string identity =
      text("{} {}", problem.task.precision, to_string(Program{.tasks = {problem.task}}));
  if (problem.prologue) identity += to_string(*problem.prologue);
  for (const Buffer& buffer : problem.buffers) {
    identity +=
        text("{} {} {}\n", buffer.role == Buffer::Role::Constant, buffer.dtype, buffer.elements);
  }
  return identity;
}

bool has_steps(const Problem& problem) {
  bool found = false;
  visit_problem(
      problem, [](const View&) {},
      [&](const Kernel& kernel) { found |= std::ranges::any_of(kernel.body, is_discontinuous); });
  return found;
}

std::vector<BufferId> written_by(const Task& task) {
  std::vector<BufferId> results;
  if (const auto* work = std::get_if<AttentionTask>(&task.work)) return {work->out.buffer};
  if (const auto* work = std::get_if<RoutineTask>(&task.work)) return {work->out.buffer};
  if (const auto* custom = std::get_if<CustomTask>(&task.work)) {
    for (const View& output : custom->outputs) results.push_back(output.buffer);
  }
  visit_parts(
      task.work, [](const View&) {},
      [&](const Kernel& kernel) {
        for (const Store& store : kernel.stores) results.push_back(store.buffer);
      });
  return results;
}

std::vector<BufferId> results_of(const Problem& problem) {
  // What a kernel counts may come in any order, and leaves the rest of its buffer unwritten.
  const auto* custom = std::get_if<CustomTask>(&problem.task.work);
  if (custom != nullptr && !custom->custom.kernels->outputs.open.empty()) return {};
  return written_by(problem.task);
}

}  // namespace tenon::cuda
