// Finds what defines a node's operator: a plugin, a function, a stock operator or the standard.
#include <algorithm>
#include <filesystem>

#include "onnx/call_count.h"
#include "onnx/formula.h"
#include "onnx/function_operator.h"
#include "onnx/kernel_node.h"
#include "onnx/nesting.h"
#include "onnx/operators/table.h"
#include "onnx/translator.h"

namespace tenon::importer {
namespace {

void check_attribute_names(const ModelNode& node, const Names& known, std::string_view definer) {
  for (const auto& [name, value] : node.attributes) {
    if (std::ranges::count(known, name) != 0) continue;
    throw Refusal(text("attribute \"{}\" is not one that {} gives it", name, definer),
                  known.empty() ? "it takes no attributes" : text("it takes: {}", join(known)));
  }
}

void check_output_count(const ModelNode& node, size_t most) {
  if (node.outputs.size() <= most) return;
  throw Refusal(text("it has at most {} output{}, and the node has {}", most, most == 1 ? "" : "s",
                     node.outputs.size()));
}

std::optional<Schema> schema_of(const ModelNode& node, int64_t opset) {
  if (node.domain.empty() && opset > newest_opset()) {
    throw Refusal(text("opset {} is newer than Tenon knows", opset),
                  text("export the model with opset {} or earlier", newest_opset()));
  }
  // ONNX Runtime's optimizers write this one into models of any opset.
  if (node.op == "LayerNormalization") opset = std::max<int64_t>(opset, 17);
  return find_schema(node.domain, node.op, opset);
}

}  // namespace

class Translator::NodeScope : public Surroundings {
 public:
  NodeScope(Translator& translator, const Scope& scope, std::string node)
      : translator_(&translator), scope_(&scope), node_(std::move(node)) {
    // A loop's body is imported several times, and only the last time counts.
    translator.result_.warnings.erase(node_);
  }

  Operands import(const Body& body, const Operands& arguments) override {
    return import_in(scope_->inner(), body, arguments);
  }

  Operands attempt(const Body& body, const Operands& arguments) override {
    Scope inner = scope_->inner();
    inner.is_attempt = true;
    Operands outputs = import_in(std::move(inner), body, arguments);
    if (std::ranges::any_of(outputs, &Operand::is_guess)) throw Abandoned();
    return outputs;
  }

  bool assume(Expr condition) override {
    constexpr int64_t kOrdinarySize = 32;
    Translation& result = translator_->result_;
    const Expr at_opt = result.imported.opt_sizes.apply(condition);
    if (at_opt.is_constant()) return at_opt != 0;
    merge_origins(result.free_choices, {node_});
    const Expr ordinarily = substitute(at_opt, [&](Expr atom) -> std::optional<Expr> {
      if (atom.kind() != Expr::Kind::Symbol) return std::nullopt;
      return std::clamp(kOrdinarySize, atom.range().min, atom.range().max);
    });
    return (ordinarily != 0) != (std::ranges::count(translator_->reversed_choices_, node_) != 0);
  }

  void warn(std::string message) override {
    translator_->result_.warnings[node_] = std::move(message);
  }

 private:
  Operands import_in(Scope inner, const Body& body, const Operands& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) inner.tensors[body.inputs[i].name] = arguments[i];
    return translator_->import_body(body, inner);
  }

  Translator* translator_;
  const Scope* scope_;
  std::string node_;
};

Operands Translator::dispatch(const ModelNode& node, const Operands& inputs, const Scope& scope) {
  const int64_t opset = scope.opset(node.domain);
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].unreadable == nullptr) continue;
    throw Refusal(text("input {} is {}, which is not supported", i, inputs[i].unreadable->what));
  }
  if (scope.is_standard) return import_standard(node, inputs, opset, scope);
  if (const auto moved = in_plugin_namespace(node, options_->plugins)) {
    return dispatch(*moved, inputs, scope);
  }
  if (const PluginOperator* plugin = find_plugin(node, opset, scope)) {
    return import_annotated(*plugin, node, inputs, scope);
  }
  for (const Definition& function : model_->functions) {
    if (function.domain != node.domain || function.name != node.op) continue;
    if (function.overload != node.overload) continue;
    check_attribute_names(node, function.attributes, "the model's function");
    return call_function(function, node, inputs, scope, false);
  }
  if (const PluginOperator* stock = find_stock(node, opset)) {
    return import_annotated(*stock, node, inputs, scope);
  }
  return import_standard(node, inputs, opset, scope);
}

Operands Translator::import_annotated(const PluginOperator& plugin, const ModelNode& node,
                                      const Operands& inputs, const Scope& scope) {
  Operands outputs = import_plugin(plugin, node, inputs, scope);
  if (const auto doubt = annotations_.check(*scope.body, node, inputs, outputs)) {
    result_.notices.insert(text("node \"{}{}\" ({}): {}", scope.path, node.name,
                                qualified(node.domain, node.op), *doubt));
  }
  return outputs;
}

const PluginOperator* Translator::find_stock(const ModelNode& node, int64_t opset) {
  const auto versions = stock_versions(node.domain, node.op);
  return versions.empty() ? nullptr : &choose_version(versions, node, opset);
}

Operands Translator::import_part(const ModelNode& part, const Operands& inputs,
                                 const Scope& outer) {
  Scope scope = outer.inner();
  scope.calls.push_back(nullptr);
  if (scope.calls.size() > kDeepestCall) throw Refusal("formulas use each other without end");
  const PluginOperator* plugin = find_plugin(part, 1, scope);
  if (plugin == nullptr) plugin = find_stock(part, 1);
  return plugin != nullptr ? import_plugin(*plugin, part, inputs, scope)
                           : import_standard(part, inputs, 1, scope);
}

const PluginOperator* Translator::find_plugin(const ModelNode& node, int64_t opset,
                                              const Scope& scope) {
  if (options_->plugins == nullptr) return nullptr;
  const auto versions = options_->plugins->versions(node.domain, node.op);
  if (versions.empty()) return nullptr;
  const std::optional<Schema> schema = find_schema(node.domain, node.op, opset);
  // Only a plugin that names the standard's domain replaces one of the standard's operators.
  if (schema && versions[0]->domain != node.domain) return nullptr;
  const std::string name = qualified(node.domain, node.op);
  const bool is_built_in = schema && (schema->has_definition || find_row(name) != nullptr);
  if (is_built_in && !options_->plugins->allows_overrides()) {
    result_.notices.insert(
        text("\"{}\" defines {}, which is built in; Tenon's own is used unless you pass "
             "--allow-override",
             versions[0]->library, name));
    return nullptr;
  }
  const PluginOperator& chosen = choose_version(versions, node, opset);
  // A function may use the operator that it overrides, as a formula may.
  const bool is_within =
      chosen.function && std::ranges::count(scope.calls, &chosen.function->definition) != 0;
  return is_built_in && is_within ? nullptr : &chosen;
}

Operands Translator::import_plugin(const PluginOperator& plugin, const ModelNode& node,
                                   const Operands& inputs, const Scope& scope) {
  const auto standard = [&](const ModelNode& part, const Operands& operands, int64_t opset) {
    if (part.domain.empty()) return import_standard(part, operands, opset, scope);
    // It stands in for kernels where no plugin can be asked any more.
    if (plugin.kernels) throw Refusal("a kernel's formula may use only standard operators");
    return import_part(part, operands, scope);
  };
  std::optional<Operands> by_kernels;
  if (plugin.kernels) {
    Call call(graph(), folder_, node, inputs, {}, plugin.version);
    call.origins = {scope.origin_of(node)};
    by_kernels = import_kernel_node(call, plugin, node, kernel_nodes_++, scope.body, standard);
  }
  std::vector<PluginUse>& uses = result_.imported.plugins;
  auto use = std::ranges::find_if(uses, [&](const PluginUse& other) {
    return other.domain == node.domain && other.name == node.op && other.version == plugin.version;
  });
  if (use == uses.end()) use = uses.insert(use, {node.domain, node.op, plugin.version});
  if (plugin.function) {
    return in_plugin(text("the function in \"{}\"", plugin.library), [&] {
      const Definition& function = plugin.function->definition;
      const ModelNode plain = without_plugin_choice(node);
      check_attribute_names(plain, function.attributes, "its definition");
      return call_function(function, plain, inputs, scope, false);
    });
  }
  if (!by_kernels) return expand_formula(plugin, node, inputs, graph(), folder_, standard);
  use->library = std::filesystem::path(plugin.library).filename();
  return *by_kernels;
}

Operands Translator::import_standard(const ModelNode& node, const Operands& inputs, int64_t opset,
                                     const Scope& scope) {
  const std::optional<Schema> schema = schema_of(node, opset);
  const Row* row = find_row(qualified(node.domain, node.op));
  if (!schema || (row == nullptr && !schema->has_definition)) {
    throw Unknown(unknown_operator(node, opset, options_->plugins));
  }
  check_input_count(inputs.size(), schema->least_inputs, schema->most_inputs);
  check_output_count(node, schema->most_outputs);
  check_attribute_names(node, schema->attributes, text("opset {}", opset));
  if (row == nullptr) return call_function(define(node, inputs, opset), node, inputs, scope, true);

  Call call(graph(), folder_, node, inputs, *schema, opset);
  call.origins = {scope.origin_of(node)};
  NodeScope surroundings(*this, scope, scope.path + node.name);
  call.surroundings = &surroundings;
  Operands outputs;
  try {
    outputs = row->import(call);
  } catch (const Error&) {
    merge_origins(result_.wanted_constant, call.wanted_constant);
    throw;
  }
  call.finish(outputs);
  for (Operand& output : outputs) {
    if (output.kind == Operand::Kind::Tensor) output.value = folder_.simplest(call, output.value);
  }
  return outputs;
}

Definition Translator::define(const ModelNode& node, const Operands& inputs, int64_t opset) {
  std::vector<std::optional<TensorType>> types;
  for (const Operand& input : inputs) {
    const bool is_given = input.kind != Operand::Kind::Absent;
    if (is_given && input.kind != Operand::Kind::Tensor) fail("it does not take sequences");
    types.push_back(is_given ? std::optional(graph().type(input.value)) : std::nullopt);
  }
  try {
    return standard_definition(node, opset, types);
  } catch (const Error& error) {
    throw error.within("the standard's definition of it fails");
  }
}

Operands Translator::call_function(const Definition& function, const ModelNode& node,
                                   const Operands& inputs, const Scope& caller, bool is_standard) {
  if (caller.calls.size() >= kDeepestCall || std::ranges::count(caller.calls, &function) != 0) {
    throw Refusal("the function calls itself, or its calls nest too deeply");
  }
  const Body& body = function.body;
  check_input_count(inputs.size(), 0, body.inputs.size());
  if (!is_standard) check_output_count(node, body.outputs.size());
  Attributes arguments = node.attributes;
  arguments.insert(function.defaults.begin(), function.defaults.end());
  Opsets opsets = function.opsets;
  opsets.insert(model_->opsets.begin(), model_->opsets.end());
  Scope scope{&opsets,
              nullptr,
              &arguments,
              caller.origin_of(node),
              caller.path + node.name + "/",
              is_standard,
              caller.calls,
              caller.is_attempt};
  scope.calls.push_back(&function);
  for (size_t i = 0; i < body.inputs.size(); ++i) {
    scope.tensors[body.inputs[i].name] = i < inputs.size() ? inputs[i] : Operand();
  }
  Operands outputs = import_body(body, scope);
  outputs.resize(node.outputs.size());
  return outputs;
}

}  // namespace tenon::importer
