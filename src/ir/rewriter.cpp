#include "ir/rewriter.h"

#include <ranges>

namespace tenon {
namespace {

Value copy_node(const Node& node, const Values& mapped, Graph& target) {
  if (node.is<op::Input>()) return target.add_input(node.name, node.type);
  Values inputs;
  for (const Value input : node.inputs) inputs.push_back(mapped[input.id]);
  const Value copy = target.add(node.operation, std::move(inputs), node.origins);
  target.set_name(copy, node.name);
  return copy;
}

Graph with_checks_of(const Graph& source) {
  Graph target;
  for (const Check& check : source.checks()) target.require(check);
  return target;
}

void copy_outputs(const Graph& source, const Values& mapped, Graph& target) {
  for (const Port& output : source.outputs())
    target.add_output(output.name, mapped[output.value.id]);
}

}  // namespace

Values Rewriter::mapped(const Values& values) const {
  Values result;
  for (const Value value : values) result.push_back(mapped(value));
  return result;
}

Graph Rewriter::run(const Graph& source, const Rule& rule, bool* changed) {
  Graph target = with_checks_of(source);
  Rewriter rewriter(source, target);
  bool replaced_any = false;
  for (const Value value : source.values()) {
    const Node& node = source.node(value);
    rewriter.origins = node.origins;
    const std::optional<Value> replaced =
        node.is<op::Input>() ? std::nullopt : rule(rewriter, value);
    if (replaced && target.node(*replaced).name.empty()) target.set_name(*replaced, node.name);
    rewriter.mapped_.push_back(replaced ? *replaced : copy_node(node, rewriter.mapped_, target));
    replaced_any |= replaced.has_value();
  }
  copy_outputs(source, rewriter.mapped_, target);
  if (changed != nullptr) *changed |= replaced_any;
  return without_dead_code(target);
}

Graph without_dead_code(const Graph& graph) {
  const Values values = graph.values();
  std::vector<bool> live(graph.size());
  for (const Port& port : graph.inputs()) live[port.value.id] = true;
  for (const Port& port : graph.outputs()) live[port.value.id] = true;
  for (const Value value : values | std::views::reverse) {
    if (!live[value.id]) continue;
    for (const Value input : graph.node(value).inputs) live[input.id] = true;
  }
  Graph target = with_checks_of(graph);
  Values mapped(graph.size());
  for (const Value value : values) {
    if (live[value.id]) mapped[value.id] = copy_node(graph.node(value), mapped, target);
  }
  copy_outputs(graph, mapped, target);
  return target;
}

}  // namespace tenon
