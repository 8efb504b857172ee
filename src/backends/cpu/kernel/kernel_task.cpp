#include "backends/cpu/kernel/kernel_task.h"

#include "backends/cpu/kernel/translate.h"
#include "backends/cpu/loops/vector_loops.h"
#include "backends/cpu/system.h"
#include "base/error.h"
#include "fusion/split_reduction.h"

namespace tenon::cpu {
namespace {

/// Elements times instructions. Less work than this is done before other threads would wake.
constexpr double kParallelWork = 1 << 16;
/// A long reduction to few results has this many parts, whatever the number of threads.
constexpr int64_t kChunks = 16;

bool has_empty_axis(const std::vector<Axis>& axes, const Bindings& sizes) {
  return std::ranges::any_of(axes,
                             [&](const Axis& axis) { return sizes.evaluate(axis.extent) <= 0; });
}

void drop_reduction(Kernel& kernel) {
  for (Instruction& instruction : kernel.body) {
    if (instruction.opcode != Opcode::Reduce) continue;
    instruction = {.type = instruction.type,
                   .literal = identity(instruction.reduction, instruction.type)};
  }
  std::erase_if(kernel.stores, [](const Store& store) { return store.inner; });
  kernel.reduce.clear();
}

/// A variable bound on an empty axis is 0, which is no position either: nothing may be read there.
void guard_empty_gathers(Kernel& kernel, const Bindings& sizes) {
  for (const Instruction& bind : kernel.body) {
    if (bind.opcode != Opcode::Bind || sizes.evaluate(bind.index.left()) > 0) continue;
    for (Instruction& load : kernel.body) {
      const bool uses_it = std::ranges::count(load.operands, &bind - kernel.body.data()) > 0;
      if (load.opcode == Opcode::Load && uses_it) load.guards.emplace_back(-1);
    }
  }
}

int64_t tile_count(const std::vector<Counter>& counters) {
  int64_t tiles = 1;
  for (const Counter& counter : counters) tiles *= counter.tiles();
  return tiles;
}

double work_of(const Kernel& kernel) {
  double work = 1;
  for (const Instruction& instruction : kernel.body) {
    work += instruction.opcode == Opcode::Map && info(instruction.function).is_costly ? 8 : 1;
  }
  for (const auto* axes : {&kernel.parallel, &kernel.reduce}) {
    for (const Axis& axis : *axes) work *= static_cast<double>(axis.extent.value());
  }
  return work;
}

bool is_worth_splitting(const Kernel& kernel, const Bytecode& bytecode) {
  constexpr int64_t kLongPass = 256;
  return tile_count(bytecode.parallel) < kChunks / 2 && tile_count(bytecode.reduce) >= kLongPass &&
         kernel.reduce.front().extent.value() >= kChunks;
}

Action threaded(const Kernel& kernel, Bytecode bytecode, Preparation& preparation) {
  preparation.need_local(bytecode.local_bytes);
  const int64_t tiles = tile_count(bytecode.parallel);
  const int threads = work_of(kernel) < kParallelWork ? 1 : preparation.threads;
  return [bytecode = std::move(bytecode), tiles, threads](const Machine& machine) {
    split_work(threads, tiles, [&](int thread, int64_t begin, int64_t end) {
      interpret(bytecode, machine, thread, begin, end);
    });
  };
}

class KernelTask : public CompiledTask {
 public:
  explicit KernelTask(const Kernel& kernel) : kernel_(kernel) {}

  std::vector<StepInfo> describe() const override { return {describe_kernel(kernel_)}; }
  std::vector<Step> prepare(Preparation& preparation) const override {
    return {{prepare_kernel(kernel_, preparation)}};
  }

 private:
  const Kernel& kernel_;
};

}  // namespace

Action prepare_kernel(const Kernel& symbolic, Preparation& preparation) {
  const Bindings& sizes = preparation.sizes;
  Kernel kernel = symbolic;
  if (has_empty_axis(kernel.reduce, sizes)) drop_reduction(kernel);
  if (has_empty_axis(kernel.parallel, sizes) || kernel.stores.empty()) return [](const Machine&) {};
  guard_empty_gathers(kernel, sizes);
  kernel = normalized(with_expressions(std::move(kernel), [&](Expr e) { return sizes.apply(e); }));

  Bytecode bytecode = translate(kernel);
  const auto split = is_worth_splitting(kernel, bytecode)
                         ? split_reduction(kernel, kChunks, preparation.workspace)
                         : std::nullopt;
  if (!split) return threaded(kernel, std::move(bytecode), preparation);

  // Only a task of its own reduces, so the partial results are first in the workspace.
  TENON_ASSERT(preparation.workspace_bytes == 0);
  preparation.reserve(split->scratch_elements.value() * byte_size(split->scratch_type));
  Step parts;
  for (const Kernel& part : split->kernels) {
    parts.push_back(threaded(part, translate(part), preparation));
  }
  return [parts = std::move(parts)](const Machine& machine) {
    for (const Action& part : parts) part(machine);
  };
}

StepInfo describe_kernel(const Kernel& kernel) {
  return {.kind = kernel.reduce.empty() ? "pointwise" : "reduction",
          .tactic = text("tenon tiles:{}", vector_loops().instruction_set)};
}

std::unique_ptr<CompiledTask> compile_kernel(const Kernel& kernel) {
  return std::make_unique<KernelTask>(kernel);
}

Kernel copy_kernel(const View& from, const View& to) {
  Kernel kernel;
  Expr source = from.offset;
  Expr target = to.offset;
  for (size_t axis = 0; axis < from.shape.size(); ++axis) {
    const Expr index = Expr::index(text("i{}", axis), from.shape[axis]);
    kernel.parallel.push_back({index, from.shape[axis]});
    source = source + index * from.strides[axis];
    target = target + index * to.strides[axis];
  }
  kernel.body = {
      {.opcode = Opcode::Load, .type = from.dtype, .buffer = from.buffer, .index = source},
      {.opcode = Opcode::Cast, .type = to.dtype, .operands = {0}}};
  kernel.stores = {{.buffer = to.buffer, .offset = target, .value = 1}};
  return kernel;
}

}  // namespace tenon::cpu
