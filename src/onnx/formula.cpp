#include "onnx/formula.h"

#include "plugin/boundary.h"
#include "tenon/plugin.h"

namespace tenon::importer {
namespace {

constexpr std::string_view kVersionAttribute = "plugin_version";

DType known_type(TenonType type) {
  const std::optional<DType> dtype = dtype_of_code(type);
  if (!dtype) fail("{} is not a supported element type", name_of_type_code(type));
  return *dtype;
}

template <class T>
std::vector<T> copied(const void* values, size_t count) {
  if (values == nullptr && count != 0) fail("it passed a null pointer for {} values", count);
  return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
}

std::string copied(const char* string) {
  if (string == nullptr) fail("it passed a null pointer for a string");
  return string;
}

Tensor copied(const TenonTensor* given) {
  const TenonTensor view = read_sized(given, "TenonTensor");
  Tensor tensor(known_type(view.type), copied<int64_t>(view.shape, view.rank));
  std::ranges::copy(copied<char>(view.data, tensor.bytes()),
                    tensor.mutable_elements<char>().begin());
  return tensor;
}

Attribute copied(const TenonAttribute& view) {
  switch (view.kind) {
    case TENON_ATTRIBUTE_INT:
      return copied<int64_t>(view.values, 1)[0];
    case TENON_ATTRIBUTE_FLOAT:
      return copied<double>(view.values, 1)[0];
    case TENON_ATTRIBUTE_STRING:
      return copied(copied<const char*>(view.values, 1)[0]);
    case TENON_ATTRIBUTE_TENSOR:
      return copied(static_cast<const TenonTensor*>(view.values));
    case TENON_ATTRIBUTE_INTS:
      return copied<int64_t>(view.values, view.count);
    case TENON_ATTRIBUTE_FLOATS:
      return copied<double>(view.values, view.count);
    case TENON_ATTRIBUTE_STRINGS: {
      Names strings;
      for (const char* string : copied<const char*>(view.values, view.count)) {
        strings.push_back(copied(string));
      }
      return strings;
    }
    default:
      fail("attribute \"{}\" has the unknown kind {}", copied(view.name), view.kind);
  }
}

/// An attribute as a plugin sees it. It points into itself, and into the attribute.
class AttributeView {
 public:
  AttributeView(const std::string& name, const Attribute& attribute)
      : view{sizeof view, name.c_str(), 0, 1, nullptr} {
    std::visit([this](const auto& value) { point_at(value); }, attribute);
  }
  AttributeView(const AttributeView&) = delete;
  AttributeView& operator=(const AttributeView&) = delete;

  TenonAttribute view;

 private:
  void set(int32_t kind, const void* values, size_t count = 1) {
    view = {sizeof view, view.name, kind, count, values};
  }
  void point_at(const int64_t& value) { set(TENON_ATTRIBUTE_INT, &value); }
  void point_at(const double& value) { set(TENON_ATTRIBUTE_FLOAT, &value); }
  void point_at(const Ints& list) { set(TENON_ATTRIBUTE_INTS, list.data(), list.size()); }
  void point_at(const std::vector<double>& list) {
    set(TENON_ATTRIBUTE_FLOATS, list.data(), list.size());
  }
  void point_at(const std::string& string) {
    strings_ = {string.c_str()};
    set(TENON_ATTRIBUTE_STRING, static_cast<const void*>(strings_.data()));
  }
  void point_at(const Names& list) {
    for (const std::string& string : list) strings_.push_back(string.c_str());
    set(TENON_ATTRIBUTE_STRINGS, static_cast<const void*>(strings_.data()), list.size());
  }
  void point_at(const Tensor& tensor) {
    tensor_ = {sizeof tensor_, code_of_dtype(tensor.dtype()), tensor.shape().size(),
               tensor.shape().data(), tensor.data()};
    set(TENON_ATTRIBUTE_TENSOR, &tensor_);
  }
  template <class Other>
  void point_at(const Other& /*graph_or_unreadable*/) {
    throw Refusal(text("attribute \"{}\" is of a kind that plugins cannot read", view.name));
  }

  std::vector<const char*> strings_;
  TenonTensor tensor_{};
};

class Expansion : private TenonBuilder {
 public:
  Expansion(const TenonFormula& formula, const ModelNode& node, Graph& graph,
            const StandardImporter& standard)
      : TenonBuilder{}, formula_(&formula), node_(&node), graph_(&graph), standard_(&standard) {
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
  }

  Operands run(const Operands& operands) {
    std::vector<TenonValue> handles;
    for (const Operand& operand : operands) handles.push_back(handle(operand));
    input_count = handles.size();
    inputs = handles.data();
    if (boundary_.enter([&] { return formula_->expand(this, formula_->user_data); }) != TENON_OK) {
      throw Error("it failed, and did not say why");
    }
    if (outputs_.size() < output_count) {
      throw Refusal(
          text("it gives {} outputs, and the node has {}", outputs_.size(), output_count));
    }
    for (const auto& [name, value] : node_->attributes) {
      if (views_.contains(name) || name == kVersionAttribute || name == "plugin_namespace")
        continue;
      throw Refusal(text("it never reads the node's attribute \"{}\"", name),
                    text("read it from a tenon::Node parameter; if it makes no difference, "
                         "node.has(\"{}\") accepts it",
                         name));
    }
    return outputs_;
  }

 private:
  /// The table's entry for a member function.
  template <auto Member, auto Failed, class Result, class... Arguments>
  static Result exposed(TenonBuilder* builder, Arguments... arguments) {
    auto& self = *static_cast<Expansion*>(builder);
    return self.boundary_.guard<Result>(Failed, [&] { return (self.*Member)(arguments...); });
  }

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
    const auto found = node_->attributes.find(copied(name));
    if (found == node_->attributes.end()) return nullptr;
    return &views_.try_emplace(found->first, found->first, found->second).first->second.view;
  }

  TenonType on_type(TenonValue x) const { return code_of_dtype(graph_->dtype(value(x))); }
  size_t on_rank(TenonValue x) const { return graph_->shape(value(x)).size(); }
  int64_t on_size(TenonValue x, int64_t axis) const {
    const Dims& shape = graph_->shape(value(x));
    return shape[normal_axis(axis, std::ssize(shape))].constant().value_or(-1);
  }

  TenonValue on_constant(const TenonTensor* given, TenonType wanted) {
    const Tensor original = copied(given);
    const Tensor converted = original.cast(known_type(wanted));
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
    node.outputs.assign(operation.output_count, "wanted");
    for (const auto* attribute : copied<const TenonAttribute*>(
             static_cast<const void*>(operation.attributes), operation.attribute_count)) {
      const TenonAttribute view = read_sized(attribute, "TenonAttribute");
      node.attributes[copied(view.name)] = copied(view);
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

  TenonStatus on_finish(const TenonValue* results, size_t count) {
    outputs_.clear();
    for (const TenonValue result : copied<TenonValue>(results, count)) {
      outputs_.emplace_back(value(result));
    }
    return TENON_OK;
  }

  // NOLINTNEXTLINE(*-member-functions-to-static): the table is made of members.
  TenonStatus on_fail(const char* message) { throw Error(copied(message)); }

  const TenonFormula* formula_;
  const ModelNode* node_;
  Graph* graph_;
  const StandardImporter* standard_;
  Boundary boundary_;
  Values values_;
  std::map<std::string, AttributeView> views_;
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

const PluginOperator& choose_version(const std::vector<const PluginOperator*>& versions,
                                     const ModelNode& node, int64_t opset) {
  const std::optional<std::string> requested = requested_version(node);
  const PluginOperator* chosen = nullptr;
  Ints known;
  for (const PluginOperator* plugin : versions) {
    known.push_back(plugin->version);
    if (requested ? *requested == std::to_string(plugin->version) : plugin->version <= opset) {
      chosen = plugin;
    }
  }
  if (chosen != nullptr) return *chosen;
  throw Refusal(
      text("it asks for version {}, and the loaded plugins have {}",
           requested.value_or(text("{} or earlier", opset)), join(known)),
      text("load a plugin of that version, or set the node's \"{}\" attribute", kVersionAttribute));
}

Operands expand_formula(const PluginOperator& plugin, const ModelNode& node,
                        const Operands& operands, Graph& graph, const StandardImporter& standard) {
  const TenonFormula& formula = *plugin.formula;
  const std::string place = text("the formula in \"{}\"", plugin.library);
  try {
    check_input_count(operands.size(), formula.min_inputs, formula.max_inputs);
    return Expansion(formula, node, graph, standard).run(operands);
  } catch (const Refusal& refusal) {
    throw Refusal(refusal.within(place).what(), refusal.remedy());
  } catch (const Error& error) {
    throw error.within(place);
  }
}

}  // namespace tenon::importer
