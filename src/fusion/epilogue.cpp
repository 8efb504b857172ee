#include "fusion/epilogue.h"

#include <algorithm>

#include "fusion/indexing.h"

namespace tenon {

Dims result_shape(const Kernel& epilogue) {
  Dims shape;
  for (const Axis& axis : epilogue.parallel) shape.push_back(axis.extent);
  return shape;
}

std::optional<View> loaded_view(const Kernel& epilogue, int instruction) {
  const Instruction& load = epilogue.body[instruction];
  if (load.opcode != Opcode::Load || !load.guards.empty()) return std::nullopt;
  return strided_view(load.buffer, load.type, load.index, epilogue.parallel);
}

std::optional<View> stored_view(const Kernel& epilogue) {
  const Store& store = epilogue.stores.front();
  return strided_view(store.buffer, epilogue.body[store.value].type, store.offset,
                      epilogue.parallel);
}

View without_broadcasts(View view) {
  for (size_t axis = 0; axis < view.shape.size(); ++axis) {
    if (view.strides[axis] == 0) view.shape[axis] = 1;
  }
  return view;
}

std::vector<int> cut_points(const Kernel& epilogue) {
  const int last = epilogue.stores.front().value;
  std::vector<bool> accumulated(last + 1);
  std::vector<int> cuts;
  for (int i = 0; i <= last; ++i) {
    accumulated[i] = epilogue.body[i].opcode == Opcode::Accumulator;
    for (const int operand : epilogue.body[i].operands) {
      if (!accumulated[operand]) continue;
      accumulated[i] = true;
      // This use reaches around every cut after the operand.
      while (!cuts.empty() && cuts.back() > operand) cuts.pop_back();
    }
    if (accumulated[i]) cuts.push_back(i);
  }
  return cuts;
}

Kernel remainder(const Kernel& epilogue, int cut, const View& partial) {
  Kernel kernel = epilogue;
  const Instruction load{.opcode = Opcode::Load,
                         .type = partial.dtype,
                         .buffer = partial.buffer,
                         .index = offset_of(partial, position_of(kernel.parallel))};
  const DType type = kernel.body[cut].type;
  kernel.body[cut] = load;
  if (partial.dtype != type) kernel.body[cut] = {Opcode::Cast, type, std::vector<int>(1, -1)};
  prepend(kernel, load);
  return normalized(std::move(kernel));
}

}  // namespace tenon
