// From structs to messages, each starting from its `rest`, and on to the importer's structs.
#include "base/error.h"
#include "surgeon/files.h"
#include "surgeon/importing.h"
#include "surgeon/proto/messages.h"

namespace tenon::surgeon {
namespace {

using onnx::AttributeProto;

void restore(const std::string& rest, google::protobuf::MessageLite& proto) {
  if (!rest.empty()) TENON_ASSERT(proto.ParseFromString(rest));
}

void write(const Body& body, onnx::GraphProto& proto);

void write(const Axis& axis, onnx::TensorShapeProto::Dimension& proto) {
  restore(axis.rest, proto);
  if (!axis.name.empty()) proto.set_dim_param(axis.name);
  if (axis.size) proto.set_dim_value(*axis.size);
}

void write(const Port& port, onnx::ValueInfoProto& proto) {
  restore(port.rest, proto);
  if (!port.name.empty()) proto.set_name(port.name);
  if (!port.dtype && !port.shape && !proto.type().has_tensor_type()) return;
  auto& tensor = *proto.mutable_type()->mutable_tensor_type();
  if (port.dtype) tensor.set_elem_type(code_of_dtype(*port.dtype));
  if (!port.shape) return tensor.clear_shape();
  auto& shape = *tensor.mutable_shape();
  for (const Axis& axis : *port.shape) write(axis, *shape.add_dim());
}

void write(const Opset& opset, onnx::OperatorSetIdProto& proto) {
  restore(opset.rest, proto);
  if (!opset.domain.empty()) proto.set_domain(opset.domain);
  proto.set_version(opset.version);
}

struct ValueWriter {
  AttributeProto& proto;

  AttributeProto& as(AttributeProto::AttributeType type) const {
    proto.set_type(type);
    return proto;
  }

  void operator()(std::monostate /*in_rest*/) const {}
  void operator()(int64_t integer) const { as(AttributeProto::INT).set_i(integer); }
  void operator()(double real) const { as(AttributeProto::FLOAT).set_f(static_cast<float>(real)); }
  void operator()(const std::string& string) const { as(AttributeProto::STRING).set_s(string); }
  void operator()(const Ints& list) const {
    as(AttributeProto::INTS).mutable_ints()->Add(list.begin(), list.end());
  }
  void operator()(const std::vector<double>& list) const {
    as(AttributeProto::FLOATS).mutable_floats()->Add(list.begin(), list.end());
  }
  void operator()(const Names& list) const {
    as(AttributeProto::STRINGS).mutable_strings()->Add(list.begin(), list.end());
  }
  void operator()(const Weights& weights) const {
    const auto& stored = weights.stored().proto;
    if (const auto* dense = std::get_if<onnx::TensorProto>(&stored)) {
      *as(AttributeProto::TENSOR).mutable_t() = *dense;
    } else {
      *as(AttributeProto::SPARSE_TENSOR).mutable_sparse_tensor() = std::get<1>(stored);
    }
  }
};

void write(const Attribute& attribute, AttributeProto& proto) {
  restore(attribute.rest, proto);
  if (!attribute.name.empty()) proto.set_name(attribute.name);
  std::visit(ValueWriter{proto}, attribute.value);
  if (attribute.graphs.empty()) return;
  const bool is_list = proto.type() == AttributeProto::GRAPHS || attribute.graphs.size() > 1;
  proto.set_type(is_list ? AttributeProto::GRAPHS : AttributeProto::GRAPH);
  for (const Body& graph : attribute.graphs) {
    write(graph, is_list ? *proto.add_graphs() : *proto.mutable_g());
  }
}

void write(const Node& node, onnx::NodeProto& proto) {
  restore(node.rest, proto);
  if (!node.name.empty()) proto.set_name(node.name);
  if (!node.domain.empty()) proto.set_domain(node.domain);
  if (!node.overload.empty()) proto.set_overload(node.overload);
  proto.set_op_type(node.op);
  proto.mutable_input()->Add(node.inputs.begin(), node.inputs.end());
  proto.mutable_output()->Add(node.outputs.begin(), node.outputs.end());
  for (const Attribute& attribute : node.attributes) write(attribute, *proto.add_attribute());
}

void write(const Body& body, onnx::GraphProto& proto) {
  restore(body.rest, proto);
  // ONNX's checker refuses a graph with no name.
  if (body.rest.empty()) proto.set_name("graph");
  for (const Port& input : body.inputs) write(input, *proto.add_input());
  for (const Port& output : body.outputs) write(output, *proto.add_output());
  for (const Port& annotation : body.annotations) write(annotation, *proto.add_value_info());
  for (const Node& node : body.nodes) write(node, *proto.add_node());
  for (const auto& [name, weights] : body.initializers) {
    const auto& stored = weights.stored().proto;
    if (const auto* dense = std::get_if<onnx::TensorProto>(&stored)) {
      (*proto.add_initializer() = *dense).set_name(name);
    } else {
      (*proto.add_sparse_initializer() = std::get<1>(stored)).mutable_values()->set_name(name);
    }
  }
}

void write(const Function& function, onnx::FunctionProto& proto) {
  restore(function.rest, proto);
  if (!function.name.empty()) proto.set_name(function.name);
  if (!function.domain.empty()) proto.set_domain(function.domain);
  for (const Opset& opset : function.opsets) write(opset, *proto.add_opset_import());
  const Body& body = function.body;
  for (const Port& input : body.inputs) proto.add_input(input.name);
  for (const Port& output : body.outputs) proto.add_output(output.name);
  for (const Port& annotation : body.annotations) write(annotation, *proto.add_value_info());
  for (const Node& node : body.nodes) write(node, *proto.add_node());
}

}  // namespace

onnx::ModelProto to_proto(const Model& model) {
  onnx::ModelProto proto;
  restore(model.rest, proto);
  if (model.ir_version != 0) proto.set_ir_version(model.ir_version);
  for (const Opset& opset : model.opsets) write(opset, *proto.add_opset_import());
  write(model.graph, *proto.mutable_graph());
  for (const Function& function : model.functions) write(function, *proto.add_functions());
  return proto;
}

OnnxModel to_onnx_model(const Model& model) {
  onnx::ModelProto proto = to_proto(model);
  importer::ExternalData files(model.path, model.allowed_folder);
  try {
    return {model.path, importer::convert(proto, files)};
  } catch (const Error& error) {
    throw error.within(text("model \"{}\"", model.path));
  }
}

importer::ModelNode for_import(const Node& node, const Model& model) {
  onnx::NodeProto proto;
  write(node, proto);
  proto.set_name(node.label());
  importer::ExternalData files(model.path, model.allowed_folder);
  return importer::convert(proto, files);
}

importer::Opsets for_import(const Opsets& opsets) {
  importer::Opsets versions;
  for (const Opset& opset : opsets) {
    versions[same_domain(opset.domain, "") ? "" : opset.domain] = opset.version;
  }
  return versions;
}

importer::Model functions_for_import(const Model& model) {
  importer::Model result{.opsets = for_import(model.opsets)};
  importer::ExternalData files(model.path, model.allowed_folder);
  for (const Function& function : model.functions) {
    onnx::FunctionProto proto;
    write(function, proto);
    result.functions.push_back(importer::convert(proto, files));
  }
  return result;
}

}  // namespace tenon::surgeon
