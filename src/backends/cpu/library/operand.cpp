#include "backends/cpu/library/operand.h"

#include "backends/cpu/kernel/kernel_task.h"
#include "fusion/epilogue.h"

namespace tenon::cpu {

Operand Operand::of(const View& view, const Bindings& sizes) {
  return {view.buffer, view.dtype, sizes.evaluate(view.offset), sizes.evaluate(view.shape),
          sizes.evaluate(view.strides)};
}

Operand Operand::reserved(const Ints& shape, const AxisOrder& order, Preparation& preparation,
                          DType dtype) {
  const size_t offset = preparation.reserve(element_count(shape) * byte_size(dtype));
  return {preparation.workspace, dtype, static_cast<int64_t>(offset / byte_size(dtype)), shape,
          *static_sizes(dense_strides(to_dims(shape), order))};
}

View Operand::view() const { return {buffer, dtype, offset, to_dims(shape), to_dims(strides)}; }

bool Operand::is_permuted_dense() const {
  AxisOrder order = row_major_order(shape.size());
  std::ranges::sort(order, std::greater{}, [&](int64_t axis) { return strides[axis]; });
  return is_dense(view(), order);
}

Operand Operand::without_repeats(size_t axes) const {
  Operand result = *this;
  for (size_t axis = 0; axis < axes; ++axis) {
    if (strides[axis] == 0) result.shape[axis] = 1;
  }
  return result;
}

View sums_of(const Kernel& epilogue, const AxisOrder& order, BufferId workspace) {
  const std::optional<View> stored = stored_view(epilogue);
  if (stored && stored->dtype == DType::F32 && is_dense(*stored, order)) return *stored;
  const Dims shape = result_shape(epilogue);
  return {workspace, DType::F32, 0, shape, dense_strides(shape, order)};
}

Operand staged(const Operand& operand, const AxisOrder& order, Preparation& preparation,
               Step& step) {
  Operand copy = Operand::reserved(operand.shape, order, preparation, compute_type(operand.dtype));
  step.push_back(prepare_kernel(copy_kernel(operand.view(), copy.view()), preparation));
  return copy;
}

}  // namespace tenon::cpu
