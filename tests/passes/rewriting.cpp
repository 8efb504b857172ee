#include "passes/rewriting.h"

#include <algorithm>

#include "reference/evaluator.h"

namespace tenon::test {
namespace {

class Recorder : public Reporter {
 public:
  explicit Recorder(Outcome& outcome) : outcome_(outcome) {}
  void warning(std::string_view message) override { outcome_.warnings += text("{}\n", message); }
  void detail(std::string_view message) override { outcome_.details += text("{}\n", message); }

 private:
  Outcome& outcome_;
};

/// A node's call as the printer spells it, with its operands called %0, %1 and so on.
std::string call_of(const Graph& graph, const Node& node) {
  Graph alone;
  Values inputs;
  for (const Value input : node.inputs) {
    TensorType type = graph.type(input);
    for (Expr& size : type.shape) size = size.is_constant() ? size : Expr::symbol(to_string(size));
    inputs.push_back(alone.add_input("", type));
  }
  const std::string label = text("%{} = ", alone.add(node.operation, inputs).id);
  const std::string printed = print_graph(alone);
  const size_t start = printed.rfind(label) + label.size();
  return printed.substr(start, printed.rfind(" : ") - start);
}

std::string form_of(const Graph& graph, Value value) {
  const Node& node = graph.node(value);
  if (node.is<op::Input>()) return node.name;
  if (const std::optional<Scalar> splat = splat_of(graph, value)) {
    return text("{:.4g}", splat->to_double());
  }
  if (node.is<op::Constant>()) return to_string(node.type);
  if (node.is<op::Broadcast>()) return "*" + form_of(graph, node.inputs[0]);
  std::string call = call_of(graph, node);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::string label = text("%{}", i);
    call.replace(call.find(label), label.size(), form_of(graph, node.inputs[i]));
  }
  return call;
}

std::vector<std::string> ports_of(const Graph& graph) {
  std::vector<std::string> ports;
  for (const auto* side : {&graph.inputs(), &graph.outputs()}) {
    for (const Port& port : *side)
      ports.push_back(text("{} {}", port.name, graph.type(port.value)));
  }
  return ports;
}

Outcome checked(const Pass& pass, std::string_view source, Tolerance tolerance) {
  const Graph before = graph_of(source);
  Outcome outcome;
  Recorder recorder(outcome);
  const Graph& after = outcome.graph = pass(before, recorder);
  verify(after);
  EXPECT_EQ(ports_of(after), ports_of(before));
  const std::vector<Tensor> inputs = random_inputs(before);
  EXPECT_TRUE(
      are_close(reference::evaluate(after, inputs), reference::evaluate(before, inputs), tolerance))
      << source;
  std::vector<std::string> forms;
  for (const Port& output : after.outputs()) forms.push_back(form_of(after, output.value));
  outcome.form = join(forms, "; ");
  return outcome;
}

}  // namespace

int Outcome::count(std::string_view name) const {
  return static_cast<int>(std::ranges::count(
      graph.values(), name, [&](Value value) { return name_of(graph.node(value).operation); }));
}

Origins Outcome::origins_of(std::string_view name) const {
  for (const Value value : graph.values()) {
    if (name_of(graph.node(value).operation) == name) return graph.node(value).origins;
  }
  return {};
}

Outcome rewritten(const Pass& pass, std::string_view source, Tolerance tolerance) {
  const auto between = [&](const Graph& graph, Reporter& reporter) {
    return passes::simplify(pass(passes::simplify(graph), reporter));
  };
  return checked(between, source, tolerance);
}

Outcome simplified(std::string_view source) {
  const auto simplify = [](const Graph& graph, Reporter&) { return passes::simplify(graph); };
  return checked(simplify, source, {0, 2e-7});
}

Outcome optimized(std::string_view source, const PassOptions& options, Tolerance tolerance) {
  const auto all = [&](const Graph& graph, Reporter& to) { return optimize(graph, options, to); };
  return checked(all, source, tolerance);
}

}  // namespace tenon::test
