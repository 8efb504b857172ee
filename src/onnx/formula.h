// Expands a node through a formula plugin: the host's side of TenonBuilder.
#pragma once

#include "onnx/call.h"
#include "plugin/registry.h"

namespace tenon::importer {

/// Imports one node that a formula asked for. A standard one is read in the given opset.
using StandardImporter = std::function<Operands(const ModelNode&, const Operands&, int64_t opset)>;

/// Those of the stock operator that serves `domain::op`. A standard operator has none, and does not
/// load the stock.
std::vector<const PluginOperator*> stock_versions(const std::string& domain, const std::string& op);

/// The version that `node` means, out of `versions`, which is not empty.
const PluginOperator& choose_version(const std::vector<const PluginOperator*>& versions,
                                     const ModelNode& node, int64_t opset);

/// The node in the domain that its `plugin_namespace` attribute names, if that is another one and a
/// plugin has the operator there.
std::optional<ModelNode> in_plugin_namespace(const ModelNode& node, const PluginRegistry* plugins);

/// Such as `the formula in "libmy.so"`.
std::string place_of(const PluginOperator& plugin, std::string_view kind);

/// Puts `place` in front of what `work` throws. A Refusal stays one.
template <class Work>
auto in_plugin(const std::string& place, const Work& work) {
  try {
    return work();
  } catch (const Refusal& refusal) {
    throw Refusal(refusal.within(place).what(), refusal.remedy());
  } catch (const Error& error) {
    throw error.within(place);
  }
}

/// The node, without the attributes that only choose a plugin.
ModelNode without_plugin_choice(ModelNode node);
/// The node's attributes, but for those that only choose a plugin.
std::vector<Setting> settings_of(const ModelNode& node);

Operands expand_formula(const PluginOperator& plugin, const ModelNode& node,
                        const Operands& operands, Graph& graph, Folder& folder,
                        const StandardImporter& standard);

}  // namespace tenon::importer
