#include "command/surgery.h"

#include <algorithm>

#include "base/file.h"
#include "engine/engine_file.h"
#include "io/tensor_files.h"
#include "onnx/plugin_file.h"
#include "surgeon/files.h"
#include "surgeon/specs.h"
#include "surgeon/structure.h"

namespace tenon::command {
namespace {

/// Building two engines of more would take far longer than any edit.
constexpr size_t kMostComparedNodes = 20'000;

/// Gives the original's tensors the names that `--rename` has given them in the edited model.
surgeon::Model with_new_names(surgeon::Model original, const Options& options) {
  const auto pairs = surgeon::parse_pairs(options.surgery.renamed);
  surgeon::Renaming renaming(pairs.begin(), pairs.end());
  // A new name may be that of a tensor which the edit has removed.
  for (const auto& [from, to] : pairs) renaming.emplace(to, to + " (removed)");
  rename_tensors(original.graph, renaming);
  return original;
}

EditCheck compare(const surgeon::Model& original, const surgeon::Model& edited,
                  const Options& options, const PluginRegistry& plugins, Console& console) {
  if (!options.surgery.compares) return {"--no-compare is given"};
  if (options.inputs.empty() && original.graph.nodes.size() > kMostComparedNodes) {
    return {
        text("the model has more than {} nodes; --inputs compares it anyway", kMostComparedNodes)};
  }
  surgeon::Model renamed = with_new_names(original, options);
  if (options.inputs.empty())
    return check_edit(std::move(renamed), edited, plugins, nullptr, console);
  const std::vector<PortInfo> ports = declared_inputs(surgeon::to_onnx_model(edited));
  const std::vector<NamedTensor> given =
      read_tensors(options.inputs, Side::Input, ports, {}, console);
  match_inputs(ports, given);
  return check_edit(std::move(renamed), edited, plugins, &given, console);
}

void print_comparison(const EditCheck& check, const Options& options) {
  if (!check.obstacle.empty()) return print_line("outputs not compared: {}", check.obstacle);
  Words changed;
  double largest = 0;
  for (const Comparison& output : check.verdict.outputs) {
    if (!output.passed()) changed.push_back(output.name);
    largest = std::max(largest, output.max_abs_error);
  }
  const char* inputs = options.inputs.empty() ? "random" : "the given";
  if (changed.empty()) {
    print_line("outputs unchanged on {} inputs: they differ by at most {:.3g}", inputs, largest);
  } else {
    print_line("outputs CHANGED on {} inputs: {} of {}, by up to {:.3g}: {}", inputs,
               changed.size(), check.verdict.outputs.size(), largest,
               abridged(changed, options.verbose));
  }
}

}  // namespace

void declare_surgery(Grammar& grammar, Options& options) {
  grammar.positional("MODEL", "An ONNX file", options.path);
  grammar.word("-o,--output", "FILE", "Where the result goes; it may be MODEL", options.output)
      .required();
  grammar.list("--plugin", "LIB", "A plugin library, or a file of ONNX functions; repeatable",
               options.plugins);
  grammar.list("--inputs", "SRC", "To compare the outputs on (default: random)", options.inputs);
  grammar
      .flag("--no-compare", "Do not run the two models", [&] { options.surgery.compares = false; })
      .excludes("--inputs");
  declare_allowed_folder(grammar, options);
  declare_json(grammar, options);
}

Status operate(const Options& options, Console& console, Edit edit) {
  if (names_an_engine(options.path)) {
    throw Error(text("\"{}\" is an engine, which cannot be edited", options.path),
                "edit the ONNX model, and build it again");
  }
  {
    const AtomicFile probe(options.output);
  }
  PluginRegistry plugins;
  for (const std::string& library : options.plugins) load_plugin_file(library, plugins);
  const surgeon::Model original = surgeon::load(options.path, options.allowed_folder);
  surgeon::Model edited = original;
  const surgeon::Changes changes = edit(edited, options, plugins);
  for (const std::string& warning : changes.warnings) console.warning(warning);
  const EditCheck check = compare(original, edited, options, plugins, console);
  if (!check.rigidity.empty()) console.warning("the model refuses other sizes: " + check.rigidity);
  const std::optional<std::string> data = surgeon::save(edited, options.output);
  console.end_progress();
  if (options.json) {
    print_surgery_json(changes, check);
    return Status::Success;
  }
  for (const auto& [what, names] : changes.made) {
    print_line("{} ({}): {}", what, names.size(), abridged(names, options.verbose));
  }
  if (changes.made.empty()) print_line("nothing changed");
  print_comparison(check, options);
  print_line("wrote {}{}", options.output, data ? text(", with its weights in {}", *data) : "");
  return Status::Success;
}

}  // namespace tenon::command
