// ModelProto and what it contains.
#include <algorithm>
#include <set>

#include "base/error.h"
#include "onnx/proto/convert.h"

namespace tenon::importer {
namespace {

using onnx::AttributeProto;

std::string canonical_domain(const std::string& domain) {
  return domain == "ai.onnx" ? "" : domain;
}

Declared convert_port(const onnx::ValueInfoProto& proto) {
  Declared port{proto.name()};
  const onnx::TypeProto& type = proto.type();
  if (!type.has_tensor_type()) {
    port.other_type = type.has_sequence_type()        ? "a sequence"
                      : type.has_optional_type()      ? "an optional"
                      : type.has_map_type()           ? "a map"
                      : type.has_sparse_tensor_type() ? "a sparse tensor"
                                                      : "of no declared type";
    return port;
  }
  const auto& tensor = type.tensor_type();
  port.dtype = dtype_of_code(tensor.elem_type());
  if (!port.dtype) port.other_type = "a tensor of " + name_of_type_code(tensor.elem_type());
  if (!tensor.has_shape()) return port;
  port.shape.emplace();
  for (const auto& axis : tensor.shape().dim()) {
    // Several exporters write -1 for a dynamic axis.
    const bool fixed = axis.has_dim_value() && axis.dim_value() >= 0;
    port.shape->push_back(
        {fixed ? std::optional(axis.dim_value()) : std::nullopt, axis.dim_param()});
  }
  return port;
}

void list_nodes(Nodes& nodes, std::vector<onnx::NodeProto*>& all) {
  for (onnx::NodeProto& node : nodes) all.push_back(&node);
  for (onnx::NodeProto& node : nodes) {
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) list_nodes(*attribute.mutable_g()->mutable_node(), all);
    }
  }
}

void name_nodes(Nodes& nodes) {
  for (const auto& [node, name] : missing_names(nodes)) node->set_name(name);
}

Body convert_graph(onnx::GraphProto& proto, ExternalData& files) {
  Body body;
  for (auto& tensor : *proto.mutable_initializer()) {
    body.initializers.push_back({tensor.name(), convert(tensor, files)});
  }
  for (auto& tensor : *proto.mutable_sparse_initializer()) {
    body.initializers.push_back({tensor.values().name(), convert(tensor, files)});
  }
  std::set<std::string_view> initialized;
  for (const Initializer& initializer : body.initializers) initialized.insert(initializer.name);
  for (const auto& input : proto.input()) {
    if (!initialized.contains(input.name())) body.inputs.push_back(convert_port(input));
  }
  for (const auto& output : proto.output()) body.outputs.push_back(convert_port(output));
  for (const auto& tensor : proto.value_info()) body.annotations.push_back(convert_port(tensor));
  for (auto& node : *proto.mutable_node()) body.nodes.push_back(convert(node, files));
  arrange(body);
  return body;
}

/// The oldest files leave `type` out.
AttributeProto::AttributeType type_of(const AttributeProto& proto) {
  if (proto.type() != AttributeProto::UNDEFINED) return proto.type();
  if (proto.has_i()) return AttributeProto::INT;
  if (proto.has_f()) return AttributeProto::FLOAT;
  if (proto.has_s()) return AttributeProto::STRING;
  if (proto.has_t()) return AttributeProto::TENSOR;
  if (proto.floats_size() > 0) return AttributeProto::FLOATS;
  return proto.ints_size() > 0 ? AttributeProto::INTS : AttributeProto::UNDEFINED;
}

Attribute as_attribute(const std::variant<Tensor, Unreadable>& tensor) {
  return std::visit([](const auto& held) { return Attribute(held); }, tensor);
}

}  // namespace

Opsets convert_opsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports) {
  Opsets opsets;
  for (const auto& entry : imports) opsets[canonical_domain(entry.domain())] = entry.version();
  return opsets;
}

std::vector<std::pair<onnx::NodeProto*, std::string>> missing_names(Nodes& nodes) {
  std::vector<onnx::NodeProto*> all;
  list_nodes(nodes, all);
  std::set<std::string> taken{""};
  std::vector<size_t> nameless;
  for (size_t i = 0; i < all.size(); ++i) {
    if (!taken.insert(all[i]->name()).second) nameless.push_back(i);
  }
  std::vector<std::pair<onnx::NodeProto*, std::string>> names;
  for (const size_t i : nameless) {
    std::string name =
        text("{}_{}", all[i]->name().empty() ? all[i]->op_type() : all[i]->name(), i);
    while (!taken.insert(name).second) name += '_';
    names.emplace_back(all[i], std::move(name));
  }
  return names;
}

Attribute convert(AttributeProto& proto, ExternalData& files) {
  if (!proto.ref_attr_name().empty()) return AttributeReference{proto.ref_attr_name()};
  switch (type_of(proto)) {
    case AttributeProto::INT:
      return proto.i();
    case AttributeProto::FLOAT:
      return static_cast<double>(proto.f());
    case AttributeProto::STRING:
      return proto.s();
    case AttributeProto::INTS:
      return Ints(proto.ints().begin(), proto.ints().end());
    case AttributeProto::FLOATS:
      return std::vector<double>(proto.floats().begin(), proto.floats().end());
    case AttributeProto::STRINGS:
      return Names(proto.strings().begin(), proto.strings().end());
    case AttributeProto::TENSOR:
      return as_attribute(convert(*proto.mutable_t(), files));
    case AttributeProto::SPARSE_TENSOR:
      return as_attribute(convert(*proto.mutable_sparse_tensor(), files));
    case AttributeProto::GRAPH:
      return std::make_shared<const Body>(convert_graph(*proto.mutable_g(), files));
    default:
      return Unreadable{text("of kind {}", AttributeProto::AttributeType_Name(proto.type()))};
  }
}

ModelNode convert(onnx::NodeProto& proto, ExternalData& files) {
  ModelNode node{proto.name(),
                 canonical_domain(proto.domain()),
                 proto.op_type(),
                 proto.overload(),
                 {proto.input().begin(), proto.input().end()},
                 {proto.output().begin(), proto.output().end()}};
  try {
    for (AttributeProto& attribute : *proto.mutable_attribute()) {
      if (!node.attributes.emplace(attribute.name(), convert(attribute, files)).second) {
        fail("attribute \"{}\" is given twice", attribute.name());
      }
    }
  } catch (const Error& error) {
    throw error.within(text("node \"{}\" ({})", node.name, node.op));
  }
  return node;
}

Definition convert(onnx::FunctionProto& proto, ExternalData& files) {
  name_nodes(*proto.mutable_node());
  Definition function{canonical_domain(proto.domain()),
                      proto.name(),
                      proto.overload(),
                      convert_opsets(proto.opset_import()),
                      {proto.attribute().begin(), proto.attribute().end()}};
  for (AttributeProto& attribute : *proto.mutable_attribute_proto()) {
    function.attributes.push_back(attribute.name());
    function.defaults.emplace(attribute.name(), convert(attribute, files));
  }
  Body& body = function.body;
  for (const std::string& input : proto.input()) body.inputs.push_back({input});
  for (const std::string& output : proto.output()) body.outputs.push_back({output});
  for (auto& node : *proto.mutable_node()) body.nodes.push_back(convert(node, files));
  arrange(body);
  return function;
}

Model convert(onnx::ModelProto& proto, ExternalData& files) {
  name_nodes(*proto.mutable_graph()->mutable_node());
  Model model{proto.producer_name(), proto.ir_version(), convert_opsets(proto.opset_import()),
              convert_graph(*proto.mutable_graph(), files)};
  if (!proto.producer_version().empty()) model.producer += " " + proto.producer_version();
  // Opset imports came with IR version 3.
  if (model.ir_version == 1 || model.ir_version == 2) model.opsets.emplace("", 1);
  if (model.opsets.empty()) {
    throw Error("it imports no opset, so it is truncated or was written without one",
                "download or export it again");
  }
  for (auto& function : *proto.mutable_functions()) {
    model.functions.push_back(convert(function, files));
  }
  return model;
}

}  // namespace tenon::importer
