// The subcommands of `tenon surgeon`.
#include "command/surgery.h"
#include "io/tensor_files.h"
#include "surgeon/axes.h"
#include "surgeon/files.h"
#include "surgeon/fold.h"
#include "surgeon/formulas.h"
#include "surgeon/replace.h"
#include "surgeon/structure.h"

namespace tenon::command {
namespace {

using surgeon::Changes;
using surgeon::Model;

void require_any(std::initializer_list<const Words*> lists, std::string_view options) {
  for (const Words* list : lists) {
    if (!list->empty()) return;
  }
  throw Error("nothing says what to change", text("give {}", options));
}

void declare_attributes(Grammar& grammar, SurgeryOptions& options) {
  grammar.list("--attribute", "NAME=VALUE", "Of the new nodes: 1, 0.5, [1,2] or text; repeatable",
               options.attributes);
}

void declare_replace(Grammar& grammar, SurgeryOptions& options) {
  grammar.word("--with", "[DOMAIN::]OP", "The new operator", options.with).required();
  grammar.list("--op", "OP", "Replace the nodes of this operator; repeatable", options.operators);
  grammar.list("--name", "PATTERN", "Those whose names match; * is any text", options.patterns);
  grammar
      .list("--from", "TENSOR", "Or all from these tensors, which the new node reads,",
            options.from)
      .excludes("--op")
      .excludes("--name");
  grammar.list("--to", "TENSOR", "to these, which it makes", options.to)
      .excludes("--op")
      .excludes("--name");
  declare_attributes(grammar, options);
  grammar.list("--drop-attribute", "PATTERN", "Of the old nodes; others are kept",
               options.dropped_attributes);
  grammar.number<int64_t>("--opset", "The version of a new domain (default: 1)", 1, options.opset);
}

Changes replace(Model& model, const Options& all, const PluginRegistry& plugins) {
  const SurgeryOptions& options = all.surgery;
  const surgeon::Replacement replacement{surgeon::parse_operator(options.with), options.opset,
                                         surgeon::parse_attributes(options.attributes),
                                         options.dropped_attributes};
  return options.from.empty() && options.to.empty()
             ? replace_nodes(model, {options.operators, options.patterns}, replacement, &plugins)
             : replace_between(model, options.from, options.to, replacement, &plugins);
}

void declare_inline(Grammar& grammar, SurgeryOptions& options) {
  grammar.list("--op", "OP", "Only this operator of the plugins; repeatable", options.operators);
}

Changes write_out(Model& model, const Options& options, const PluginRegistry& plugins) {
  return inline_formulas(model, plugins, options.surgery.operators);
}

void declare_match(Grammar& grammar, SurgeryOptions& options) {
  declare_inline(grammar, options);
  declare_attributes(grammar, options);
}

Changes match(Model& model, const Options& options, const PluginRegistry& plugins) {
  return match_formulas(model, plugins, options.surgery.operators,
                        surgeon::parse_attributes(options.surgery.attributes));
}

void declare_extract(Grammar& grammar, SurgeryOptions& options) {
  grammar.list("--from", "TENSOR[:TYPE]", "An input of the part; repeatable", options.from);
  grammar.list("--to", "TENSOR[:TYPE]", "An output (default: the model's)", options.to);
}

Changes cut_out(Model& model, const Options& all, const PluginRegistry& plugins) {
  const SurgeryOptions& options = all.surgery;
  require_any({&options.from, &options.to}, "--from, --to or both");
  return extract(model, parse_ports(options.from, model), parse_ports(options.to, model), &plugins);
}

void declare_ports(Grammar& grammar, SurgeryOptions& options) {
  grammar.list("--add", "TENSOR[:TYPE]", "Such as x, or x:float32[batch,3]", options.added);
  grammar.list("--remove", "NAME", "With what only it needs", options.removed);
  grammar.list("--rename", "OLD=NEW", "After those two; all are repeatable", options.renamed);
}

void declare_inputs(Grammar& grammar, SurgeryOptions& options) {
  declare_ports(grammar, options);
  grammar.list("--constant", "NAME=FILE", "Make an input a constant", options.constants);
}

Changes edit_inputs(Model& model, const Options& all, const PluginRegistry& plugins) {
  const SurgeryOptions& options = all.surgery;
  require_any({&options.added, &options.removed, &options.renamed, &options.constants},
              "--add, --remove, --rename or --constant");
  Changes changes = add_inputs(model, parse_ports(options.added, model), &plugins);
  if (!options.constants.empty()) {
    const std::vector<PortInfo> ports = declared_inputs(to_onnx_model(model));
    Console console(all.verbose);
    for (const auto& [name, value] :
         read_tensors(options.constants, Side::Input, ports, {}, console)) {
      changes.append(fix_input(model, name, value));
    }
  }
  changes.append(remove_inputs(model, options.removed));
  changes.append(rename_inputs(model, surgeon::parse_pairs(options.renamed)));
  return changes;
}

Changes edit_outputs(Model& model, const Options& all, const PluginRegistry& plugins) {
  const SurgeryOptions& options = all.surgery;
  require_any({&options.added, &options.removed, &options.renamed}, "--add, --remove or --rename");
  Changes changes = add_outputs(model, parse_ports(options.added, model), &plugins);
  changes.append(remove_outputs(model, options.removed));
  changes.append(rename_outputs(model, surgeon::parse_pairs(options.renamed)));
  return changes;
}

void declare_axes(Grammar& grammar, SurgeryOptions& options) {
  grammar.list("--shape", "INPUT:SHAPE", "Such as x:[batch,3,224,224]; repeatable", options.shapes);
  grammar.list("--axis", "NAME=SIZE", "In all inputs; it may be a new name too", options.axes);
}

Changes edit_axes(Model& model, const Options& all, const PluginRegistry& plugins) {
  const SurgeryOptions& options = all.surgery;
  require_any({&options.shapes, &options.axes}, "--shape or --axis");
  return set_axes(model, parse_ports(options.shapes, model), surgeon::parse_pairs(options.axes),
                  &plugins);
}

void declare_nothing(Grammar& /*grammar*/, SurgeryOptions& /*options*/) {}

Changes fold(Model& model, const Options& /*options*/, const PluginRegistry& plugins) {
  return fold_constants(model, &plugins);
}

void declare_clean(Grammar& grammar, SurgeryOptions& options) {
  grammar.flag("--unused-inputs", "Remove those too", options.drops_unused_inputs);
}

Changes tidy(Model& model, const Options& options, const PluginRegistry& /*plugins*/) {
  return clean(model, options.surgery.drops_unused_inputs);
}

template <void (*kDeclare)(Grammar&, SurgeryOptions&), Edit kEdit>
Subcommand operation(const char* name, const char* summary, const char* example) {
  return {
      name, summary, example,
      [](Grammar& grammar, Options& options) {
        kDeclare(grammar, options.surgery);
        declare_surgery(grammar, options);
      },
      [](const Options& options, Console& console) { return operate(options, console, kEdit); }};
}

}  // namespace

Subcommand surgeon_command() {
  return {
      .name = "surgeon",
      .summary = "Edit an ONNX model, and see whether its outputs change",
      .children = {
          operation<declare_replace, replace>(
              "replace", "Put another operator in the place of nodes, or of a subgraph",
              "in.onnx --op HardSwish --with custom.plugin::HardSwishPlugin -o out.onnx"),
          operation<declare_match, match>("match", "Put a plugin wherever its formula is computed",
                                          "in.onnx --plugin libhardswish.so -o out.onnx"),
          operation<declare_inline, write_out>("inline", "Write formula plugins out as plain ONNX",
                                               "in.onnx --plugin libhardswish.so -o out.onnx"),
          operation<declare_extract, cut_out>("extract", "Keep only what lies between tensors",
                                              "in.onnx --from features --to logits -o out.onnx"),
          operation<declare_inputs, edit_inputs>("inputs", "Add, remove, rename and fix inputs",
                                                 "in.onnx --rename input.1=images -o out.onnx"),
          operation<declare_ports, edit_outputs>("outputs", "Add, remove and rename outputs",
                                                 "in.onnx --add features -o out.onnx"),
          operation<declare_axes, edit_axes>("axes", "Make the axes of inputs dynamic or fixed",
                                             "in.onnx --shape 'x:[batch,3,224,224]' -o out.onnx"),
          operation<declare_nothing, fold>("fold", "Compute what is constant",
                                           "in.onnx -o out.onnx"),
          operation<declare_clean, tidy>("clean", "Remove what no output needs, and sort the nodes",
                                         "in.onnx -o out.onnx")}};
}

}  // namespace tenon::command
