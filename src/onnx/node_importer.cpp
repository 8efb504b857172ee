#include "onnx/node_importer.h"

#include "onnx/translator.h"

namespace tenon::importer {

struct NodeImporter::State {
  Model model;
  ImportOptions options;
  Translator translator{model, options, {}};
};

NodeImporter::NodeImporter(Model model, const PluginRegistry* plugins)
    : state_(new State{std::move(model), {.plugins = plugins}}) {}
NodeImporter::~NodeImporter() = default;

Graph& NodeImporter::graph() const { return state_->translator.graph(); }
Folder& NodeImporter::folder() const { return state_->translator.folder_; }

NodeImporter::Outcome NodeImporter::import(const ModelNode& node, const Opsets& opsets,
                                           Tensors tensors) const {
  Translation& result = state_->translator.result_;
  result.findings.clear();
  result.warnings.clear();
  result.free_choices.clear();
  const Scope scope{.opsets = &opsets, .tensors = std::move(tensors), .body = &state_->model.graph};
  Operands inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? Operand() : scope.tensors.at(name));
  }
  Operands outputs = state_->translator.dispatch(node, inputs, scope);
  if (!result.findings.empty()) throw Error(describe(result.findings));
  return {std::move(outputs), !result.warnings.empty()};
}

Operands NodeImporter::import_standard(const ModelNode& node, const Operands& inputs,
                                       int64_t opset) const {
  return state_->translator.import_standard(node, inputs, opset, {&state_->model.opsets});
}

const PluginOperator* NodeImporter::plugin_for(const ModelNode& node, int64_t opset) const {
  return state_->translator.find_plugin(node, opset, {});
}

}  // namespace tenon::importer
