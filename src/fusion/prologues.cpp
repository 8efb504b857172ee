#include "fusion/prologues.h"

#include <algorithm>

#include "fusion/indexing.h"

namespace tenon {
namespace {

/// Whether it has no faults to report, and writes all of one buffer of halves in its loops' order.
bool fills_a_buffer(const Kernel& kernel, const Program& program) {
  if (!kernel.reduce.empty() || kernel.stores.size() != 1 ||
      std::ranges::count(kernel.body, Opcode::Bind, &Instruction::opcode) != 0) {
    return false;
  }
  const Store& store = kernel.stores.front();
  const Buffer& buffer = program.buffers[store.buffer];
  return buffer.role == Buffer::Role::Temporary && is_half(buffer.dtype) &&
         store.offset == flat_index(kernel.parallel) &&
         buffer.elements == total_extent(kernel.parallel);
}

bool reads_as_source_alone(const Task& task, BufferId buffer) {
  const auto reads = [&](const View& source, const View& weights, const Kernel& epilogue) {
    return source.buffer == buffer && weights.buffer != buffer &&
           std::ranges::count(buffers_of(epilogue), buffer) == 0;
  };
  if (const auto* conv = std::get_if<ConvTask>(&task.work)) {
    return reads(conv->x, conv->weights, conv->epilogue);
  }
  const auto* product = std::get_if<MatMulTask>(&task.work);
  return product != nullptr && reads(product->a, product->b, product->epilogue);
}

}  // namespace

void mark_prologues(Program& program) {
  std::vector<int> users(program.buffers.size());
  for (const Task& task : program.tasks) {
    for (const BufferId id : buffers_of(task)) ++users[id];
  }
  for (size_t i = 0; i + 1 < program.tasks.size(); ++i) {
    const auto* kernel = std::get_if<Kernel>(&program.tasks[i].work);
    if (kernel == nullptr || !fills_a_buffer(*kernel, program)) continue;
    const BufferId result = kernel->stores.front().buffer;
    program.tasks[i].is_prologue =
        users[result] == 2 && reads_as_source_alone(program.tasks[i + 1], result);
  }
}

}  // namespace tenon
