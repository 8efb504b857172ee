// Walks a model's graphs and functions, and hands each node to whatever defines its operator.
#pragma once

#include "onnx/annotations.h"
#include "onnx/findings.h"
#include "onnx/folder.h"
#include "onnx/scope.h"
#include "onnx/translation.h"

namespace tenon {
struct PluginOperator;
}  // namespace tenon

namespace tenon::importer {

/// Thrown for an operator that nothing defines.
struct Unknown : Refusal {
  explicit Unknown(Unsupported found)
      : Refusal(found.reason, found.remedy), near_misses(std::move(found.near_misses)) {}
  Names near_misses;
};

/// Thrown for a node whose subgraph has findings, or depends on a node that has.
struct Abandoned : Error {
  Abandoned() : Error("a node of its subgraph cannot be imported") {}
};

class Translator {
 public:
  Translator(const Model& model, const ImportOptions& options, Names reversed_choices)
      : model_(&model),
        options_(&options),
        reversed_choices_(std::move(reversed_choices)),
        folder_(result_.imported.graph),
        annotations_(result_.imported.graph) {}

  Translation run() &&;

 private:
  friend class NodeImporter;
  class NodeScope;

  Graph& graph() { return result_.imported.graph; }

  void refuse_port(const char* role, const std::string& name, const std::string& what);
  Operand add_input(const Declared& input, const Dims& shape);
  void add_output(const std::string& name, const Operand& output);
  /// Most operators give something like their first input.
  Operand guess(const Operands& inputs);
  void bind(Scope& scope, const std::string& name, const Operand& operand);
  static Operand look_up(const Scope& scope, const std::string& name, const std::string& reader);
  Operands import_body(const Body& body, Scope& scope);
  void import_node(const ModelNode& node, Scope& scope);
  /// A node may fail only because a size that it needs to know is read at run time.
  void offer_constants(Unsupported& finding, const Operands& inputs, size_t first_node);
  /// Looks for more findings in the subgraphs of a node that failed.
  void survey_subgraphs(const ModelNode& node, const Scope& scope);

  // In dispatch.cpp.
  Operands dispatch(const ModelNode& node, const Operands& inputs, const Scope& scope);
  Operands import_annotated(const PluginOperator& plugin, const ModelNode& node,
                            const Operands& inputs, const Scope& scope);
  static const PluginOperator* find_stock(const ModelNode& node, int64_t opset);
  /// A plugin's operator within a formula. It is taken in version 1, unless `part` says which.
  Operands import_part(const ModelNode& part, const Operands& inputs, const Scope& outer);
  const PluginOperator* find_plugin(const ModelNode& node, int64_t opset, const Scope& scope);
  Operands import_plugin(const PluginOperator& plugin, const ModelNode& node,
                         const Operands& inputs, const Scope& scope);
  Operands import_standard(const ModelNode& node, const Operands& inputs, int64_t opset,
                           const Scope& scope);
  Definition define(const ModelNode& node, const Operands& inputs, int64_t opset);
  Operands call_function(const Definition& function, const ModelNode& node, const Operands& inputs,
                         const Scope& caller, bool is_standard);

  std::set<std::pair<const Body*, std::string>> surveyed_;
  const Model* model_;
  const ImportOptions* options_;
  Names reversed_choices_;
  Translation result_;
  Folder folder_;
  Annotations annotations_;
  int64_t kernel_nodes_ = 0;
};

}  // namespace tenon::importer
