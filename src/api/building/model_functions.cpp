// The C API's functions on a TenonModel.
#include "api/building/arguments.h"
#include "api/running/handles.h"
#include "onnx/plugin_file.h"
#include "surgeon/axes.h"
#include "surgeon/files.h"
#include "surgeon/fold.h"
#include "surgeon/formulas.h"
#include "surgeon/replace.h"
#include "surgeon/structure.h"
#include "tenon/surgeon.h"

using namespace tenon;
using namespace tenon::api;
using surgeon::Changes;
using surgeon::Model;

struct TenonModel {
  Model model;
  Plugins plugins;
  std::string changes;
};

namespace {

surgeon::Names names_of(TenonList list) {
  surgeon::Names names;
  for (; list != nullptr && *list != nullptr; ++list) names.emplace_back(*list);
  return names;
}

surgeon::Replacement replacement_of(const TenonReplacement* given) {
  const TenonReplacement view = read_struct(given, "replacement");
  if (view.opset < 0) misuse("`opset` is {}", view.opset);
  return {surgeon::parse_operator(std::string(need_text(view.op, "op"))),
          view.opset != 0 ? std::optional(view.opset) : std::nullopt,
          surgeon::parse_attributes(names_of(view.attributes)), names_of(view.dropped_attributes)};
}

/// Calls `edit(model, plugins)` on a copy, which then takes the model's place.
template <class Edit>
TenonStatus editing(TenonModel* handle, const Edit& edit,
                    const char* function = __builtin_FUNCTION()) noexcept {
  const auto whole = [&] {
    Model copy = need(handle, "model").model;
    const Changes changes = edit(copy, handle->plugins.registry);
    std::string lines;
    for (const auto& [what, names] : changes.made) lines += text("{}: {}\n", what, join(names));
    for (const std::string& warning : changes.warnings) lines += text("warning: {}\n", warning);
    handle->model = std::move(copy);
    handle->changes = std::move(lines);
  };
  return guarded(whole, function);
}

}  // namespace

TenonStatus tenon_model_load(const char* path, TenonModel** model) {
  return guarded([&] {
    TenonModel*& result = need_result(model, "model");
    result = new TenonModel{surgeon::load(std::string(need_text(path, "path")))};
  });
}

void tenon_model_destroy(TenonModel* model) { delete model; }

TenonStatus tenon_model_save(const TenonModel* model, const char* path) {
  return guarded([&] { save(need(model, "model").model, std::string(need_text(path, "path"))); });
}

TenonStatus tenon_model_load_from_memory(const void* data, size_t bytes, const char* path,
                                         TenonModel** model) {
  return guarded([&] {
    TenonModel*& result = need_result(model, "model");
    const std::span contents = need_array(static_cast<const char*>(data), bytes, "data");
    result = new TenonModel{surgeon::parse({contents.data(), bytes}, path != nullptr ? path : "")};
  });
}

TenonStatus tenon_model_serialize(const TenonModel* model, TenonWriteCallback write,
                                  void* user_data) {
  return guarded([&] {
    need(write, "write");
    const std::string bytes = serialize(need(model, "model").model);
    if (write(user_data, bytes.data(), bytes.size()) != TENON_OK) throw Cancelled();
  });
}

TenonStatus tenon_model_use_plugins(TenonModel* model, const TenonRuntime* runtime) {
  return guarded(
      [&] { need(model, "model").plugins = need(runtime, "runtime").settings->plugins; });
}

TenonStatus tenon_model_load_plugin(TenonModel* model, const char* path) {
  return guarded([&] {
    load_plugin_file(std::string(need_text(path, "path")), need(model, "model").plugins.registry);
  });
}

TenonStatus tenon_model_changes(const TenonModel* model, const char** changes) {
  return guarded([&] { need(changes, "changes") = need(model, "model").changes.c_str(); });
}

TenonStatus tenon_model_replace_nodes(TenonModel* model, TenonList operators,
                                      TenonList name_patterns,
                                      const TenonReplacement* replacement) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return replace_nodes(copy, {names_of(operators), names_of(name_patterns)},
                         replacement_of(replacement), &plugins);
  });
}

TenonStatus tenon_model_replace_between(TenonModel* model, TenonList from, TenonList to,
                                        const TenonReplacement* replacement) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return replace_between(copy, names_of(from), names_of(to), replacement_of(replacement),
                           &plugins);
  });
}

TenonStatus tenon_model_match(TenonModel* model, TenonList operators, TenonList attributes) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return match_formulas(copy, plugins, names_of(operators),
                          surgeon::parse_attributes(names_of(attributes)));
  });
}

TenonStatus tenon_model_inline(TenonModel* model, TenonList operators) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return inline_formulas(copy, plugins, names_of(operators));
  });
}

TenonStatus tenon_model_extract(TenonModel* model, TenonList from, TenonList to) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return extract(copy, parse_ports(names_of(from), copy), parse_ports(names_of(to), copy),
                   &plugins);
  });
}

TenonStatus tenon_model_edit_inputs(TenonModel* model, TenonList added, TenonList removed,
                                    TenonList renamed) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    Changes changes = add_inputs(copy, parse_ports(names_of(added), copy), &plugins);
    changes.append(remove_inputs(copy, names_of(removed)));
    changes.append(rename_inputs(copy, surgeon::parse_pairs(names_of(renamed))));
    return changes;
  });
}

TenonStatus tenon_model_edit_outputs(TenonModel* model, TenonList added, TenonList removed,
                                     TenonList renamed) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    Changes changes = add_outputs(copy, parse_ports(names_of(added), copy), &plugins);
    changes.append(remove_outputs(copy, names_of(removed)));
    changes.append(rename_outputs(copy, surgeon::parse_pairs(names_of(renamed))));
    return changes;
  });
}

TenonStatus tenon_model_fix_input(TenonModel* model, const char* name, const TenonTensor* value) {
  return editing(model, [&](Model& copy, const PluginRegistry& /*plugins*/) {
    return fix_input(copy, std::string(need_text(name, "name")), tensor_from(value));
  });
}

TenonStatus tenon_model_set_axes(TenonModel* model, TenonList shapes, TenonList axes) {
  return editing(model, [&](Model& copy, const PluginRegistry& plugins) {
    return set_axes(copy, parse_ports(names_of(shapes), copy), surgeon::parse_pairs(names_of(axes)),
                    &plugins);
  });
}

TenonStatus tenon_model_fold(TenonModel* model) {
  return editing(model, [](Model& copy, const PluginRegistry& plugins) {
    return fold_constants(copy, &plugins);
  });
}

TenonStatus tenon_model_clean(TenonModel* model, int32_t remove_unused_inputs) {
  return editing(model, [&](Model& copy, const PluginRegistry& /*plugins*/) {
    return clean(copy, remove_unused_inputs != 0);
  });
}
