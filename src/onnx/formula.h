// Expands a node through a formula plugin: the host's side of TenonBuilder.
#pragma once

#include "onnx/call.h"
#include "plugin/registry.h"

namespace tenon::importer {

/// Imports one standard node that a formula asked for, read in the given opset.
using StandardImporter = std::function<Operands(const ModelNode&, const Operands&, int64_t opset)>;

/// The version that `node` means, out of `versions`, which is not empty.
const PluginOperator& choose_version(const std::vector<const PluginOperator*>& versions,
                                     const ModelNode& node, int64_t opset);

Operands expand_formula(const PluginOperator& plugin, const ModelNode& node,
                        const Operands& operands, Graph& graph, const StandardImporter& standard);

}  // namespace tenon::importer
