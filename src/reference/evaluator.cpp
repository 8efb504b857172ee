#include "reference/evaluator.h"

#include <numeric>

#include "base/error.h"
#include "ir/decompose.h"
#include "reference/operators.h"

namespace tenon::reference {
namespace {

struct NodeEvaluator {
  const std::vector<Tensor>& operands;
  const Bindings& sizes;
  DType dtype;
  Ints shape;

  const Tensor& x() const { return operands.front(); }
  BoundWindow bound(const Window& window) const {
    return {window.strides, window.dilations, sizes.evaluate(window.pads_before)};
  }

  Tensor operator()(const op::Input& /*input*/) const { TENON_UNREACHABLE(); }
  Tensor operator()(const op::Constant& constant) const { return constant.value; }
  Tensor operator()(const op::Iota& /*iota*/) const {
    Tensor result(dtype, shape);
    const std::span<int64_t> elements = result.mutable_elements<int64_t>();
    std::iota(elements.begin(), elements.end(), int64_t{0});
    return result;
  }
  Tensor operator()(const op::FromDims& dims) const {
    return Tensor::from_integers(dtype, shape, sizes.evaluate(dims.values));
  }
  Tensor operator()(const op::Map& node) const { return map(node.function, operands, dtype); }
  Tensor operator()(const op::Cast& /*cast*/) const { return x().cast(dtype); }
  Tensor operator()(const op::Reshape& /*reshape*/) const { return x().reshaped(shape); }
  Tensor operator()(const op::Transpose& node) const { return x().transposed(node.permutation); }
  Tensor operator()(const op::Broadcast& /*broadcast*/) const { return broadcast(x(), shape); }
  Tensor operator()(const op::Slice& node) const {
    return slice(x(), sizes.evaluate(node.starts), node.steps, shape);
  }
  Tensor operator()(const op::Pad& node) const {
    return pad(operands, sizes.evaluate(node.before), node.mode, shape);
  }
  Tensor operator()(const op::Concat& node) const { return concat(operands, node.axis, shape); }
  Tensor operator()(const op::Gather& node) const { return gather(operands, node.sources); }
  Tensor operator()(const op::Reduce& node) const { return reduce(node.reduction, x(), shape); }
  Tensor operator()(const op::Conv& node) const {
    return conv(x(), operands[1], bound(node.window), node.groups, shape);
  }
  Tensor operator()(const op::ConvTranspose& node) const {
    return conv_transpose(x(), operands[1], bound(node.window), node.groups, shape);
  }
  Tensor operator()(const op::MatMul& /*product*/) const { return matmul(x(), operands[1], shape); }
  Tensor operator()(const op::Pool& node) const {
    return pool(node.reduction, x(), node.taps, bound(node.window), shape);
  }
  Tensor operator()(const op::Softmax& node) const { return composite(node); }
  Tensor operator()(const op::Norm& node) const { return composite(node); }
  Tensor operator()(const op::Attention& node) const { return composite(node); }

  Tensor composite(const Operator& operation) const {
    Graph definition;
    Emitter emit(definition);
    Values inputs;
    for (const Tensor& operand : operands) inputs.push_back(emit.constant(operand));
    const std::optional<Value> result = decompose(emit, operation, inputs);
    TENON_ASSERT(result.has_value());
    definition.add_output("result", *result);
    return evaluate(definition, {}).front();
  }
};

/// Gives the symbols in `type` the sizes of `tensor`, and says whether it then has that type.
bool bind_sizes(const TensorType& type, const Tensor& tensor, Bindings& sizes) {
  if (tensor.dtype() != type.dtype || tensor.shape().size() != type.shape.size()) return false;
  for (size_t axis = 0; axis < type.shape.size(); ++axis) {
    const Expr size = type.shape[axis];
    const int64_t given = tensor.shape()[axis];
    if (given < size.range().min || given > size.range().max) return false;
    if (!size.is_constant() && !sizes.find(size)) sizes.set(size, given);
    if (sizes.evaluate(size) != given) return false;
  }
  return true;
}

}  // namespace

Tensor evaluate_node(const Operator& operation, const std::vector<Tensor>& operands,
                     const TensorType& type, const Bindings& sizes) {
  return std::visit(NodeEvaluator{operands, sizes, type.dtype, sizes.evaluate(type.shape)},
                    operation);
}

std::vector<Tensor> evaluate(const Graph& graph, const std::vector<Tensor>& inputs) {
  if (inputs.size() != graph.inputs().size()) {
    fail("the graph takes {} inputs, and {} were given", graph.inputs().size(), inputs.size());
  }
  Bindings sizes;
  std::vector<Tensor> tensors(graph.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs()[i];
    if (!bind_sizes(graph.type(port.value), inputs[i], sizes)) {
      fail("input \"{}\" is {}{}, which does not fit {}", port.name, short_name(inputs[i].dtype()),
           inputs[i].shape(), graph.type(port.value));
    }
    tensors[port.value.id] = inputs[i];
  }
  graph.run_checks(sizes);

  const Uses uses(graph);
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    if (node.is<op::Input>()) continue;
    std::vector<Tensor> operands;
    for (const Value input : node.inputs) operands.push_back(tensors[input.id]);
    try {
      tensors[value.id] = evaluate_node(node.operation, operands, node.type, sizes);
    } catch (const Error& error) {
      throw error.within(describe(node.origins));
    }
    for (const Value input : node.inputs) {
      if (uses.users(input).back() == value && !uses.is_output(input)) tensors[input.id] = {};
    }
  }

  std::vector<Tensor> outputs;
  for (const Port& port : graph.outputs()) outputs.push_back(tensors[port.value.id]);
  return outputs;
}

}  // namespace tenon::reference
