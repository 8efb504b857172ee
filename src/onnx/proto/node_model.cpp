#include "onnx/node_model.h"

#include <onnx/onnx_pb.h>

#include "base/file.h"
#include "base/type_codes.h"
#include "onnx/proto/convert.h"
#include "plugin/abi.h"

namespace tenon {
namespace {

void store(const Setting& setting, onnx::AttributeProto& proto) {
  proto.set_name(setting.name);
  proto.set_type(static_cast<onnx::AttributeProto::AttributeType>(setting.kind));
  switch (setting.kind) {
    case TENON_ATTRIBUTE_FLOAT:
      return proto.set_f(static_cast<float>(setting.value.at(0).real));
    case TENON_ATTRIBUTE_INT:
      return proto.set_i(setting.value.at(0).integer);
    case TENON_ATTRIBUTE_STRING:
      return proto.set_s(strings_of(setting).front());
    case TENON_ATTRIBUTE_TENSOR:
      *proto.mutable_t() = importer::to_proto(setting.value);
      return;
    case TENON_ATTRIBUTE_FLOATS:
      for (const double real : setting.value.to_doubles())
        proto.add_floats(static_cast<float>(real));
      return;
    case TENON_ATTRIBUTE_INTS:
      for (const int64_t integer : setting.value.to_integers()) proto.add_ints(integer);
      return;
    default:
      for (const std::string& string : strings_of(setting)) proto.add_strings(string);
  }
}

void declare(const std::string& name, const NodeModel::Input& input, onnx::GraphProto& graph) {
  if (input.is_constant) {
    onnx::TensorProto& constant = *graph.add_initializer() = importer::to_proto(input.tensor);
    return constant.set_name(name);
  }
  onnx::ValueInfoProto& port = *graph.add_input();
  port.set_name(name);
  auto& type = *port.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of_dtype(input.tensor.dtype()));
  onnx::TensorShapeProto& shape = *type.mutable_shape();
  for (const int64_t size : input.tensor.shape()) shape.add_dim()->set_dim_value(size);
  if (input.has_dynamic_rows) shape.mutable_dim(0)->set_dim_param("rows");
}

}  // namespace

void write_model(const std::string& path, const NodeModel& node) {
  onnx::ModelProto model;
  model.set_ir_version(10);
  model.add_opset_import()->set_version(21);
  if (!node.domain.empty()) {
    onnx::OperatorSetIdProto& opset = *model.add_opset_import();
    opset.set_domain(node.domain);
    opset.set_version(node.opset);
  }
  onnx::GraphProto& graph = *model.mutable_graph();
  onnx::NodeProto& proto = *graph.add_node();
  proto.set_name(node.op);
  proto.set_domain(node.domain);
  proto.set_op_type(node.op);
  for (const Setting& setting : node.settings) store(setting, *proto.add_attribute());
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const std::optional<NodeModel::Input>& input = node.inputs[i];
    proto.add_input(input ? text("x{}", i) : "");
    if (input) declare(text("x{}", i), *input, graph);
  }
  for (size_t i = 0; i < node.output_count; ++i) {
    proto.add_output(text("y{}", i));
    graph.add_output()->set_name(text("y{}", i));
  }
  AtomicFile file(path);
  file.write(model.SerializeAsString());
  file.commit();
}

}  // namespace tenon
