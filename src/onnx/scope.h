// What a node can see of the model around it.
#pragma once

#include <unordered_map>

#include "onnx/call.h"
#include "onnx/model.h"

namespace tenon::importer {

/// The tensors of one graph or function, and how its nodes are to be read.
struct Scope {
  const Opsets* opsets = nullptr;
  /// The graph around a subgraph. A function sees nothing but its arguments.
  const Scope* outer = nullptr;
  /// Within a function: the call's attributes, and the model's node that it all stands for.
  const Attributes* arguments = nullptr;
  std::string origin;
  /// What findings put before the names of its nodes.
  std::string path;
  /// The standard's definitions are no part of the model, so their failures are the caller's.
  bool is_standard = false;
  /// The functions whose calls it lies within, with null for a formula.
  std::vector<const Definition*> calls;
  /// It may never run, so a node that cannot is for its If or Loop to judge.
  bool is_attempt = false;
  std::unordered_map<std::string, Operand> tensors;
  const Body* body = nullptr;

  Scope inner() const {
    return {opsets, this, arguments, origin, path, is_standard, calls, is_attempt};
  }

  std::string origin_of(const ModelNode& node) const { return origin.empty() ? node.name : origin; }

  const Operand* find(const std::string& name) const {
    const auto found = tensors.find(name);
    if (found != tensors.end()) return &found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }

  /// Scripts that add a custom node often leave its domain's import out.
  int64_t opset(const std::string& domain) const {
    const auto found = opsets->find(domain);
    if (found == opsets->end() && domain.empty()) {
      throw Refusal("the model imports no opset of the default domain",
                    "add one to its opset_import: an operator's meaning depends on it");
    }
    return found != opsets->end() ? found->second : 1;
  }
};

}  // namespace tenon::importer
