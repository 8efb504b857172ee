#include "backends/cuda/tactics/linear_epilogue.h"

namespace tenon::cuda {
namespace {

bool is_bias(const View& view, int64_t channels) {
  for (int64_t axis = 0; axis < std::ssize(view.shape); ++axis) {
    if (view.shape[axis] != 1 && view.strides[axis] != (axis == channels ? 1 : 0)) return false;
  }
  return true;
}

}  // namespace

LinearEpilogue linear_prefix(const Kernel& epilogue, const AxisOrder& order) {
  const std::vector<int> cuts = cut_points(epilogue);
  LinearEpilogue prefix{.cut = cuts.front()};
  for (const int cut : std::span(cuts).subspan(1)) {
    const Instruction& next = epilogue.body[cut];
    if (next.opcode != Opcode::Map || prefix.relu) break;
    if (next.function == Function::Relu) {
      prefix.relu = true;
    } else {
      if (next.function != Function::Add) break;
      const size_t other = next.operands[0] == prefix.cut ? 1 : 0;
      const std::optional<View> added = loaded_view(epilogue, next.operands[other]);
      if (next.operands[1 - other] != prefix.cut || !added || !is_aligned(*added)) break;
      if (!prefix.bias && is_bias(*added, order.back())) {
        prefix.bias = added;
      } else if (!prefix.residual && is_dense(*added, order)) {
        prefix.residual = added;
      } else {
        break;
      }
    }
    prefix.cut = cut;
  }
  return prefix;
}

bool is_aligned(const View& view) {
  constexpr int64_t kAlignment = 16;
  return view.offset.is_constant() &&
         view.offset.value() * static_cast<int64_t>(byte_size(view.dtype)) % kAlignment == 0;
}

void* address_of(const View& view, const std::vector<void*>& addresses) {
  return static_cast<char*>(addresses[view.buffer]) + view.offset.value() * byte_size(view.dtype);
}

}  // namespace tenon::cuda
