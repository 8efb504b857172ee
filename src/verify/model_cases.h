// Takes the nodes on which a plugin's operators are tried from a model that uses them.
#pragma once

#include "onnx/importer.h"
#include "plugin/registry.h"

namespace tenon {

/// Those operators of `plugins` whose kernels the model calls, with its nodes as their examples.
/// A constant input keeps its data. Throws if there are none.
std::vector<PluginOperator> operators_as_used(const OnnxModel& model,
                                              const PluginRegistry& plugins);

}  // namespace tenon
