#include "fusion/turning.h"

#include <algorithm>

#include "fusion/indexing.h"

namespace tenon {
namespace {

constexpr int64_t kShortestRow = 16;
constexpr int64_t kFewestReadings = 4;

/// From [planes, row, stride] to [planes, stride, row].
Kernel turning(BufferId from, BufferId to, DType dtype, const Dims& shape) {
  Kernel kernel{make_axes("i", shape)};
  const Position at = position_of(kernel.parallel);
  kernel.body.push_back({.opcode = Opcode::Load,
                         .type = dtype,
                         .buffer = from,
                         .index = (at[0] * shape[1] + at[1]) * shape[2] + at[2]});
  kernel.stores.push_back({to, (at[0] * shape[2] + at[2]) * shape[1] + at[1], 0});
  return normalized(std::move(kernel));
}

}  // namespace

std::optional<TurnedTable> with_turned_table(Kernel kernel, const std::vector<Buffer>& buffers,
                                             BufferId scratch, const Bindings& typical) {
  if (!kernel.reduce.empty() || kernel.parallel.empty()) return std::nullopt;
  const auto [along, row] = kernel.parallel.back();
  const auto lookup = std::ranges::find_if(kernel.body, [&](const Instruction& load) {
    return load.opcode == Opcode::Load && !load.operands.empty() &&
           nominal_stride(load.index, along) > 1;
  });
  if (lookup == kernel.body.end() || typical.evaluate(row) < kShortestRow) return std::nullopt;
  const BufferId id = lookup->buffer;
  const Buffer& table = buffers[id];
  const std::optional<Expr> stride = stride_of(lookup->index, along);
  if (!stride || stride->has_index() || !provably_non_negative(*stride - 1) ||
      !provably_non_negative(row - 1) || mod(table.elements, row * *stride) != 0 ||
      typical.evaluate(total_extent(kernel.parallel)) <
          kFewestReadings * typical.evaluate(table.elements)) {
    return std::nullopt;
  }
  const Expr plane = row * *stride;
  for (Instruction& load : kernel.body) {
    if (load.opcode != Opcode::Load || load.buffer != id) continue;
    load.buffer = scratch;
    load.index = floor_div(load.index, plane) * plane + mod(load.index, *stride) * row +
                 mod(floor_div(load.index, *stride), row);
  }
  return TurnedTable{
      turning(id, scratch, table.dtype, {floor_div(table.elements, plane), row, *stride}),
      normalized(std::move(kernel)),
      {.dtype = table.dtype, .elements = table.elements}};
}

}  // namespace tenon
