#include "builder/precision_survey.h"

#include <algorithm>

#include "engine/profiles.h"
#include "ir/scopes.h"
#include "passes/match.h"

namespace tenon {
namespace {

bool is_anchor(const Node& node) { return passes::is_product(node) || node.is<op::Attention>(); }

Precision precision_of(const Graph& graph, const Node& node) {
  const DType type = is_anchor(node) ? graph.dtype(node.inputs[0]) : node.type.dtype;
  if (is_byte(type)) return Precision::Int8;
  if (is_half(type)) return type == DType::F16 ? Precision::Fp16 : Precision::Bf16;
  return Precision::Fp32;
}

/// Takes from `open` the nodes that have a part among the anchors, or else among the others.
void settle(const Graph& graph, bool anchors, Reasons& open,
            std::vector<PrecisionException>& found) {
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    for (const Graph* inner : subgraphs_of(node.operation)) settle(*inner, anchors, open, found);
    if (is_anchor(node) != anchors || is_view(node) || node.is<op::Cast, op::Constant>()) continue;
    for (const std::string& origin : node.origins) {
      if (const auto entry = open.extract(origin)) {
        found.push_back({origin, precision_of(graph, node), entry.mapped()});
      }
    }
  }
}

double multiply_adds(const Graph& graph, const Node& node, const Bindings& sizes) {
  const auto count = [&](Value value, size_t from, size_t left_out) {
    const Dims& shape = graph.shape(value);
    double total = 1;
    for (size_t axis = from; axis + left_out < shape.size(); ++axis) {
      total *= static_cast<double>(sizes.apply(shape[axis]).constant().value_or(0));
    }
    return total;
  };
  const auto last = [&](Value value) { return count(value, graph.shape(value).size() - 1, 0); };
  const Value x = node.inputs[0];
  const Value other = node.inputs[1];
  if (node.is<op::MatMul>()) return count(x, 0, 0) * last(other);
  if (node.is<op::ConvTranspose>()) return count(x, 0, 0) * count(other, 1, 0);
  if (node.is<op::Attention>()) {
    const double keys = count(other, graph.shape(other).size() - 2, 1);
    return count(x, 0, 1) * keys * (last(x) + last(node.inputs[2]));
  }
  const auto results = sizes.apply(node.type.elements()).constant().value_or(0);
  return static_cast<double>(results) * count(other, 1, 0);
}

}  // namespace

std::vector<PrecisionException> find_exceptions(const Graph& graph, Precision precision,
                                                const Reasons& reasons) {
  Reasons open = reasons;
  std::vector<PrecisionException> found;
  for (const bool anchors : {true, false}) settle(graph, anchors, open, found);
  std::erase_if(found, [&](const PrecisionException& it) { return it.precision == precision; });
  return found;
}

double int8_share(const PortableEngine& engine) {
  const Profiles profiles(engine);
  const Bindings sizes = profiles.bind(profiles.corner(0));
  double all = 0;
  double on_bytes = 0;
  for (const Value value : engine.graph.values()) {
    const Node& node = engine.graph.node(value);
    if (!is_anchor(node)) continue;
    const double count = multiply_adds(engine.graph, node, sizes);
    all += count;
    if (precision_of(engine.graph, node) == Precision::Int8) on_bytes += count;
  }
  return all == 0 ? 0 : on_bytes / all;
}

}  // namespace tenon
