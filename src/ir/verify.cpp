#include "ir/verify.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"
#include "ir/infer.h"

namespace tenon {
namespace {

void require_bound(const Dims& sizes, const std::vector<Expr>& bound) {
  std::vector<Expr> used = bound;
  for (const Expr size : sizes) collect_variables(size, used);
  if (used.size() > bound.size()) fail("no input gives symbol \"{}\" its size", used.back());
}

Dims sizes_in(const Operator& operation) {
  Dims sizes;
  const auto add = [&]<class T>(std::string_view /*name*/, const T& field) {
    if constexpr (std::is_same_v<T, Expr>) sizes.push_back(field);
    if constexpr (std::is_same_v<T, Dims>) sizes.insert(sizes.end(), field.begin(), field.end());
  };
  std::visit([&](const auto& known) { known.fields(known, add); }, operation);
  return sizes;
}

void verify_node(const Graph& graph, Value value, const std::vector<Expr>& symbols) {
  const Node& node = graph.node(value);
  std::vector<TensorType> operands;
  for (const Value input : node.inputs) {
    if (input >= value) fail("operand %{} comes after its user", input.id);
    operands.push_back(graph.type(input));
  }
  const TensorType inferred = infer(node.operation, operands).type;
  if (inferred != node.type) fail("the type is {}, but {} is inferred", node.type, inferred);
  if (node.is<op::Input>() && std::ranges::count(graph.inputs(), value, &Port::value) != 1) {
    fail("it is not among the graph's inputs");
  }
  require_bound(sizes_in(node.operation), symbols);
}

void verify_ports(const Graph& graph, const std::vector<Expr>& symbols) {
  std::unordered_set<std::string_view> names;
  for (const Port& input : graph.inputs()) {
    if (!names.insert(input.name).second) fail("two inputs are called \"{}\"", input.name);
    const std::string& own = graph.node(input.value).name;
    if (own != input.name) fail("input \"{}\" was renamed to \"{}\"", input.name, own);
  }
  names.clear();
  for (const Expr& symbol : symbols) {
    if (!names.insert(symbol.name()).second) fail("symbol \"{}\" has two ranges", symbol);
  }
  if (graph.outputs().empty()) fail("the graph has no output");
}

}  // namespace

void verify(const Graph& graph) {
  const std::vector<Expr> symbols = graph.symbols();
  verify_ports(graph, symbols);
  for (const Check& check : graph.checks()) {
    require_bound({check.condition}, symbols);
    require_bound(check.values, symbols);
  }
  for (const Value value : graph.values()) {
    try {
      verify_node(graph, value, symbols);
    } catch (const Error& error) {
      const Node& node = graph.node(value);
      throw error.within(
          text("%{} ({}, of {})", value.id, name_of(node.operation), describe(node.origins)));
    }
  }
}

}  // namespace tenon
