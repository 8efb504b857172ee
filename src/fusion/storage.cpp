#include "fusion/storage.h"

namespace tenon {

View Storage::allocate(const TensorType& type, const AxisOrder& order, Buffer::Role role) {
  program_.buffers.push_back({role, type.dtype, type.elements(), {}});
  return {static_cast<BufferId>(program_.buffers.size() - 1), type.dtype, 0, type.shape,
          dense_strides(type.shape, order)};
}

const View* Storage::find(Value value) {
  if (graph_.constant(value) != nullptr && !views_.contains(value)) {
    assign(value, repacked(value, row_major_order(graph_.shape(value).size())));
  }
  const auto found = views_.find(value);
  return found == views_.end() ? nullptr : &found->second;
}

View Storage::repacked(Value constant, const AxisOrder& order) {
  View view = allocate(graph_.type(constant), order, Buffer::Role::Constant);
  program_.buffers.back().contents = graph_.constant(constant)->transposed(order);
  return view;
}

std::optional<View> Storage::view_of(Value value, const Dims& shape, std::set<Value>& visited) {
  const std::vector<Axis> axes = make_axes("i", shape);
  Position position = reshaped_position(position_of(axes), shape, graph_.shape(value));
  while (find(value) == nullptr) {
    const Node& node = graph_.node(value);
    if (!is_view(node)) return std::nullopt;
    visited.insert(value);
    position = operand_position(graph_, node, position);
    value = node.inputs.front();
  }
  const View& base = *find(value);
  return strided_view(base.buffer, base.dtype, offset_of(base, position), axes);
}

std::optional<View> Storage::view_if(Value base, const AxisOrder& order, Value value,
                                     const Dims& shape) {
  const TensorType& type = graph_.type(base);
  assign(base, {-1, type.dtype, 0, type.shape, dense_strides(type.shape, order)});
  std::set<Value> visited;
  std::optional<View> view = view_of(value, shape, visited);
  views_.erase(base);
  return view;
}

}  // namespace tenon
