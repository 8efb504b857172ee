#include "verify/model_cases.h"

#include "base/error.h"
#include "ir/scopes.h"
#include "plugin/examples.h"
#include "plugin/shape_rule.h"

namespace tenon {
namespace {

/// What a dynamic axis gets, if its range allows.
constexpr int64_t kSomeSize = 3;

/// An operator, and the inputs that some of its nodes have as shape inputs.
using Use = std::pair<const PluginOperator*, uint64_t>;

struct Collector {
  void collect(const Graph& graph) {
    for (const Expr symbol : graph.symbols()) {
      sizes.set(symbol, std::clamp(kSomeSize, symbol.range().min, symbol.range().max));
    }
    for (const Value value : graph.values()) {
      const Node& node = graph.node(value);
      for (const Graph* inner : subgraphs_of(node.operation)) collect(*inner);
      if (const auto* custom = node.as<op::Custom>()) add(graph, *custom, node.inputs);
    }
  }

  Ints evaluated(const Dims& dims) const {
    Ints values;
    for (const Expr size : dims) values.push_back(sizes.apply(size).constant().value_or(kSomeSize));
    return values;
  }

  void add(const Graph& graph, const op::Custom& node, const Values& operands) {
    const PluginOperator* plugin = plugins.with_kernels(node.domain, node.name, node.version);
    if (plugin == nullptr || plugin->is_stock) return;
    const uint64_t shape_inputs =
        plugin->kernels->shape_inputs_of(node.settings, node.slots.size());
    OperatorExample example{{}, node.settings};
    for (const std::optional<CustomInput>& input : inputs_of(node)) {
      std::optional<OperatorExample::Input>& made = example.inputs.emplace_back();
      if (input && input->operand) {
        const Value operand = operands[*input->operand];
        made = {graph.dtype(operand), evaluated(graph.shape(operand))};
        if (const Tensor* constant = graph.constant(operand)) made->data = *constant;
      } else if (input) {
        const Ints shape{std::ssize(input->contents)};
        made = {DType::I64, shape,
                Tensor::from_integers(DType::I64, shape, evaluated(input->contents))};
      }
    }
    examples[{plugin, shape_inputs}].push_back(std::move(example));
  }

  const PluginRegistry& plugins;
  Bindings sizes;
  std::map<Use, std::vector<OperatorExample>> examples;
};

}  // namespace

std::vector<PluginOperator> operators_as_used(const OnnxModel& model,
                                              const PluginRegistry& plugins) {
  Collector collector{plugins};
  collector.collect(model.import({.plugins = &plugins}).graph);
  std::vector<PluginOperator> used;
  for (const auto& [use, examples] : collector.examples) {
    PluginOperator& plugin = used.emplace_back(*use.first);
    const auto kernels = std::make_shared<KernelOperator>(*plugin.kernels);
    kernels->entry.shape_inputs = use.second;
    plugin.kernels = kernels;
    plugin.examples = std::make_shared<std::vector<OperatorExample>>(examples);
  }
  if (!used.empty()) return used;
  throw Error("the model calls no kernel of the library",
              "name a model that has its operators, or leave out --model");
}

}  // namespace tenon
