#include "surgeon/axes.h"

#include <algorithm>

#include "base/error.h"
#include "base/parsing.h"
#include "surgeon/structure.h"
#include "surgeon/survey.h"

namespace tenon::surgeon {
namespace {

Axis axis_from(const std::string& word) {
  const std::optional<int64_t> size = number_in<int64_t>(word);
  if (!size) return {std::nullopt, word};
  if (*size < 0) fail("an axis cannot have size {}", *size);
  return {size};
}

void set_shape(Body& graph, const Port& wanted) {
  NameSet names;
  for (const Port& input : graph.inputs) names.insert(input.name);
  require_name(wanted.name, names, "input");
  Port& input = *std::ranges::find(graph.inputs, wanted.name, &Port::name);
  if (!wanted.shape || input.has_other_type || (wanted.dtype && wanted.dtype != input.dtype) ||
      (input.shape && input.shape->size() != wanted.shape->size())) {
    throw Error(
        text("input \"{}\" is {}, and cannot become {}", input.name, describe_type(input),
             describe_type(wanted)),
        text("keep its type and rank, and give its axes as in {}:[batch,3,224,224]", input.name));
  }
  input.shape = wanted.shape;
}

void set_named(Body& graph, const std::string& name, const Axis& wanted) {
  NameSet names;
  for (Port& input : graph.inputs) {
    if (!input.shape) continue;
    for (Axis& axis : *input.shape) {
      if (!axis.name.empty()) names.insert(axis.name);
      if (axis.name == name) axis = wanted;
    }
  }
  require_name(name, names, "axis");
}

void forget_sizes(std::vector<Port>& ports) {
  for (Port& port : ports) {
    if (port.shape) port.shape = std::vector<Axis>(port.shape->size());
  }
}

bool keeps_its_sizes(const Port& before, const Port& after) {
  const auto stays = [](const Axis& old, const Axis& now) {
    return !old.size || old.size == now.size;
  };
  return !before.shape || std::ranges::equal(*before.shape, after.shape.value(), stays);
}

}  // namespace

Changes set_axes(Model& model, const std::vector<Port>& inputs, const NamePairs& axes,
                 const PluginRegistry* plugins) {
  Body& graph = model.graph;
  const std::vector<Port> old_inputs = graph.inputs;
  const std::vector<Port> old_outputs = graph.outputs;
  for (const Port& input : inputs) set_shape(graph, input);
  for (const auto& [name, value] : axes) set_named(graph, name, axis_from(value));

  if (!std::ranges::equal(old_inputs, graph.inputs, keeps_its_sizes)) {
    for_each_body(graph, [&](Body& body) {
      forget_sizes(body.annotations);
      forget_sizes(body.outputs);
      if (&body != &graph) forget_sizes(body.inputs);
    });
  }
  const Survey survey(model, plugins);
  for (Port& output : graph.outputs) {
    const Port found = survey.type(graph, output.name);
    if (found.shape) output.shape = found.shape;
  }

  Changes changes;
  const auto note = [&](const char* what, const auto& before, const auto& after) {
    for (size_t i = 0; i < before.size(); ++i) {
      const std::string was = describe_type(before[i]);
      const std::string is = describe_type(after[i]);
      if (was != is) changes.add(what, text("{} from {} to {}", before[i].name, was, is));
    }
  };
  note("changed inputs", old_inputs, graph.inputs);
  note("changed outputs", old_outputs, graph.outputs);
  return changes;
}

}  // namespace tenon::surgeon
