// Collects the nodes that cannot be imported, and words what to do about them.
#pragma once

#include "base/error.h"
#include "onnx/model.h"

namespace tenon::importer {

/// Nodes of one operator that fail for one reason share a finding.
void add_finding(std::vector<Unsupported>& findings, Unsupported finding);

/// For a node whose operator nothing defines: no table row, function or plugin.
Unsupported unknown_operator(const ModelNode& node, int64_t opset, const PluginRegistry* plugins);

}  // namespace tenon::importer
