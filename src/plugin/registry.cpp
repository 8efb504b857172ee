#include "plugin/registry.h"

#include <dlfcn.h>

#include <filesystem>
#include <utility>

#include "plugin/abi.h"
#include "plugin/bridges.h"
#include "plugin/examples.h"
#include "plugin/kernel_operator.h"
#include "plugin/library.h"

namespace tenon {
namespace {

/// The table that a library's entry point receives, and what it adds through that.
class Loader : public TenonHost, public Exposing<Loader, TenonHost> {
 public:
  Loader(std::string path, Library library)
      : TenonHost{sizeof(TenonHost), TENON_PLUGIN_ABI_VERSION,
                  exposed<&Loader::on_load_failure, TENON_FAILED>,
                  exposed<&Loader::on_add_formula, TENON_FAILED>,
                  exposed<&Loader::on_add_operator, TENON_FAILED>},
        path_(std::move(path)),
        library_(std::move(library)) {}

  std::vector<PluginOperator> run(const std::function<uint32_t(TenonHost*)>& entry) {
    const uint32_t version = boundary.enter([&] { return entry(this); });
    if (version > TENON_PLUGIN_ABI_VERSION) {
      throw Error(text("it needs plugin ABI version {}, and this Tenon has version {}", version,
                       TENON_PLUGIN_ABI_VERSION),
                  "upgrade Tenon, or rebuild the plugin with this Tenon's headers");
    }
    if (version == 0) throw Error("its entry point returned 0, not TENON_PLUGIN_ABI_VERSION");
    if (added_.empty())
      throw Error("it defines no operator", "add one with TENON_FORMULA or TENON_KERNEL");
    return std::move(added_);
  }

 private:
  // NOLINTNEXTLINE(*-member-functions-to-static): the table is made of members.
  TenonStatus on_load_failure(const char* message) {
    throw Error(message != nullptr ? message : "failed");
  }

  /// A formula and an operator begin alike.
  template <class Definition>
  PluginOperator& begin(const Definition& given) {
    if (given.domain == nullptr || given.name == nullptr || *given.name == '\0') {
      throw Error("an operator lacks its domain or its name");
    }
    if (given.version < 1 || given.min_inputs > given.max_inputs) {
      throw Error(text("{} must have a version from 1, and min_inputs <= max_inputs", given.name));
    }
    const std::string domain = std::string_view(given.domain) == "ai.onnx" ? "" : given.domain;
    return added_.emplace_back(domain, given.name, given.version, path_);
  }

  void attach(PluginOperator& added, TenonFormula formula) const {
    if (formula.expand == nullptr || formula.opset < 1) {
      throw Error(text("the formula of {} lacks its `expand` function or its opset", added.name));
    }
    // The plugin's strings need not outlive this call.
    formula.domain = formula.name = nullptr;
    formula.examples = nullptr;
    const auto held = std::make_shared<std::pair<TenonFormula, Library>>(formula, library_);
    added.formula = {held, &held->first};
  }

  TenonStatus on_add_formula(const TenonFormula* given) {
    const TenonFormula formula = read_sized(given, "TenonFormula");
    PluginOperator& added = begin(formula);
    added.examples = read_examples(formula.examples);
    attach(added, formula);
    return TENON_OK;
  }

  TenonStatus on_add_operator(const TenonOperator* given) {
    const TenonOperator definition = read_sized(given, "TenonOperator");
    PluginOperator& added = begin(definition);
    try {
      added.kernels = std::make_shared<KernelOperator>(definition, library_);
      added.examples = read_examples(definition.examples);
    } catch (const Error& error) {
      throw error.within(added.name);
    }
    if (definition.formula == nullptr) return TENON_OK;
    TenonFormula formula = read_sized(definition.formula, "TenonFormula");
    formula.min_inputs = definition.min_inputs;
    formula.max_inputs = definition.max_inputs;
    attach(added, formula);
    return TENON_OK;
  }

  std::string path_;
  Library library_;
  std::vector<PluginOperator> added_;
};

void add_unique(std::vector<PluginOperator>& operators, const PluginOperator& added) {
  for (const PluginOperator& other : operators) {
    if (other.domain != added.domain || other.name != added.name) continue;
    if (other.version != added.version) continue;
    throw Error(text("version {} of {}::{} is already defined by \"{}\"", added.version,
                     added.domain, added.name, other.library),
                "keep one of the two definitions, or give them different versions");
  }
  operators.push_back(added);
}

}  // namespace

std::string plugin_path(const std::string& name) {
  return name == "stock" ? beside_runtime("libtenon_stock.so") : name;
}

const PluginRegistry& PluginRegistry::stock() {
  // Never destroyed: engines may use its kernels until the process ends.
  static const PluginRegistry* const registry = [] {
    auto loaded = std::make_unique<PluginRegistry>();
    const std::string path = plugin_path("stock");
    if (std::error_code absent; std::filesystem::exists(path, absent)) loaded->load(path);
    for (PluginOperator& each : loaded->operators_) each.is_stock = true;
    return loaded.release();
  }();
  return *registry;
}

void PluginRegistry::load(const std::string& path) { enter(path, open_library(path)); }

void PluginRegistry::load_from_memory(const std::string& label, std::string_view contents) {
  enter(label, open_library_in_memory(label, contents));
}

void PluginRegistry::enter(const std::string& label, const Library& library) {
  if (std::ranges::count(libraries_, library) != 0) return;
  adopt(label, [&] {
    auto* entry = reinterpret_cast<decltype(&tenon_plugin)>(::dlsym(library.get(), "tenon_plugin"));
    return Loader(label, library).run(entry != nullptr ? entry : bridged_entry(library));
  });
  libraries_.push_back(library);
}

void PluginRegistry::add(const std::string& label, const std::function<void(TenonHost*)>& entry) {
  adopt(label, [&] {
    return Loader(label, nullptr).run([&](TenonHost* host) {
      entry(host);
      return TENON_PLUGIN_ABI_VERSION;
    });
  });
}

void PluginRegistry::adopt(const std::string& label,
                           const std::function<std::vector<PluginOperator>()>& load) {
  std::vector<PluginOperator> all = operators_;
  try {
    for (const PluginOperator& added : load()) add_unique(all, added);
  } catch (const Error& error) {
    throw error.within(text("plugin \"{}\"", label));
  }
  operators_ = std::move(all);
}

const PluginOperator* PluginRegistry::with_kernels(std::string_view domain, std::string_view name,
                                                   int64_t version) const {
  for (const PluginOperator* found : versions(domain, name)) {
    if (found->version == version && found->kernels) return found;
  }
  return this != &stock() ? stock().with_kernels(domain, name, version) : nullptr;
}

std::shared_ptr<const KernelOperator> PluginRegistry::require_kernels(std::string_view domain,
                                                                      std::string_view name,
                                                                      int64_t version) const {
  if (const PluginOperator* found = with_kernels(domain, name, version)) return found->kernels;
  throw Error(text("it needs the kernels of version {}, and no loaded plugin has them", version),
              "name its library with --plugin LIB");
}

std::vector<const PluginOperator*> PluginRegistry::versions(std::string_view domain,
                                                            std::string_view name) const {
  std::vector<const PluginOperator*> found;
  for (const std::string_view wanted : {domain, PluginOperator::kAnyDomain}) {
    for (const PluginOperator& candidate : operators_) {
      if (candidate.domain == wanted && candidate.name == name) found.push_back(&candidate);
    }
    if (!found.empty()) break;
  }
  std::ranges::sort(found, {}, &PluginOperator::version);
  return found;
}

}  // namespace tenon
