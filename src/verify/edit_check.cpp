#include "verify/edit_check.h"

#include <algorithm>

#include "base/error.h"
#include "builder/builder.h"
#include "builder/profile.h"
#include "engine/context.h"
#include "io/random_inputs.h"
#include "surgeon/files.h"
#include "surgeon/ports.h"
#include "surgeon/structure.h"

namespace tenon {
namespace {

using Ports = std::vector<PortInfo>;

/// Gives the original the edited model's outputs, and those of its inputs that were inner tensors.
void align(surgeon::Model& original, const surgeon::Model& edited, const PluginRegistry& plugins) {
  const surgeon::NameSet tensors = surgeon::tensors_defined(original.graph);
  const auto is_known = [&](const surgeon::Port& port) { return tensors.contains(port.name); };
  const surgeon::Body& graph = edited.graph;
  if (!std::ranges::all_of(graph.inputs, is_known) ||
      !std::ranges::all_of(graph.outputs, is_known)) {
    return;
  }
  for (const auto& [name, weights] : graph.initializers) {
    const auto is_named = [&](const auto& it) { return it.name == name; };
    if (std::ranges::any_of(original.graph.inputs, is_named) &&
        std::ranges::none_of(original.graph.initializers, is_named)) {
      surgeon::fix_input(original, name, weights.value());
    }
  }
  std::vector<surgeon::Port> inputs;
  for (const surgeon::Port& input : graph.inputs) {
    const bool was_input =
        std::ranges::count(original.graph.inputs, input.name, &surgeon::Port::name) != 0;
    if (!was_input) inputs.push_back(input);
  }
  surgeon::extract(original, inputs, graph.outputs, &plugins);
}

/// The original's where it fixes an axis that the edited model does not.
std::vector<Ints> shapes_for(const PortableEngine& edited, const Ports& original) {
  std::vector<Ints> shapes;
  for (size_t i = 0; i < edited.inputs.size(); ++i) {
    Ints& shape = shapes.emplace_back(edited.inputs[i].typical);
    const auto port = std::ranges::find(original, edited.graph.inputs()[i].name, &PortInfo::name);
    if (port == original.end() || port->axes.size() != shape.size()) continue;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (port->axes[axis].is_fixed()) shape[axis] = port->axes[axis].range.min;
    }
  }
  return shapes;
}

/// A build names what refuses a range of sizes, so each axis that has become dynamic is given one.
std::string rigidity_of(const OnnxModel& edited, const Ports& original,
                        const std::vector<NamedTensor>& inputs, const PluginRegistry& plugins) {
  const Ports ports = declared_inputs(edited);
  Profile profile = profile_for(ports, inputs);
  bool is_widened = false;
  for (const PortInfo& port : ports) {
    const auto old = std::ranges::find(original, port.name, &PortInfo::name);
    for (size_t axis = 0;
         old != original.end() && axis < std::min(port.axes.size(), old->axes.size()); ++axis) {
      if (port.axes[axis].is_fixed() || !old->axes[axis].is_fixed()) continue;
      ShapeRange& range = profile.at(port.name);
      range.opt[axis] = range.max[axis] *= 2;
      is_widened = true;
    }
  }
  try {
    if (is_widened) make_canonical(edited, {{profile}, &plugins});
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

std::string unsupported_in(const OnnxModel& model, const PluginRegistry& plugins) {
  std::set<std::string> operators;
  for (const Unsupported& finding : model.check({.plugins = &plugins}))
    operators.insert(finding.op);
  return join(operators);
}

}  // namespace

EditCheck check_edit(surgeon::Model original, const surgeon::Model& edited,
                     const PluginRegistry& plugins, const std::vector<NamedTensor>* given,
                     Reporter& reporter) {
  EditCheck check;
  try {
    reporter.progress("comparing the outputs", 0, 0);
    const OnnxModel after = surgeon::to_onnx_model(edited);
    if (const std::string missing = unsupported_in(after, plugins); !missing.empty()) {
      return {text("Tenon cannot run {}; a plugin can be given with --plugin", missing)};
    }
    align(original, edited, plugins);
    const OnnxModel before = surgeon::to_onnx_model(original);
    const Ports old_ports = declared_inputs(before);
    std::vector<NamedTensor> inputs;
    if (given != nullptr) {
      inputs = *given;
    } else {
      const PortableEngine any_size = make_canonical(after, {.plugins = &plugins, .fusion = false});
      inputs = random_inputs(any_size.graph, shapes_for(any_size, old_ports), 1);
    }
    check.rigidity = rigidity_of(after, old_ports, inputs, plugins);
    const BuildOptions options{{profile_for(declared_inputs(after), inputs)}, &plugins};
    const auto engine = Engine::build(make_portable(after, options), open_device({DeviceKind::Cpu}),
                                      {.plugins = &plugins});
    const std::vector<NamedTensor> outputs = Context(engine).run(inputs);
    // Aligning has dropped the inputs that the edit left unused.
    std::erase_if(inputs, [&](const NamedTensor& input) {
      return std::ranges::count(old_ports, input.name, &PortInfo::name) == 0;
    });
    check.verdict = judge(engine->contents().portable, outputs,
                          run_baseline(before, plugins, *engine, inputs), {});
    if (!check.verdict.passed() && !check.verdict.has_mismatch())
      check.obstacle = check.verdict.failure;
  } catch (const Error& error) {
    if (error.fault() != Fault::Input) throw;
    check.obstacle = error.what();
  }
  return check;
}

}  // namespace tenon
