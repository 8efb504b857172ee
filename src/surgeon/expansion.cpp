#include "surgeon/expansion.h"

#include <algorithm>

#include "onnx/call_count.h"
#include "onnx/formula.h"
#include "onnx/function_operator.h"
#include "onnx/node_importer.h"
#include "surgeon/importing.h"
#include "surgeon/opset_change.h"
#include "surgeon/standard.h"

namespace tenon::surgeon {
namespace {

using importer::Definition;
using importer::kDeepestCall;
using importer::ModelNode;
using importer::Operand;
using importer::Operands;

AttributeValue value_of(const std::string& name, const importer::Attribute& attribute) {
  return std::visit(
      [&]<class Kind>(const Kind& value) -> AttributeValue {
        if constexpr (std::is_constructible_v<AttributeValue, Kind>) return AttributeValue(value);
        throw Error(text("attribute \"{}\" holds a graph, or what Tenon cannot write", name),
                    "keep this operator as a function of the model");
      },
      attribute);
}

/// Has the importer work out each node's types, and writes the node down.
class Recorder {
 public:
  Recorder(const PluginRegistry& plugins, int64_t opset)
      : importer_({.opsets = {{"", opset}}}, &plugins), graph_(importer_.graph()), opset_(opset) {}

  Expansion run(const PluginOperator& plugin, const ModelNode& node,
                const std::vector<Argument>& arguments) {
    Operands inputs;
    for (const Argument& argument : arguments) {
      inputs.push_back(argument.port.name.empty() ? Operand() : input_for(argument));
      result_.inputs.push_back(argument.port.name.empty() ? "" : fresh_name(inputs.back().value));
    }
    const Operands outputs = call_plugin(plugin, node, inputs);
    for (const Operand& output : std::span(outputs).first(node.outputs.size())) {
      Port& port = result_.outputs.emplace_back(name_of(output));
      if (port.name.empty()) continue;
      port.dtype = graph_.dtype(output.value);
      port.shape.emplace(graph_.shape(output.value).size());
    }
    return std::move(result_);
  }

 private:
  Value input_for(const Argument& argument) {
    if (argument.value) return graph_.add(op::Constant{*argument.value}, {});
    TensorType type{argument.port.dtype.value()};
    for (const Axis& axis : argument.port.shape.value()) {
      const std::string symbol = text("size{}_{}", names_.size(), type.shape.size());
      type.shape.push_back(axis.size ? Expr(*axis.size) : Expr::symbol(symbol));
    }
    return graph_.add_input(text("input{}", names_.size()), type);
  }

  std::string fresh_name(Value value) { return names_[value] = text("t{}", count_++); }

  std::string add_constant(const Tensor& tensor) {
    return result_.constants.emplace_back(text("t{}", count_++), tensor).name;
  }

  /// What has no name yet follows from the formula's own constants alone.
  std::string name_of(const Operand& operand) {
    if (operand.kind == Operand::Kind::Absent) return "";
    if (operand.kind != Operand::Kind::Tensor) fail("it uses a sequence");
    if (!names_.contains(operand.value)) {
      names_[operand.value] = add_constant(importer_.folder().constant(operand.value).value());
    }
    return names_.at(operand.value);
  }

  Operands call_plugin(const PluginOperator& plugin, const ModelNode& node,
                       const Operands& inputs) {
    if (plugin.function) {
      return call(plugin.function->definition, importer::without_plugin_choice(node), inputs);
    }
    if (!plugin.formula) {
      throw Error(text("{} has only kernels, which ONNX cannot hold", plugin.name),
                  "give the plugin a formula too, or pick other operators with --op");
    }
    const auto standard = [&](const ModelNode& part, const Operands& operands, int64_t opset) {
      const PluginOperator* inner = part.domain.empty() ? nullptr : importer_.plugin_for(part, 1);
      if (inner == nullptr) return emit(part, operands, opset);
      if (++depth_ > kDeepestCall) fail("its formulas use themselves");
      const Operands made = call_plugin(*inner, part, operands);
      --depth_;
      return made;
    };
    return importer::expand_formula(plugin, node, inputs, graph_, importer_.folder(), standard);
  }

  Operands call(const Definition& function, const ModelNode& node, const Operands& inputs) {
    if (++depth_ > kDeepestCall) fail("its functions call themselves");
    importer::Attributes given = node.attributes;
    given.insert(function.defaults.begin(), function.defaults.end());
    std::map<std::string, Operand> scope;
    for (size_t i = 0; i < std::min(inputs.size(), function.body.inputs.size()); ++i) {
      scope[function.body.inputs[i].name] = inputs[i];
    }
    for (const ModelNode& written : function.body.nodes) {
      const ModelNode part = importer::with_arguments(written, &given);
      Operands operands;
      for (const std::string& name : part.inputs) operands.push_back(scope[name]);
      const auto imported = function.opsets.find(part.domain);
      const int64_t opset = imported != function.opsets.end() ? imported->second
                            : part.domain.empty()             ? opset_
                                                              : 1;
      const PluginOperator* inner = importer_.plugin_for(part, opset);
      const Operands made =
          inner != nullptr ? call_plugin(*inner, part, operands) : emit(part, operands, opset);
      for (size_t i = 0; i < std::min(made.size(), part.outputs.size()); ++i) {
        if (!part.outputs[i].empty()) scope[part.outputs[i]] = made[i];
      }
    }
    Operands outputs;
    for (const importer::Declared& output : function.body.outputs)
      outputs.push_back(scope[output.name]);
    outputs.resize(node.outputs.size());
    --depth_;
    return outputs;
  }

  Operands emit(const ModelNode& part, const Operands& inputs, int64_t opset) {
    Node node{.domain = part.domain, .op = part.op};
    for (const auto& [name, value] : part.attributes) node.set(name, value_of(name, value));
    Operands outputs = importer_.import_standard(part, inputs, opset);
    const auto is_own_constant = [&](const Operand& it) {
      if (it.kind != Operand::Kind::Tensor) return it.kind == Operand::Kind::Absent;
      return !names_.contains(it.value) && importer_.folder().constant(it.value).has_value();
    };
    const size_t read = part.op == "CastLike" ? 1 : inputs.size();
    if (std::ranges::all_of(std::span(inputs).first(read), is_own_constant) &&
        std::ranges::all_of(outputs, is_own_constant)) {
      return outputs;
    }
    const Signature* own = signature_of(part.domain, part.op, opset);
    if (own != nullptr && own->has_definition && signature_of("", part.op, opset_) == nullptr) {
      std::vector<std::optional<TensorType>> types;
      for (const Operand& input : inputs) {
        const bool is_given = input.kind == Operand::Kind::Tensor;
        types.push_back(is_given ? std::optional(graph_.type(input.value)) : std::nullopt);
      }
      return call(importer::standard_definition(part, opset, types), part, inputs);
    }
    record(std::move(node), inputs, outputs, part.outputs, opset);
    return outputs;
  }

  void record(Node node, const Operands& inputs, Operands& outputs, const Names& wanted,
              int64_t opset) {
    if (!node.is_standard())
      fail("it uses {}, which is not in the default domain", operator_of(node));
    for (const Operand& input : inputs) node.inputs.push_back(name_of(input));
    while (!node.inputs.empty() && node.inputs.back().empty()) node.inputs.pop_back();
    for (size_t i = 0; i < wanted.size(); ++i) {
      if (wanted[i].empty()) {
        node.outputs.emplace_back();
        continue;
      }
      if (outputs.at(i).kind != Operand::Kind::Tensor) fail("it uses a sequence");
      // The importer gives an operand back for a node that does nothing at these shapes.
      Value& value = outputs[i].value;
      if (names_.contains(value)) value = graph_.add(op::Reshape{graph_.shape(value)}, {value});
      node.outputs.push_back(fresh_name(value));
    }
    const auto constant = [&](const std::string& name) {
      const auto found = std::ranges::find(result_.constants, name, &Initializer::name);
      return found != result_.constants.end() ? std::optional(found->weights.value())
                                              : std::nullopt;
    };
    const TensorType first = inputs.empty() ? TensorType{} : graph_.type(inputs.front().value);
    change_opset(
        node, opset, opset_,
        {first.rank(), constant, [&](const Tensor& it) { return add_constant(it); }, first.dtype});
    result_.nodes.push_back(std::move(node));
  }

  importer::NodeImporter importer_;
  Graph& graph_;
  int64_t opset_;
  std::map<Value, std::string> names_;
  size_t count_ = 0;
  size_t depth_ = 0;
  Expansion result_;
};

}  // namespace

bool Expansion::operator==(const Expansion& other) const {
  const auto same_entry = [](const Attribute& a, const Attribute& b) {
    return a.name == b.name && same_value(a.value, b.value);
  };
  const auto same_node = [&](const Node& a, const Node& b) {
    return a.op == b.op && a.inputs == b.inputs &&
           std::ranges::equal(a.attributes, b.attributes, same_entry);
  };
  const auto same_constant = [](const Initializer& a, const Initializer& b) {
    return same_value(a.weights, b.weights);
  };
  return std::ranges::equal(nodes, other.nodes, same_node) &&
         std::ranges::equal(constants, other.constants, same_constant);
}

const PluginOperator* plugin_for(const Node& node, const Model& model, const Opsets& opsets,
                                 const PluginRegistry& plugins) {
  if (plugins.versions(node.is_standard() ? "" : node.domain, node.op).empty()) return nullptr;
  return importer::NodeImporter({}, &plugins)
      .plugin_for(for_import(node, model), opset_of(opsets, node.domain).value_or(1));
}

Expansion expand(const PluginOperator& plugin, const Node& node, const Model& model,
                 const std::vector<Argument>& arguments, int64_t opset,
                 const PluginRegistry& plugins) {
  return Recorder(plugins, opset).run(plugin, for_import(node, model), arguments);
}

}  // namespace tenon::surgeon
