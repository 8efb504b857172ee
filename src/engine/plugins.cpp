#include "engine/plugins.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/file.h"
#include "ir/scopes.h"

namespace tenon {
namespace {

bool calls(const Graph& graph, const PluginRecord& record) {
  return std::ranges::any_of(graph.values(), [&](Value value) {
    const Node& node = graph.node(value);
    if (const auto* custom = node.as<op::Custom>()) {
      return custom->domain == record.domain && custom->name == record.name &&
             custom->version == record.version;
    }
    return std::ranges::any_of(subgraphs_of(node.operation),
                               [&](const Graph* inner) { return calls(*inner, record); });
  });
}

const PluginOperator* provider(const PluginRecord& record, const PluginRegistry& plugins) {
  return plugins.with_kernels(record.domain, record.name, record.version);
}

}  // namespace

std::vector<PluginRecord> missing_plugins(const PortableEngine& portable,
                                          const PluginRegistry& plugins) {
  std::vector<PluginRecord> missing;
  for (const PluginRecord& record : portable.plugins) {
    if (record.library.empty() || provider(record, plugins) != nullptr) continue;
    if (calls(portable.graph, record)) missing.push_back(record);
  }
  return missing;
}

void require_plugins(const PortableEngine& portable, const PluginRegistry& plugins) {
  std::string lines;
  std::set<std::string> flags;
  bool has_others = false;
  bool is_from_python = false;
  for (const PluginRecord& record : missing_plugins(portable, plugins)) {
    lines += text("\n    {}: {}::{} version {}", record.library, record.domain, record.name,
                  record.version);
    std::vector<std::string> others;
    for (const PluginOperator* other : plugins.versions(record.domain, record.name)) {
      others.push_back(text("\"{}\" has version {}{}", other->library, other->version,
                            other->kernels ? "" : " as a formula"));
    }
    if (!others.empty()) lines += ", but " + join(others);
    has_others = has_others || !others.empty();
    flags.insert("--plugin " + record.library);
    is_from_python = is_from_python || record.library.starts_with("<Python");
  }
  if (lines.empty()) return;
  const std::string cause = "the engine needs kernels that no loaded plugin has:" + lines;
  if (is_from_python)
    throw Error(cause, "load it from Python, with the same operators in `plugins=`");
  throw Error(
      cause,
      text("give the path of each library that it was built with: {}\n  or build it again {}",
           join(std::vector(flags.begin(), flags.end()), " "),
           has_others ? "with the plugins that you have now" : "with --embed-plugins"));
}

std::vector<EmbeddedLibrary> libraries_to_embed(const PortableEngine& portable,
                                                const PluginRegistry& plugins) {
  require_plugins(portable, plugins);
  std::vector<EmbeddedLibrary> libraries;
  std::set<std::string> paths;
  for (const PluginRecord& record : missing_plugins(portable, {})) {
    const std::string& path = provider(record, plugins)->library;
    if (!paths.insert(path).second) continue;
    if (std::error_code absent; !std::filesystem::exists(path, absent)) {
      throw Error(
          text("there is no library to embed for {}: it comes from \"{}\"", record.name, path),
          "build the operator as a library, or save the engine without embedding");
    }
    libraries.push_back({record.library, std::string(MappedFile(path, "plugin").contents())});
  }
  return libraries;
}

void load_embedded(const std::vector<EmbeddedLibrary>& libraries, const PortableEngine& portable,
                   PluginRegistry& plugins) {
  const std::vector<PluginRecord> missing = missing_plugins(portable, plugins);
  for (const auto& [name, contents] : libraries) {
    if (std::ranges::count(missing, name, &PluginRecord::library) == 0) continue;
    plugins.load_from_memory(name + " (embedded)", contents);
  }
}

}  // namespace tenon
