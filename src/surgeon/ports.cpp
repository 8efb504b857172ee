#include "surgeon/ports.h"

#include <algorithm>

#include "base/error.h"
#include "surgeon/standard.h"
#include "surgeon/structure.h"
#include "surgeon/survey.h"

namespace tenon::surgeon {
namespace {

using Ports = std::vector<Port>;

template <class Named>
NameSet names_of(const std::vector<Named>& items) {
  NameSet names;
  for (const Named& item : items) names.insert(item.name);
  return names;
}

bool has_type(const Port& port) { return port.dtype || port.has_other_type; }
bool is_complete(const Port& port) { return port.has_other_type || (port.dtype && port.shape); }

void fill(Port& port, const Port& known) {
  if (!has_type(port)) {
    port.dtype = known.dtype;
    port.has_other_type = known.has_other_type;
    port.rest = known.rest;
  }
  if (!port.shape) port.shape = known.shape;
}

void fill(const std::vector<Port*>& ports, const Ports& known) {
  std::unordered_map<std::string_view, const Port*> by_name;
  for (const Port& port : known) by_name.emplace(port.name, &port);
  for (Port* port : ports) {
    if (const auto found = by_name.find(port->name); found != by_name.end())
      fill(*port, *found->second);
  }
}

/// From the cheapest source that knows: the model's own ports, the importer, libonnx.
void complete(const Model& model, std::initializer_list<Ports*> lists,
              const PluginRegistry* plugins, Changes& changes) {
  std::vector<Port*> open;
  for (Ports* list : lists) {
    NameSet seen;
    for (Port& port : *list) {
      if (!seen.insert(port.name).second) fail("tensor \"{}\" is named twice", port.name);
      open.push_back(&port);
    }
  }
  const auto any_open = [&] {
    std::erase_if(open, [](const Port* port) { return is_complete(*port); });
    return !open.empty();
  };
  fill(open, model.graph.inputs);
  fill(open, model.graph.outputs);
  if (any_open()) {
    const Survey survey(model, plugins);
    for (Port* port : open) fill(*port, survey.type(model.graph, port->name));
  }
  if (any_open()) fill(open, infer_by_standard(model));
  for (const Port* port : open) {
    const std::string example = text("give it, as in {}:float32[batch,3,224,224]", port->name);
    if (!has_type(*port)) {
      throw Error(
          text("the type of tensor \"{}\" is neither declared nor can be inferred", port->name),
          example + ", or load the plugins of the operators before it");
    }
    if (is_complete(*port)) continue;
    changes.warn(text("the rank of \"{}\" is not known, and ONNX's checker asks for one; {}",
                      port->name, example));
  }
}

void require_tensors(const Body& graph, const Ports& ports) {
  const NameSet defined = tensors_defined(graph);
  for (const Port& port : ports) {
    if (!defined.contains(port.name)) {
      for_each_body(graph, [&](const Body& body) {
        if (!tensors_defined(body).contains(port.name)) return;
        throw Error(text("tensor \"{}\" exists only within a subgraph", port.name),
                    "name an input or output of the node that holds the subgraph");
      });
    }
    require_name(port.name, defined, "tensor");
  }
}

void note(Changes& changes, const std::string& what, const Ports& ports) {
  for (const Port& port : ports) changes.add(what, text("{} ({})", port.name, describe_type(port)));
}

/// Leaves `names` without a maker. Gives what the outputs that had these names are now called.
NameSet cut_off(Model& model, const NameSet& names, Changes& changes) {
  Body& graph = model.graph;
  FreshNames fresh(model);
  NameSet orphans;
  for (Node& node : graph.nodes) {
    for (std::string& output : node.outputs) {
      if (names.contains(output)) orphans.insert(output = fresh.tensor(text("{}_unused", output)));
    }
  }
  std::erase_if(graph.initializers, [&](const Initializer& initializer) {
    if (names.contains(initializer.name)) changes.add("removed initializers", initializer.name);
    return names.contains(initializer.name);
  });
  const auto is_named = [&](const Port& port) { return names.contains(port.name); };
  std::erase_if(graph.inputs, is_named);
  std::erase_if(graph.annotations, is_named);
  return orphans;
}

/// ONNX wants each tensor declared once.
void drop_annotations_of(Body& graph, const Ports& ports) {
  const NameSet names = names_of(ports);
  std::erase_if(graph.annotations, [&](const Port& port) { return names.contains(port.name); });
}

Changes rename_ports(Model& model, const Ports& ports, const NamePairs& names, const char* role) {
  const NameSet present = names_of(ports);
  Renaming renaming;
  for (const auto& [from, to] : names) {
    require_name(from, present, role);
    if (!renaming.emplace(from, to).second) fail("{} \"{}\" is renamed twice", role, from);
  }
  Changes changes;
  const FreshNames fresh(model);
  NameSet given;
  for (const auto& [from, to] : names) {
    if (to.empty() || (fresh.has_tensor(to) && !renaming.contains(to)) ||
        !given.insert(to).second) {
      throw Error(text("{} \"{}\" cannot be called \"{}\": {}", role, from, to,
                       to.empty() ? "that is no name" : "another tensor has that name"),
                  "choose another");
    }
    changes.add(text("renamed {}s", role), text("{} to {}", from, to));
  }
  rename_tensors(model.graph, renaming);
  return changes;
}

}  // namespace

Changes extract(Model& model, Ports inputs, Ports outputs, const PluginRegistry* plugins) {
  Body& graph = model.graph;
  require_tensors(graph, inputs);
  require_tensors(graph, outputs);
  Changes changes;
  complete(model, {&inputs, &outputs}, plugins, changes);
  if (!outputs.empty()) graph.outputs = outputs;
  drop_annotations_of(graph, outputs);
  const NameSet given = names_of(inputs);
  cut_off(model, given, changes);
  graph.inputs.insert(graph.inputs.begin(), inputs.begin(), inputs.end());
  changes.append(drop_unread(graph, tensors_defined(graph)));

  const NameSet read = tensors_read(graph);
  for (const Port& input : inputs) {
    if (read.contains(input.name)) continue;
    throw Error(text("none of the outputs depends on tensor \"{}\", or only through other inputs",
                     input.name),
                "leave it out");
  }
  changes.append(drop_unused_inputs(graph));
  const NameSet initialized = names_of(graph.initializers);
  for (const Port& input : graph.inputs) {
    if (initialized.contains(input.name)) continue;
    note(changes, "inputs", {input});
    if (given.empty() || given.contains(input.name)) continue;
    changes.warn(text("the outputs also need the model's input \"{}\", which is kept", input.name));
  }
  note(changes, "outputs", graph.outputs);
  changes.append(sort_nodes(model));
  return changes;
}

Changes add_outputs(Model& model, Ports outputs, const PluginRegistry* plugins) {
  Body& graph = model.graph;
  require_tensors(graph, outputs);
  const NameSet present = names_of(graph.outputs);
  for (const Port& output : outputs) {
    if (present.contains(output.name)) fail("tensor \"{}\" is an output already", output.name);
  }
  Changes changes;
  complete(model, {&outputs}, plugins, changes);
  drop_annotations_of(graph, outputs);
  graph.outputs.insert(graph.outputs.end(), outputs.begin(), outputs.end());
  note(changes, "added outputs", outputs);
  return changes;
}

Changes remove_outputs(Model& model, const Names& names) {
  Body& graph = model.graph;
  const NameSet present = names_of(graph.outputs);
  Changes changes;
  for (const std::string& name : names) {
    require_name(name, present, "output");
    changes.add("removed outputs", name);
  }
  const NameSet removed(names.begin(), names.end());
  if (!names.empty() && removed.size() == present.size()) {
    throw Error("the model would have no output left", "add another output first");
  }
  const NameSet inputs = names_of(graph.inputs);
  std::erase_if(graph.outputs, [&](const Port& output) {
    if (!removed.contains(output.name)) return false;
    // It may be all that is known of what an unknown operator gives.
    if (has_type(output) && !inputs.contains(output.name)) {
      drop_annotations_of(graph, {output});
      graph.annotations.push_back(output);
    }
    return true;
  });
  changes.append(drop_unread(graph, removed));
  return changes;
}

Changes add_inputs(Model& model, Ports inputs, const PluginRegistry* plugins) {
  Body& graph = model.graph;
  const NameSet present = names_of(graph.inputs);
  const NameSet initialized = names_of(graph.initializers);
  const FreshNames fresh(model);
  Ports existing;
  for (const Port& input : inputs) {
    if (present.contains(input.name) && !initialized.contains(input.name)) {
      fail("tensor \"{}\" is an input already", input.name);
    }
    if (!has_type(input) || fresh.has_tensor(input.name)) existing.push_back(input);
  }
  require_tensors(graph, existing);
  Changes changes;
  complete(model, {&inputs}, plugins, changes);
  note(changes, "added inputs", inputs);
  const NameSet orphans = cut_off(model, names_of(inputs), changes);
  graph.inputs.insert(graph.inputs.end(), inputs.begin(), inputs.end());
  changes.append(drop_unread(graph, orphans));
  return changes;
}

Changes remove_inputs(Model& model, const Names& names) {
  Body& graph = model.graph;
  const NameSet present = names_of(graph.inputs);
  const NameSet initialized = names_of(graph.initializers);
  const NameSet read = tensors_read(graph);
  Changes changes;
  for (const std::string& name : names) {
    require_name(name, present, "input");
    if (read.contains(name) && !initialized.contains(name)) {
      throw Error(
          text("input \"{}\" is in use", name),
          text("give it a value with --constant {}=FILE, or remove the outputs that need it",
               name));
    }
    if (initialized.contains(name) && model.ir_version < 4) {
      throw Error(text("in IR version {}, initializer \"{}\" must be listed as an input",
                       model.ir_version, name),
                  "leave it: runtimes take it for a constant");
    }
    changes.add("removed inputs", name);
  }
  const NameSet removed(names.begin(), names.end());
  std::erase_if(graph.inputs, [&](const Port& input) { return removed.contains(input.name); });
  return changes;
}

Changes fix_input(Model& model, const std::string& name, const Tensor& value) {
  Body& graph = model.graph;
  require_name(name, names_of(graph.inputs), "input");
  const Port& input = *std::ranges::find(graph.inputs, name, &Port::name);
  const auto fits = [](const Axis& axis, int64_t size) { return axis.size.value_or(size) == size; };
  if (input.has_other_type || input.dtype.value_or(value.dtype()) != value.dtype() ||
      (input.shape && !std::ranges::equal(*input.shape, value.shape(), fits))) {
    fail("input \"{}\" is {}, but its value is {}{}", name, describe_type(input), value.dtype(),
         value.shape());
  }
  Changes changes;
  cut_off(model, {name}, changes);
  add_initializer(model, name, value);
  changes.add("made constant", name);
  return changes;
}

Changes rename_inputs(Model& model, const NamePairs& names) {
  return rename_ports(model, model.graph.inputs, names, "input");
}

Changes rename_outputs(Model& model, const NamePairs& names) {
  return rename_ports(model, model.graph.outputs, names, "output");
}

}  // namespace tenon::surgeon
