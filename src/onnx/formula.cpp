#include "onnx/formula.h"

#include "onnx/operators/table.h"
#include "plugin/abi.h"
#include "plugin/kernel_operator.h"

namespace tenon::importer {
namespace {

constexpr std::string_view kVersionAttribute = "plugin_version";
constexpr std::string_view kNamespaceAttribute = "plugin_namespace";

Attribute attribute_of(const Setting& setting) {
  switch (setting.kind) {
    case TENON_ATTRIBUTE_INT:
      return setting.value.at(0).integer;
    case TENON_ATTRIBUTE_FLOAT:
      return setting.value.at(0).real;
    case TENON_ATTRIBUTE_STRING:
      return strings_of(setting).front();
    case TENON_ATTRIBUTE_INTS:
      return setting.value.to_integers();
    case TENON_ATTRIBUTE_FLOATS:
      return setting.value.to_doubles();
    case TENON_ATTRIBUTE_STRINGS:
      return strings_of(setting);
    default:
      return setting.value;
  }
}

struct SettingMaker {
  const std::string& name;

  Setting integers(int64_t kind, const Ints& list) const {
    return {name, kind, Tensor::from_integers(DType::I64, {std::ssize(list)}, list)};
  }
  Setting reals(int64_t kind, const std::vector<double>& list) const {
    return {name, kind, Tensor::from_doubles(DType::F64, {std::ssize(list)}, list)};
  }

  Setting operator()(const int64_t& value) const { return integers(TENON_ATTRIBUTE_INT, {value}); }
  Setting operator()(const double& value) const { return reals(TENON_ATTRIBUTE_FLOAT, {value}); }
  Setting operator()(const Ints& list) const { return integers(TENON_ATTRIBUTE_INTS, list); }
  Setting operator()(const std::vector<double>& list) const {
    return reals(TENON_ATTRIBUTE_FLOATS, list);
  }
  Setting operator()(const std::string& string) const {
    return setting_of(name, TENON_ATTRIBUTE_STRING, {string});
  }
  Setting operator()(const Names& list) const {
    return setting_of(name, TENON_ATTRIBUTE_STRINGS, list);
  }
  Setting operator()(const Tensor& tensor) const { return {name, TENON_ATTRIBUTE_TENSOR, tensor}; }
  template <class Other>
  Setting operator()(const Other& /*graph_or_unreadable*/) const {
    throw Refusal(text("attribute \"{}\" is of a kind that plugins cannot read", name));
  }
};

class Expansion : public TenonBuilder, public Exposing<Expansion, TenonBuilder> {
 public:
  Expansion(const TenonFormula& formula, const ModelNode& node,
            const std::vector<Setting>& settings, Graph& graph, Folder& folder,
            const StandardImporter& standard)
      : TenonBuilder{},
        formula_(&formula),
        node_(&node),
        graph_(&graph),
        folder_(&folder),
        standard_(&standard),
        attributes_(settings) {
    struct_size = sizeof(TenonBuilder);
    output_count = node.outputs.size();
    attribute = exposed<&Expansion::on_attribute, nullptr>;
    type = exposed<&Expansion::on_type, 0>;
    rank = exposed<&Expansion::on_rank, 0>;
    size = exposed<&Expansion::on_size, -1>;
    constant = exposed<&Expansion::on_constant, TENON_NO_VALUE>;
    emit = exposed<&Expansion::on_emit, TENON_FAILED>;
    finish = exposed<&Expansion::on_finish, TENON_FAILED>;
    fail = exposed<&Expansion::on_fail, TENON_FAILED>;
    require = exposed<&Expansion::on_require, TENON_FAILED>;
  }

  Operands run(const Operands& operands) {
    std::vector<TenonValue> handles;
    for (const Operand& operand : operands) handles.push_back(handle(operand));
    input_count = handles.size();
    inputs = handles.data();
    call([&] { return formula_->expand(this, formula_->user_data); });
    if (outputs_.size() < output_count) {
      throw Refusal(
          text("it gives {} outputs, and the node has {}", outputs_.size(), output_count));
    }
    return outputs_;
  }

  void require_all_read(const std::vector<Setting>& settings, bool is_stock) const {
    for (const Setting& setting : settings) {
      if (asked_.contains(setting.name)) continue;
      if (is_stock) {
        throw Refusal(text("attribute \"{}\" is not supported", setting.name),
                      "export the model without it, or define the operator in a plugin");
      }
      throw Refusal(text("it never reads the node's attribute \"{}\"", setting.name),
                    text("read it from a tenon::Node parameter; if it makes no difference, "
                         "node.has(\"{}\") accepts it",
                         setting.name));
    }
  }

 private:
  TenonValue handle(const Operand& operand) {
    if (operand.kind == Operand::Kind::Absent) return TENON_NO_VALUE;
    if (operand.kind == Operand::Kind::Sequence) throw Error("formulas cannot handle sequences");
    values_.push_back(operand.value);
    return static_cast<TenonValue>(values_.size());
  }

  Value value(TenonValue handle) const {
    if (handle == TENON_NO_VALUE || handle > values_.size()) {
      throw Error("it used a value that is absent, or that belongs to another node");
    }
    return values_[handle - 1];
  }

  const TenonAttribute* on_attribute(const char* name) {
    asked_.insert(copied(name));
    return attributes_.find(name);
  }

  TenonType on_type(TenonValue x) const { return to_abi(graph_->dtype(value(x))); }
  size_t on_rank(TenonValue x) const { return graph_->shape(value(x)).size(); }
  int64_t on_size(TenonValue x, int64_t axis) const {
    const Dims& shape = graph_->shape(value(x));
    return shape[normal_axis(axis, std::ssize(shape))].constant().value_or(-1);
  }

  TenonValue on_constant(const TenonTensor* given, TenonType wanted) {
    const Tensor original = copied(given);
    const Tensor converted = original.cast(from_abi(wanted));
    for (int64_t i = 0; i < original.size() && !is_float(converted.dtype()); ++i) {
      if (converted.at(i).to_double() == original.at(i).to_double()) continue;
      throw Error(
          text("the constant {} does not fit {}", original.at(i).to_double(), converted.dtype()),
          "a literal takes its operand's type: cast the operand first");
    }
    return handle(graph_->add(op::Constant{converted}, {}));
  }

  TenonStatus on_emit(const TenonOperation* given, TenonValue* results) {
    const TenonOperation operation = read_sized(given, "TenonOperation");
    if (results == nullptr) throw Error("it gave `emit` no place for the outputs");
    ModelNode node{.name = node_->name, .op = copied(operation.op)};
    if (const size_t colons = node.op.rfind("::"); colons != std::string::npos) {
      node.domain = node.op.substr(0, colons);
      node.op.erase(0, colons + 2);
    }
    node.outputs.assign(operation.output_count, "wanted");
    for (const auto* attribute : copied<const TenonAttribute*>(
             static_cast<const void*>(operation.attributes), operation.attribute_count)) {
      const Setting setting = copied(attribute);
      node.attributes[setting.name] = attribute_of(setting);
    }
    Operands operands;
    for (const TenonValue input : copied<TenonValue>(operation.inputs, operation.input_count)) {
      operands.push_back(input == TENON_NO_VALUE ? Operand() : value(input));
    }
    try {
      const Operands made = (*standard_)(node, operands, formula_->opset);
      for (size_t i = 0; i < operation.output_count; ++i) results[i] = handle(made[i]);
    } catch (const Error& error) {
      throw error.within(node.op);
    }
    return TENON_OK;
  }

  TenonStatus on_require(TenonValue condition, const char* message) {
    Call check(*graph_, *folder_, *node_, {}, {}, formula_->opset);
    check.origins = {node_->name};
    const Value flags = check.cast(check.cast(value(condition), DType::Bool), DType::I64);
    for (const Expr flag : folder_->read(check, flags, {0, 1})) {
      check.require(flag, copied(message), {});
    }
    return TENON_OK;
  }

  TenonStatus on_finish(const TenonValue* results, size_t count) {
    outputs_.clear();
    for (const TenonValue result : copied<TenonValue>(results, count)) {
      outputs_.emplace_back(value(result));
    }
    return TENON_OK;
  }

  const TenonFormula* formula_;
  const ModelNode* node_;
  Graph* graph_;
  Folder* folder_;
  const StandardImporter* standard_;
  AttributeViews attributes_;
  Values values_;
  std::set<std::string> asked_;
  Operands outputs_;
};

/// TensorRT's models give it as a string.
std::optional<std::string> requested_version(const ModelNode& node) {
  const auto found = node.attributes.find(kVersionAttribute);
  if (found == node.attributes.end()) return std::nullopt;
  if (const auto* number = std::get_if<int64_t>(&found->second)) return std::to_string(*number);
  if (const auto* string = std::get_if<std::string>(&found->second)) return *string;
  throw Refusal(text("attribute \"{}\" must be an integer or a string", kVersionAttribute));
}

}  // namespace

std::vector<const PluginOperator*> stock_versions(const std::string& domain,
                                                  const std::string& op) {
  if (first_opset(domain, op) || find_row(qualified(domain, op)) != nullptr) return {};
  return PluginRegistry::stock().versions(domain, op);
}

const PluginOperator& choose_version(const std::vector<const PluginOperator*>& versions,
                                     const ModelNode& node, int64_t opset) {
  const std::optional<std::string> requested = requested_version(node);
  const PluginOperator* chosen = nullptr;
  std::vector<std::string> known;
  std::string implied = text("{} or earlier", opset);
  for (const PluginOperator* plugin : versions) {
    const bool is_named = plugin->kernels && !plugin->kernels->version_name.empty();
    known.push_back(is_named ? plugin->kernels->version_name : std::to_string(plugin->version));
    if (is_named) implied = "1";
    if (requested || is_named ? requested.value_or("1") == known.back()
                              : plugin->version <= opset) {
      chosen = plugin;
    }
  }
  if (chosen != nullptr) return *chosen;
  throw Refusal(
      text("it asks for version {}, and the loaded plugins have {}", requested.value_or(implied),
           join(known)),
      text("load a plugin of that version, or set the node's \"{}\" attribute", kVersionAttribute));
}

std::optional<ModelNode> in_plugin_namespace(const ModelNode& node, const PluginRegistry* plugins) {
  const auto found = node.attributes.find(kNamespaceAttribute);
  if (plugins == nullptr || found == node.attributes.end()) return std::nullopt;
  const auto* name = std::get_if<std::string>(&found->second);
  if (name == nullptr || name->empty() || *name == node.domain) return std::nullopt;
  const auto versions = plugins->versions(*name, node.op);
  if (versions.empty() || versions[0]->domain != *name) return std::nullopt;
  ModelNode moved = node;
  moved.domain = *name;
  return moved;
}

std::string place_of(const PluginOperator& plugin, std::string_view kind) {
  return plugin.is_stock ? "the stock operator" : text("the {} in \"{}\"", kind, plugin.library);
}

ModelNode without_plugin_choice(ModelNode node) {
  node.attributes.erase(std::string(kVersionAttribute));
  node.attributes.erase(std::string(kNamespaceAttribute));
  return node;
}

std::vector<Setting> settings_of(const ModelNode& node) {
  const ModelNode plain = without_plugin_choice(node);
  std::vector<Setting> settings;
  for (const auto& [name, value] : plain.attributes) {
    settings.push_back(std::visit(SettingMaker{name}, value));
  }
  return settings;
}

Operands expand_formula(const PluginOperator& plugin, const ModelNode& node,
                        const Operands& operands, Graph& graph, Folder& folder,
                        const StandardImporter& standard) {
  const TenonFormula& formula = *plugin.formula;
  return in_plugin(place_of(plugin, "formula"), [&] {
    check_input_count(operands.size(), formula.min_inputs, formula.max_inputs);
    std::vector<Setting> settings = settings_of(node);
    if (plugin.kernels) settings = plugin.kernels->complete(settings);
    Expansion expansion(formula, node, settings, graph, folder, standard);
    Operands outputs;
    try {
      outputs = expansion.run(operands);
    } catch (const Error& error) {
      if (!plugin.is_stock || !error.remedy().empty() || error.fault() == Fault::Internal) throw;
      throw Error(error.what(),
                  "docs/stock-operators.md says what it takes; a plugin can replace it");
    }
    if (!plugin.kernels) expansion.require_all_read(settings, plugin.is_stock);
    return outputs;
  });
}

}  // namespace tenon::importer
