#include "onnx/translator.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <unordered_map>

#include "onnx/annotations.h"
#include "onnx/call_count.h"
#include "onnx/findings.h"
#include "onnx/fixable_inputs.h"
#include "onnx/formula.h"
#include "onnx/function_operator.h"
#include "onnx/inputs.h"
#include "onnx/kernel_node.h"
#include "onnx/nesting.h"
#include "onnx/node_importer.h"
#include "onnx/operators/table.h"
#include "onnx/out_of_scope.h"

namespace tenon::importer {
namespace {

/// The tensors of one graph or function, and how its nodes are to be read.
struct Scope {
  const Opsets* opsets = nullptr;
  /// The graph around a subgraph. A function sees nothing but its arguments.
  const Scope* outer = nullptr;
  /// Within a function: the call's attributes, and the model's node that it all stands for.
  const Attributes* arguments = nullptr;
  std::string origin;
  /// What findings put before the names of its nodes.
  std::string path;
  /// The standard's definitions are no part of the model, so their failures are the caller's.
  bool is_standard = false;
  /// The functions whose calls it lies within, with null for a formula.
  std::vector<const Definition*> calls;
  /// It may never run, so a node that cannot is for its If or Loop to judge.
  bool is_attempt = false;
  std::unordered_map<std::string, Operand> tensors;
  const Body* body = nullptr;

  Scope inner() const {
    return {opsets, this, arguments, origin, path, is_standard, calls, is_attempt};
  }

  std::string origin_of(const ModelNode& node) const { return origin.empty() ? node.name : origin; }

  const Operand* find(const std::string& name) const {
    const auto found = tensors.find(name);
    if (found != tensors.end()) return &found->second;
    return outer != nullptr ? outer->find(name) : nullptr;
  }

  /// Scripts that add a custom node often leave its domain's import out.
  int64_t opset(const std::string& domain) const {
    const auto found = opsets->find(domain);
    if (found == opsets->end() && domain.empty()) {
      throw Refusal("the model imports no opset of the default domain",
                    "add one to its opset_import: an operator's meaning depends on it");
    }
    return found != opsets->end() ? found->second : 1;
  }
};

/// Thrown for an operator that nothing defines.
struct Unknown : Refusal {
  explicit Unknown(Unsupported found)
      : Refusal(found.reason, found.remedy), near_misses(std::move(found.near_misses)) {}
  Names near_misses;
};

/// Thrown for a node whose subgraph has findings, or depends on a node that has.
struct Abandoned : Error {
  Abandoned() : Error("a node of its subgraph cannot be imported") {}
};

template <class Kind>
const Kind* as(const Error& error) {
  return dynamic_cast<const Kind*>(&error);
}

Unsupported finding_for(const ModelNode& node, const Scope& scope, const Error& error) {
  if (const auto* failure = as<NodeFailure>(error)) return failure->finding;
  const std::string name = scope.path + node.name;
  if (error.fault() == Fault::Internal) throw error.within(text("node \"{}\" ({})", name, node.op));
  const auto* unknown = as<Unknown>(error);
  return {node.op,
          node.domain,
          {name},
          error.what(),
          unknown != nullptr ? unknown->near_misses : Names(),
          error.remedy()};
}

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

class Translator {
 public:
  Translator(const Model& model, const ImportOptions& options, Names reversed_choices)
      : model_(&model),
        options_(&options),
        reversed_choices_(std::move(reversed_choices)),
        folder_(result_.imported.graph),
        annotations_(result_.imported.graph) {}

  Translation run() && {
    const Body& body = model_->graph;
    InputShapes inputs = input_shapes(body, options_->profiles);
    result_.imported.opt_sizes = std::move(inputs.opt_sizes);
    result_.imported.input_values = inputs.values;
    Scope scope{&model_->opsets};
    for (size_t i = 0; i < body.inputs.size(); ++i) {
      Operand& input = scope.tensors[body.inputs[i].name];
      input = add_input(body.inputs[i], inputs.shapes[i]);
      if (!inputs.values[i].empty())
        input = with_known_values(graph(), input.value, inputs.values[i]);
      annotations_.name_axes(body.inputs[i], inputs.shapes[i]);
    }
    if (body.outputs.empty()) throw Error("the model has no outputs", "mark a tensor as an output");
    const Operands outputs = import_body(body, scope);
    for (size_t i = 0; i < outputs.size(); ++i) add_output(body.outputs[i].name, outputs[i]);
    return std::move(result_);
  }

 private:
  friend class importer::NodeImporter;

  class NodeScope : public Surroundings {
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
      for (size_t i = 0; i < arguments.size(); ++i)
        inner.tensors[body.inputs[i].name] = arguments[i];
      return translator_->import_body(body, inner);
    }

    Translator* translator_;
    const Scope* scope_;
    std::string node_;
  };

  Graph& graph() { return result_.imported.graph; }

  void refuse_port(const char* role, const std::string& name, const std::string& what) {
    add_finding(result_.findings,
                {role, "", {name}, text("it is {}", what), {}, std::string(remedy_for_port(what))});
  }

  Operand add_input(const Declared& input, const Dims& shape) {
    if (input.dtype) return graph().add_input(input.name, {*input.dtype, shape});
    refuse_port("graph input", input.name, input.other_type);
    return guess({});
  }

  void add_output(const std::string& name, const Operand& output) {
    if (output.is_guess) return;
    const bool is_optional = output.kind == Operand::Kind::Absent || output.presence;
    if (output.kind == Operand::Kind::Tensor && !is_optional) {
      return graph().add_output(name, output.value);
    }
    refuse_port("graph output", name,
                output.unreadable != nullptr ? output.unreadable->what
                : is_optional                ? "an optional that may be empty"
                                             : "a sequence");
  }

  /// Most operators give something like their first input.
  Operand guess(const Operands& inputs) {
    const auto first = std::ranges::find(inputs, Operand::Kind::Tensor, &Operand::kind);
    Operand stand_in = first != inputs.end() ? *first : graph().add(op::Input{}, {});
    stand_in.is_guess = true;
    return stand_in;
  }

  void bind(Scope& scope, const std::string& name, const Operand& operand) {
    scope.tensors[name] = operand;
    const bool is_models = scope.origin.empty() && operand.kind == Operand::Kind::Tensor;
    if (is_models && graph().node(operand.value).name.empty())
      graph().set_name(operand.value, name);
  }

  static Operand look_up(const Scope& scope, const std::string& name, const std::string& reader) {
    if (const Operand* found = scope.find(name)) return *found;
    throw Error(
        text("{} tensor \"{}\", which no input, initializer or node provides", reader, name),
        "the model is malformed: if it was edited, a node was removed or renamed");
  }

  Operands import_body(const Body& body, Scope& scope) {
    scope.body = &body;
    for (const auto& [name, value] : body.initializers) {
      const auto* tensor = std::get_if<Tensor>(&value);
      Operand operand = tensor != nullptr ? graph().add(op::Constant{*tensor}, {}) : Operand();
      operand.unreadable = std::get_if<Unreadable>(&value);
      bind(scope, name, operand);
    }
    for (const ModelNode& node : body.nodes)
      import_node(with_arguments(node, scope.arguments), scope);
    Operands outputs;
    for (const Declared& output : body.outputs) {
      outputs.push_back(look_up(scope, output.name, "an output is"));
    }
    return outputs;
  }

  void import_node(const ModelNode& node, Scope& scope) {
    const std::string reader = text("node \"{}{}\" ({}) reads", scope.path, node.name, node.op);
    Operands inputs;
    for (const std::string& name : node.inputs) {
      inputs.push_back(name.empty() ? Operand() : look_up(scope, name, reader));
    }
    const bool guessing = std::ranges::any_of(inputs, &Operand::is_guess);
    const size_t first_node = graph().size();
    Operands outputs;
    try {
      outputs = dispatch(node, inputs, scope);
    } catch (const Error& error) {
      if (scope.is_standard) throw error.within(text("its definition's {}", node.op));
      // A stand-in may well have the wrong type or shape, which is no fault of this node.
      const bool is_refusal = as<Refusal>(error) != nullptr;
      if (is_refusal || (!guessing && as<Abandoned>(error) == nullptr)) {
        Unsupported finding = finding_for(node, scope, error);
        // A remedy marks a limit of Tenon's. Without one, it is the model that fails here.
        if (scope.is_attempt && !is_refusal && finding.remedy.empty()) throw NodeFailure(finding);
        if (!is_refusal) offer_constants(finding, inputs, first_node);
        add_finding(result_.findings, std::move(finding));
      }
      survey_subgraphs(node, scope);
      outputs.assign(node.outputs.size(), guess(inputs));
    }
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i].empty()) continue;
      outputs[i].is_guess |= guessing;
      bind(scope, node.outputs[i], outputs[i]);
    }
  }

  /// A node may fail only because a size that it needs to know is read at run time.
  void offer_constants(Unsupported& finding, const Operands& inputs, size_t first_node) {
    if (finding.remedy.find("--constant") != std::string::npos) return;
    Values tensors;
    for (const Operand& input : inputs) {
      if (input.kind == Operand::Kind::Tensor) tensors.push_back(input.value);
    }
    const Names names = inputs_read_as_sizes(graph(), tensors, first_node);
    if (names.empty()) return;
    merge_origins(result_.wanted_constant, names);
    finding.remedy += (finding.remedy.empty() ? "" : "\nor ") + advice_to_fix(names);
  }

  /// Looks for more findings in the subgraphs of a node that failed.
  void survey_subgraphs(const ModelNode& node, const Scope& scope) {
    for (const Body* body : subgraphs(node)) {
      // The nodes around it fail in turn, and would double the work at each level.
      if (!surveyed_.emplace(body, scope.path).second) continue;
      Scope inner = scope.inner();
      inner.is_attempt = false;
      for (const Declared& input : body->inputs) inner.tensors[input.name] = guess({});
      for (const std::string& name : body->captures) {
        if (const Operand* captured = scope.find(name)) inner.tensors[name] = guess({*captured});
      }
      import_body(*body, inner);
    }
  }

  Operands dispatch(const ModelNode& node, const Operands& inputs, const Scope& scope) {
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

  Operands import_annotated(const PluginOperator& plugin, const ModelNode& node,
                            const Operands& inputs, const Scope& scope) {
    Operands outputs = import_plugin(plugin, node, inputs, scope);
    if (const auto doubt = annotations_.check(*scope.body, node, inputs, outputs)) {
      result_.notices.insert(text("node \"{}{}\" ({}): {}", scope.path, node.name,
                                  qualified(node.domain, node.op), *doubt));
    }
    return outputs;
  }

  static const PluginOperator* find_stock(const ModelNode& node, int64_t opset) {
    const auto versions = stock_versions(node.domain, node.op);
    return versions.empty() ? nullptr : &choose_version(versions, node, opset);
  }

  /// A plugin's operator within a formula. It is taken in version 1, unless `part` says which.
  Operands import_part(const ModelNode& part, const Operands& inputs, const Scope& outer) {
    Scope scope = outer.inner();
    scope.calls.push_back(nullptr);
    if (scope.calls.size() > kDeepestCall) throw Refusal("formulas use each other without end");
    const PluginOperator* plugin = find_plugin(part, 1, scope);
    if (plugin == nullptr) plugin = find_stock(part, 1);
    return plugin != nullptr ? import_plugin(*plugin, part, inputs, scope)
                             : import_standard(part, inputs, 1, scope);
  }

  const PluginOperator* find_plugin(const ModelNode& node, int64_t opset, const Scope& scope) {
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

  Operands import_plugin(const PluginOperator& plugin, const ModelNode& node,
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
      return other.domain == node.domain && other.name == node.op &&
             other.version == plugin.version;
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

  Operands import_standard(const ModelNode& node, const Operands& inputs, int64_t opset,
                           const Scope& scope) {
    const std::optional<Schema> schema = schema_of(node, opset);
    const Row* row = find_row(qualified(node.domain, node.op));
    if (!schema || (row == nullptr && !schema->has_definition)) {
      throw Unknown(unknown_operator(node, opset, options_->plugins));
    }
    check_input_count(inputs.size(), schema->least_inputs, schema->most_inputs);
    check_output_count(node, schema->most_outputs);
    check_attribute_names(node, schema->attributes, text("opset {}", opset));
    if (row == nullptr)
      return call_function(define(node, inputs, opset), node, inputs, scope, true);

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

  Definition define(const ModelNode& node, const Operands& inputs, int64_t opset) {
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

  Operands call_function(const Definition& function, const ModelNode& node, const Operands& inputs,
                         const Scope& caller, bool is_standard) {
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

  std::set<std::pair<const Body*, std::string>> surveyed_;
  const Model* model_;
  const ImportOptions* options_;
  Names reversed_choices_;
  Translation result_;
  Folder folder_;
  Annotations annotations_;
  int64_t kernel_nodes_ = 0;
};

/// How badly a translation fits: its failed nodes, then its outputs of another rank than declared.
std::pair<size_t, size_t> faults_of(const Translation& translation, const Model& model) {
  size_t nodes = 0;
  for (const Unsupported& finding : translation.findings) nodes += finding.nodes.size();
  const Graph& graph = translation.imported.graph;
  size_t outputs = 0;
  for (const Port& port : graph.outputs()) {
    const auto& shape = std::ranges::find(model.graph.outputs, port.name, &Declared::name)->shape;
    if (shape && shape->size() != graph.shape(port.value).size()) ++outputs;
  }
  return {nodes, outputs};
}

}  // namespace

Translation translate(const Model& model, const ImportOptions& options) {
  check_expansion(model);
  constexpr size_t kMostTrials = 32;
  Names reversed;
  Translation best = Translator(model, options, reversed).run();
  // Where either branch of an If could be built, what follows it shows which one is meant.
  for (size_t i = 0; i < std::min(best.free_choices.size(), kMostTrials); ++i) {
    const std::pair<size_t, size_t> faults = faults_of(best, model);
    if (faults.first == 0 && faults.second == 0) break;
    reversed.push_back(best.free_choices[i]);
    Translation other = Translator(model, options, reversed).run();
    if (faults_of(other, model) < faults) {
      best = std::move(other);
    } else {
      reversed.pop_back();
    }
  }
  return best;
}

struct NodeImporter::State {
  Model model;
  ImportOptions options;
  Translator translator{model, options, {}};
};

NodeImporter::NodeImporter(Model model, const PluginRegistry* plugins)
    : state_(new State{std::move(model), {.plugins = plugins}}) {}
NodeImporter::~NodeImporter() = default;

Graph& NodeImporter::graph() const { return state_->translator.graph(); }
Folder& NodeImporter::folder() const { return state_->translator.folder_; }

NodeImporter::Outcome NodeImporter::import(const ModelNode& node, const Opsets& opsets,
                                           Tensors tensors) const {
  Translation& result = state_->translator.result_;
  result.findings.clear();
  result.warnings.clear();
  result.free_choices.clear();
  const Scope scope{.opsets = &opsets, .tensors = std::move(tensors), .body = &state_->model.graph};
  Operands inputs;
  for (const std::string& name : node.inputs) {
    inputs.push_back(name.empty() ? Operand() : scope.tensors.at(name));
  }
  Operands outputs = state_->translator.dispatch(node, inputs, scope);
  if (!result.findings.empty()) throw Error(describe(result.findings));
  return {std::move(outputs), !result.warnings.empty()};
}

Operands NodeImporter::import_standard(const ModelNode& node, const Operands& inputs,
                                       int64_t opset) const {
  return state_->translator.import_standard(node, inputs, opset, {&state_->model.opsets});
}

const PluginOperator* NodeImporter::plugin_for(const ModelNode& node, int64_t opset) const {
  return state_->translator.find_plugin(node, opset, {});
}

}  // namespace tenon::importer
