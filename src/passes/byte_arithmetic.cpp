#include "passes/byte_arithmetic.h"

#include <algorithm>
#include <ranges>

#include "passes/match.h"

namespace tenon::passes {
namespace {

using enum Function;

/// For each value, the latest product whose epilogue it can be part of.
std::vector<std::optional<Value>> hosts_of(const Graph& graph) {
  std::vector<std::optional<Value>> hosts(graph.size());
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    if (is_product(node)) hosts[value.id] = value;
    if (!node.is<op::Map, op::Cast>()) continue;
    for (const Value input : node.inputs) {
      if (!is_byte(graph.dtype(input)))
        hosts[value.id] = std::max(hosts[value.id], hosts[input.id]);
    }
  }
  return hosts;
}

/// The only reader of `x`, if it applies `function` to it and to something that is repeated.
std::optional<Value> next_step(const Graph& graph, const Uses& uses, Value x, Function function) {
  const std::optional<Value> user = uses.only_user(x);
  const auto operands = user ? operands_of(graph, *user, function) : std::nullopt;
  if (!operands) return std::nullopt;
  const Node& other = graph.node(operands->front() == x ? operands->back() : operands->front());
  return other.is<op::Broadcast, op::Constant>() ? user : std::nullopt;
}

}  // namespace

std::vector<ByteRole> byte_roles(const Graph& graph) {
  const Uses uses(graph);
  const Values values = graph.values();
  const std::vector<std::optional<Value>> hosts = hosts_of(graph);
  std::vector roles(graph.size(), ByteRole::None);
  for (const Value value : values | std::views::reverse) {
    if (!graph.node(value).is<op::Map>() || uses.is_output(value)) continue;
    // Of two products that meet, the earlier is stored.
    const auto goes_on = [&](Value user) {
      if (graph.node(user).is<op::Cast>()) return is_byte(graph.dtype(user));
      return roles[user.id] == ByteRole::Exact && hosts[user.id] == hosts[value.id];
    };
    if (std::ranges::all_of(uses.users(value), goes_on)) roles[value.id] = ByteRole::Exact;
  }

  for (const Value value : values) {
    const Node& node = graph.node(value);
    const std::optional<Value> host = hosts[value.id];
    if (!node.is<op::Cast>() || graph.dtype(node.inputs[0]) != DType::I32 || !host ||
        !is_byte(graph.dtype(graph.node(*host).inputs[1]))) {
      continue;
    }
    const std::optional<Value> scaled = next_step(graph, uses, value, Mul);
    if (!scaled) continue;
    const Value last = next_step(graph, uses, *scaled, Add).value_or(*scaled);
    const bool goes_on = roles[last.id] == ByteRole::Exact || uses.is_output(last);
    roles[value.id] = roles[scaled->id] = ByteRole::Exact;
    roles[last.id] = goes_on ? ByteRole::Exact : ByteRole::Dequantized;
  }
  return roles;
}

}  // namespace tenon::passes
