#include "fusion/split_reduction.h"

#include <algorithm>

#include "fusion/indexing.h"

namespace tenon {
namespace {

/// Chunks of a long axis are multiples of this, so that vector accesses stay aligned.
constexpr int64_t kGranule = 8;

Instruction load_of(BufferId buffer, DType type, Expr offset) {
  return {.opcode = Opcode::Load, .type = type, .buffer = buffer, .index = offset};
}

/// Reduce `reduce` over one chunk, stored at `offset`.
Kernel reduce_chunks(Kernel kernel, int reduce, const Axis& chunk, BufferId scratch, Expr offset) {
  const Axis whole = kernel.reduce.front();
  const int64_t granule = kernel.reduce.size() == 1 ? kGranule : 1;
  const Expr length = ceil_div(whole.extent, chunk.extent * granule) * granule;
  const Axis within{Expr::index("within", length), length};
  const Expr position = chunk.index * length + within.index;
  const Expr inside = whole.extent - 1 - position;

  Instruction total = kernel.body[reduce];
  kernel.body.resize(reduce);
  const std::vector<bool> inner = inner_instructions(kernel);
  for (int i = 0; i < reduce; ++i) {
    const Opcode opcode = kernel.body[i].opcode;
    if (inner[i] && (opcode == Opcode::Load || opcode == Opcode::Bind)) {
      kernel.body[i].guards.push_back(inside);
    }
  }
  kernel.body.push_back({.opcode = Opcode::Test, .type = DType::Bool, .guards = {inside}});
  kernel.body.push_back({.type = total.type, .literal = identity(total.reduction, total.type)});
  kernel.body.push_back(
      {Opcode::Map, total.type, {reduce, total.operands.front(), reduce + 1}, Function::Select});
  total.operands = {reduce + 2};
  kernel.body.push_back(total);
  kernel.stores = {{scratch, offset, reduce + 3}};
  kernel.reduce.front() = within;
  kernel.parallel.push_back(chunk);
  return normalized(with_expressions(std::move(kernel),
                                     [&](Expr e) { return substitute(e, whole.index, position); }));
}

/// Makes Reduce `reduce` combine the chunks' results, which `partial` loads.
Kernel combine_chunks(Kernel kernel, int reduce, const Axis& chunk, const Instruction& partial) {
  kernel.body[reduce].operands = {-1};
  prepend(kernel, partial);
  kernel.reduce = {chunk};
  return normalized(std::move(kernel));
}

}  // namespace

std::optional<SplitReduction> split_reduction(Kernel kernel, int64_t chunks, BufferId scratch) {
  std::vector<int> reduces;
  for (int i = 0; i < std::ssize(kernel.body); ++i) {
    if (kernel.body[i].opcode == Opcode::Reduce) reduces.push_back(i);
  }
  if (reduces.empty()) return std::nullopt;
  const DType type = kernel.body[reduces.front()].type;
  const bool inner = kernel.stores.front().inner;
  if (std::ranges::any_of(reduces, [&](int i) { return kernel.body[i].type != type; }) ||
      std::ranges::any_of(kernel.stores,
                          [&](const Store& store) { return store.inner != inner; })) {
    return std::nullopt;
  }

  const Expr rows = total_extent(kernel.parallel);
  const Expr row = flat_index(kernel.parallel);
  // The scratch buffer has the chunks' results, which each Reduce reuses, and then the totals.
  const Axis chunk{Expr::index("chunk", chunks), chunks};
  const Expr partial = chunk.index * rows + row;
  SplitReduction split{{}, type, rows * chunks};
  for (const int reduce : reduces) {
    split.kernels.push_back(reduce_chunks(kernel, reduce, chunk, scratch, partial));
    const Expr total = split.scratch_elements + row;
    split.scratch_elements = split.scratch_elements + rows;
    Kernel combining = kernel;
    if (inner || reduce != reduces.back()) combining.stores = {{scratch, total, reduce}};
    split.kernels.push_back(
        combine_chunks(std::move(combining), reduce, chunk, load_of(scratch, type, partial)));
    kernel.body[reduce] = load_of(scratch, type, total);
  }
  if (inner) {
    kernel.parallel.insert(kernel.parallel.end(), kernel.reduce.begin(), kernel.reduce.end());
    kernel.reduce.clear();
    split.kernels.push_back(normalized(std::move(kernel)));
  }
  return split;
}

}  // namespace tenon
