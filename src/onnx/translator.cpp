#include "onnx/translator.h"

#include <algorithm>

#include "onnx/fixable_inputs.h"
#include "onnx/inputs.h"
#include "onnx/nesting.h"
#include "onnx/out_of_scope.h"

namespace tenon::importer {
namespace {

template <class Kind>
const Kind* as(const Error& error) {
  return dynamic_cast<const Kind*>(&error);
}

Unsupported finding_for(const ModelNode& node, const Scope& scope, const Error& error) {
  if (const auto* failure = as<NodeFailure>(error)) return failure->finding;
  const std::string name = scope.path + node.name;
  if (error.fault() == Fault::Internal) throw error.within(text("node \"{}\" ({})", name, node.op));
  const auto* unknown = as<Unknown>(error);
  return {node.op,
          node.domain,
          {name},
          error.what(),
          unknown != nullptr ? unknown->near_misses : Names(),
          error.remedy()};
}

}  // namespace

Translation Translator::run() && {
  const Body& body = model_->graph;
  InputShapes inputs = input_shapes(body, options_->profiles);
  result_.imported.opt_sizes = std::move(inputs.opt_sizes);
  result_.imported.input_values = inputs.values;
  Scope scope{&model_->opsets};
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    Operand& input = scope.tensors[body.inputs[i].name];
    input = add_input(body.inputs[i], inputs.shapes[i]);
    if (!inputs.values[i].empty())
      input = with_known_values(graph(), input.value, inputs.values[i]);
    annotations_.name_axes(body.inputs[i], inputs.shapes[i]);
  }
  if (body.outputs.empty()) throw Error("the model has no outputs", "mark a tensor as an output");
  const Operands outputs = import_body(body, scope);
  for (size_t i = 0; i < outputs.size(); ++i) add_output(body.outputs[i].name, outputs[i]);
  return std::move(result_);
}

void Translator::refuse_port(const char* role, const std::string& name, const std::string& what) {
  add_finding(result_.findings,
              {role, "", {name}, text("it is {}", what), {}, std::string(remedy_for_port(what))});
}

Operand Translator::add_input(const Declared& input, const Dims& shape) {
  if (input.dtype) return graph().add_input(input.name, {*input.dtype, shape});
  refuse_port("graph input", input.name, input.other_type);
  return guess({});
}

void Translator::add_output(const std::string& name, const Operand& output) {
  if (output.is_guess) return;
  const bool is_optional = output.kind == Operand::Kind::Absent || output.presence;
  if (output.kind == Operand::Kind::Tensor && !is_optional) {
    return graph().add_output(name, output.value);
  }
  refuse_port("graph output", name,
              output.unreadable != nullptr ? output.unreadable->what
              : is_optional                ? "an optional that may be empty"
                                           : "a sequence");
}

Operand Translator::guess(const Operands& inputs) {
  const auto first = std::ranges::find(inputs, Operand::Kind::Tensor, &Operand::kind);
  Operand stand_in = first != inputs.end() ? *first : graph().add(op::Input{}, {});
  stand_in.is_guess = true;
  return stand_in;
}

void Translator::bind(Scope& scope, const std::string& name, const Operand& operand) {
  scope.tensors[name] = operand;
  const bool is_models = scope.origin.empty() && operand.kind == Operand::Kind::Tensor;
  if (is_models && graph().node(operand.value).name.empty()) graph().set_name(operand.value, name);
}

Operand Translator::look_up(const Scope& scope, const std::string& name,
                            const std::string& reader) {
  if (const Operand* found = scope.find(name)) return *found;
  throw Error(text("{} tensor \"{}\", which no input, initializer or node provides", reader, name),
              "the model is malformed: if it was edited, a node was removed or renamed");
}

Operands Translator::import_body(const Body& body, Scope& scope) {
  scope.body = &body;
  for (const auto& [name, value] : body.initializers) {
    const auto* tensor = std::get_if<Tensor>(&value);
    Operand operand = tensor != nullptr ? graph().add(op::Constant{*tensor}, {}) : Operand();
    operand.unreadable = std::get_if<Unreadable>(&value);
    bind(scope, name, operand);
  }
  for (const ModelNode& node : body.nodes)
    import_node(with_arguments(node, scope.arguments), scope);
  Operands outputs;
  for (const Declared& output : body.outputs) {
    outputs.push_back(look_up(scope, output.name, "an output is"));
  }
  return outputs;
}

void Translator::import_node(const ModelNode& node, Scope& scope) {
  const std::string reader = text("node \"{}{}\" ({}) reads", scope.path, node.name, node.op);
  Operands inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? Operand() : look_up(scope, name, reader));
  }
  const bool guessing = std::ranges::any_of(inputs, &Operand::is_guess);
  const size_t first_node = graph().size();
  Operands outputs;
  try {
    outputs = dispatch(node, inputs, scope);
  } catch (const Error& error) {
    if (scope.is_standard) throw error.within(text("its definition's {}", node.op));
    // A stand-in may well have the wrong type or shape, which is no fault of this node.
    const bool is_refusal = as<Refusal>(error) != nullptr;
    if (is_refusal || (!guessing && as<Abandoned>(error) == nullptr)) {
      Unsupported finding = finding_for(node, scope, error);
      // A remedy marks a limit of Tenon's. Without one, it is the model that fails here.
      if (scope.is_attempt && !is_refusal && finding.remedy.empty()) throw NodeFailure(finding);
      if (!is_refusal) offer_constants(finding, inputs, first_node);
      add_finding(result_.findings, std::move(finding));
    }
    survey_subgraphs(node, scope);
    outputs.assign(node.outputs.size(), guess(inputs));
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i].empty()) continue;
    outputs[i].is_guess |= guessing;
    bind(scope, node.outputs[i], outputs[i]);
  }
}

void Translator::offer_constants(Unsupported& finding, const Operands& inputs, size_t first_node) {
  if (finding.remedy.find("--constant") != std::string::npos) return;
  Values tensors;
  for (const Operand& input : inputs) {
    if (input.kind == Operand::Kind::Tensor) tensors.push_back(input.value);
  }
  const Names names = inputs_read_as_sizes(graph(), tensors, first_node);
  if (names.empty()) return;
  merge_origins(result_.wanted_constant, names);
  finding.remedy += (finding.remedy.empty() ? "" : "\nor ") + advice_to_fix(names);
}

void Translator::survey_subgraphs(const ModelNode& node, const Scope& scope) {
  for (const Body* body : subgraphs(node)) {
    // The nodes around it fail in turn, and would double the work at each level.
    if (!surveyed_.emplace(body, scope.path).second) continue;
    Scope inner = scope.inner();
    inner.is_attempt = false;
    for (const Declared& input : body->inputs) inner.tensors[input.name] = guess({});
    for (const std::string& name : body->captures) {
      if (const Operand* captured = scope.find(name)) inner.tensors[name] = guess({*captured});
    }
    import_body(*body, inner);
  }
}

}  // namespace tenon::importer
