#include "onnx/findings.h"

#include <algorithm>

#include "onnx/operators/table.h"
#include "onnx/out_of_scope.h"
#include "plugin/registry.h"

namespace tenon {
namespace importer {
namespace {

constexpr std::string_view kFormulaAdvice =
    R"(load a plugin that defines it, with --plugin LIB. A formula is often all it takes:

  #include <tenon/plugin.hpp>

  TENON_FORMULA("{}", "{}", []({}) {{
    return {};  // The operator's definition goes here.
  }});

  c++ -std=c++17 -shared -fPIC -I<tenon>/include my_plugin.cpp -o libmy_plugin.so)";

std::string formula_advice(const ModelNode& node) {
  Names parameters;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    parameters.push_back(i == 0 ? "tenon::Value x" : text("tenon::Value x{}", i + 1));
  }
  if (!node.attributes.empty()) parameters.emplace_back("tenon::Node node");
  const Names results(node.outputs.size(), "x");
  return text(kFormulaAdvice, node.domain, node.op, join(parameters),
              results.size() > 1 ? text("std::vector{{{}}}", join(results)) : "x");
}

std::vector<const PluginOperator*> similar_plugins(const ModelNode& node,
                                                   const PluginRegistry* plugins) {
  std::vector<const PluginOperator*> similar;
  if (plugins == nullptr) return similar;
  for (const PluginOperator& plugin : plugins->operators()) {
    if (!near_misses(node.op, {plugin.name}).empty()) similar.push_back(&plugin);
  }
  return similar;
}

/// Standard and stock operators, ranked together.
Names similar_built_ins(const ModelNode& node) {
  std::map<std::string, Names> spellings;
  for (const Row& row : operator_table()) spellings[std::string(row.op)].emplace_back(row.op);
  for (const PluginOperator& stock : PluginRegistry::stock().operators()) {
    const bool has_domain = stock.domain != PluginOperator::kAnyDomain;
    spellings[stock.name].push_back(qualified(has_domain ? stock.domain : "", stock.name));
  }
  Names known;
  for (const auto& [name, qualified_names] : spellings) known.push_back(name);
  Names similar;
  for (const auto& name : near_misses(node.op, known)) merge_origins(similar, spellings[name]);
  return similar;
}

std::string indented(std::string lines) {
  for (size_t at = 0; (at = lines.find('\n', at)) != std::string::npos; ++at) {
    if (!lines.substr(at).starts_with("\n\n")) lines.insert(at + 1, "  ");
  }
  return lines;
}

std::string listed(const Names& nodes) {
  constexpr size_t kMostShown = 8;
  const size_t shown = std::min(nodes.size(), kMostShown);
  return text("\"{}\"{}", join(std::span(nodes).first(shown), "\", \""),
              shown < nodes.size() ? text(" and {} more", nodes.size() - shown) : "");
}

}  // namespace

void add_finding(std::vector<Unsupported>& findings, Unsupported finding) {
  auto place = findings.end();
  for (auto other = findings.begin(); other != findings.end(); ++other) {
    if (other->op != finding.op || other->domain != finding.domain) continue;
    if (other->reason == finding.reason) return merge_origins(other->nodes, finding.nodes);
    place = other + 1;
  }
  findings.insert(place, std::move(finding));
}

Unsupported unknown_operator(const ModelNode& node, int64_t opset, const PluginRegistry* plugins) {
  Unsupported finding{.op = node.op, .domain = node.domain};
  if (const Exclusion* exclusion = find_exclusion(node.domain, node.op)) {
    finding.reason = exclusion->reason;
    finding.remedy = exclusion->remedy;
    return finding;
  }
  if (const std::optional<int64_t> first = first_opset(node.domain, node.op)) {
    const bool is_early = opset < *first;
    finding.reason = is_early
                         ? text("it came with opset {}, and the model has opset {}", *first, opset)
                         : "a standard operator that Tenon does not implement yet";
    finding.remedy = is_early ? text("export the model with opset {} or later", *first)
                              : "export the model without it (docs/operators.md lists what is "
                                "supported), or define it in a plugin and pass --plugin LIB";
    return finding;
  }
  finding.reason = "not a standard operator, and no loaded plugin defines it";
  for (const PluginOperator* plugin : similar_plugins(node, plugins)) {
    const std::string name = qualified(plugin->domain, plugin->name);
    if (std::ranges::count(finding.near_misses, name) != 0) continue;
    finding.near_misses.push_back(name);
    finding.remedy += text("\"{}\" is loaded, but defines {}: the {} must match the node's\n",
                           plugin->library, name, plugin->name == node.op ? "domain" : "name");
  }
  merge_origins(finding.near_misses, similar_built_ins(node));
  finding.remedy += formula_advice(node);
  return finding;
}

}  // namespace importer

std::string describe(const std::vector<Unsupported>& findings) {
  std::vector<std::string> blocks;
  bool showed_formula = false;
  for (const Unsupported& finding : findings) {
    const size_t count = finding.nodes.size();
    const bool is_port = finding.op.starts_with("graph ");
    const std::string kind = count == 1 ? "node " : text("{} nodes: ", count);
    std::string block = text("{} ({}{})\n{}", importer::qualified(finding.domain, finding.op),
                             is_port ? "" : kind, importer::listed(finding.nodes), finding.reason);
    if (!finding.near_misses.empty()) block += "\nsimilar names: " + join(finding.near_misses);
    // One example of a formula is enough.
    const size_t example = finding.remedy.find(" A formula is");
    const std::string remedy = showed_formula ? finding.remedy.substr(0, example) : finding.remedy;
    showed_formula |= example != std::string::npos;
    if (!remedy.empty()) block += "\n" + remedy;
    blocks.push_back(importer::indented(block));
  }
  return join(blocks, "\n\n");
}

}  // namespace tenon
