#include "passes/match.h"

#include <cstring>

#include "base/format.h"
#include "ir/declined.h"

namespace tenon::passes {

bool is_product(const Node& node) { return node.is<op::Conv, op::ConvTranspose, op::MatMul>(); }

bool holds_products(const Node& node) {
  return is_product(node) || node.is<op::Attention, op::Rnn>();
}

Value viewed(const Graph& graph, Value value) {
  while (is_view(graph.node(value))) value = graph.node(value).inputs.front();
  return value;
}

Value unbroadcast(const Graph& graph, Value value) {
  return graph.node(value).is<op::Broadcast>() ? graph.node(value).inputs.front() : value;
}

std::optional<Values> operands_of(const Graph& graph, Value value, Function function) {
  const auto* map = graph.node(value).as<op::Map>();
  if (map == nullptr || map->function != function) return std::nullopt;
  return graph.node(value).inputs;
}

std::optional<double> literal_of(const Graph& graph, Value value) {
  const std::optional<Scalar> splat = splat_of(graph, value);
  return splat ? std::optional(splat->to_double()) : std::nullopt;
}

bool is_uniform(const Tensor& tensor) {
  if (tensor.size() == 0) return false;
  const auto rest = tensor.elements<std::byte>().subspan(byte_size(tensor.dtype()));
  return std::memcmp(tensor.data(), rest.data(), rest.size()) == 0;
}

std::optional<Scaled> as_scaled(const Graph& graph, Value value) {
  const auto* map = graph.node(value).as<op::Map>();
  if (map == nullptr || (map->function != Function::Mul && map->function != Function::Div)) {
    return std::nullopt;
  }
  const Values& operands = graph.node(value).inputs;
  const std::optional<double> literal = literal_of(graph, operands[1]);
  if (!literal || !is_float(graph.dtype(value))) return std::nullopt;
  return Scaled{operands[0], map->function == Function::Mul ? *literal : 1 / *literal};
}

std::optional<int64_t> channel_axis(const Graph& graph, Value product) {
  const Node& node = graph.node(product);
  const Tensor* weights = is_product(node) ? graph.constant(node.inputs[1]) : nullptr;
  if (weights == nullptr || weights->size() == 0) return std::nullopt;
  if (!node.is<op::MatMul>()) return 1;
  return weights->shape().size() == 2 ? std::optional(node.type.rank() - 1) : std::nullopt;
}

std::optional<Tensor> channel_constant(const Graph& graph, Value value, int64_t axis) {
  const Tensor* constant = graph.constant(unbroadcast(graph, value));
  if (constant == nullptr || constant->size() == 0 || constant->size() != constant->shape()[axis]) {
    return std::nullopt;
  }
  return constant->reshaped({constant->size()});
}

Ints shape_along(int64_t rank, int64_t axis, int64_t size) {
  Ints shape(rank, 1);
  shape[axis] = size;
  return shape;
}

std::nullopt_t decline(Reporter& reporter, std::string_view rewrite, const Graph& graph,
                       Value value, std::string_view reason) {
  const Origins& origins = graph.node(value).origins;
  reporter.detail(text("{} declined at {}: {}", rewrite, describe(origins), reason));
  if (auto* log = dynamic_cast<DeclineLog*>(&reporter)) {
    log->add({std::string(rewrite), origins, std::string(reason)});
  }
  return std::nullopt;
}

}  // namespace tenon::passes
