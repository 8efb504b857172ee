// From messages to structs. A field is moved out of its message only if it holds something, so that
// `rest` remembers those that were present but empty.
#include <unordered_map>

#include "base/error.h"
#include "base/narrow.h"
#include "surgeon/files.h"
#include "surgeon/proto/messages.h"

namespace tenon::surgeon {
namespace {

using onnx::AttributeProto;

template <class Result, class Field>
Result taken(Field* field) {
  Result items(std::make_move_iterator(field->begin()), std::make_move_iterator(field->end()));
  field->Clear();
  return items;
}

template <class Field, class Lift>
auto lifted(Field* field, const Lift& lift) {
  std::vector<decltype(lift(*field->begin()))> items;
  items.reserve(field->size());
  for (auto& item : *field) items.push_back(lift(item));
  field->Clear();
  return items;
}

template <class Message>
std::string taken_name(Message& proto) {
  std::string name = proto.name();
  if (!name.empty()) proto.clear_name();
  return name;
}

template <class Message>
std::string taken_domain(Message& proto) {
  std::string domain = proto.domain();
  if (!domain.empty()) proto.clear_domain();
  return domain;
}

Axis lift_axis(onnx::TensorShapeProto::Dimension& proto) {
  Axis axis{.name = proto.dim_param()};
  // Several exporters write -1 for a dynamic axis.
  if (proto.has_dim_value() && proto.dim_value() >= 0) axis.size = proto.dim_value();
  if (axis.size || !axis.name.empty()) proto.clear_value();
  axis.rest = proto.SerializeAsString();
  return axis;
}

Opset lift_opset(onnx::OperatorSetIdProto& proto) {
  Opset opset{taken_domain(proto), proto.version()};
  proto.clear_version();
  opset.rest = proto.SerializeAsString();
  return opset;
}

class Reader {
 public:
  Reader(const std::string& path, const std::string& allowed_folder)
      : files_(std::make_shared<importer::ExternalData>(path, allowed_folder)) {}

  Model model(onnx::ModelProto& proto) {
    Model model{.ir_version = proto.ir_version()};
    model.opsets = lifted(proto.mutable_opset_import(), lift_opset);
    find_aliases(*proto.mutable_graph()->mutable_node());
    model.graph = graph(*proto.mutable_graph());
    model.functions = lifted(proto.mutable_functions(), [&](auto& item) { return function(item); });
    proto.clear_graph();
    proto.clear_ir_version();
    model.rest = proto.SerializeAsString();
    return model;
  }

  Attribute attribute(AttributeProto& proto) {
    Attribute result{taken_name(proto)};
    if (proto.ref_attr_name().empty()) result.value = value(proto);
    if (proto.has_g()) {
      result.graphs.push_back(graph(*proto.mutable_g()));
      proto.clear_g();
    } else if (proto.type() == AttributeProto::GRAPHS) {
      result.graphs = lifted(proto.mutable_graphs(), [&](auto& item) { return graph(item); });
    }
    result.rest = proto.SerializeAsString();
    return result;
  }

 private:
  void find_aliases(importer::Nodes& nodes) {
    aliases_.clear();
    for (auto& [node, name] : importer::missing_names(nodes)) aliases_[node] = std::move(name);
  }

  template <class Message>
  Weights weights(Message& proto) const {
    return Weights(std::make_shared<const Weights::Stored>(std::move(proto), files_));
  }

  AttributeValue value(AttributeProto& proto) const {
    AttributeValue held;
    switch (proto.type()) {
      case AttributeProto::INT:
        held = proto.i();
        proto.clear_i();
        return held;
      case AttributeProto::FLOAT:
        held = static_cast<double>(proto.f());
        proto.clear_f();
        return held;
      case AttributeProto::STRING:
        held = proto.s();
        proto.clear_s();
        return held;
      case AttributeProto::TENSOR:
        held = weights(*proto.mutable_t());
        proto.clear_t();
        return held;
      case AttributeProto::INTS:
        return taken<Ints>(proto.mutable_ints());
      case AttributeProto::FLOATS:
        return taken<std::vector<double>>(proto.mutable_floats());
      case AttributeProto::STRINGS:
        return taken<Names>(proto.mutable_strings());
      default:
        return held;
    }
  }

  Node node(onnx::NodeProto& proto) {
    Node result{taken_name(proto),
                taken_domain(proto),
                proto.op_type(),
                taken<Names>(proto.mutable_input()),
                taken<Names>(proto.mutable_output()),
                lifted(proto.mutable_attribute(), [&](auto& item) { return attribute(item); }),
                proto.overload()};
    if (const auto alias = aliases_.find(&proto); alias != aliases_.end())
      result.alias = alias->second;
    proto.clear_op_type();
    if (!result.overload.empty()) proto.clear_overload();
    result.rest = proto.SerializeAsString();
    return result;
  }

  /// What graphs and functions have in common.
  template <class Message>
  Body nodes_and_annotations(Message& proto) {
    return {.nodes = lifted(proto.mutable_node(), [&](auto& item) { return node(item); }),
            .annotations = ports(proto.mutable_value_info())};
  }

  static std::vector<Port> ports(google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>* field) {
    return lifted(field, [](auto& item) { return lift(item); });
  }

  Body graph(onnx::GraphProto& proto) {
    Body body = nodes_and_annotations(proto);
    body.inputs = ports(proto.mutable_input());
    body.outputs = ports(proto.mutable_output());
    for (auto& dense : *proto.mutable_initializer()) {
      body.initializers.push_back({dense.name(), weights(dense)});
    }
    for (auto& sparse : *proto.mutable_sparse_initializer()) {
      body.initializers.push_back({sparse.values().name(), weights(sparse)});
    }
    proto.clear_initializer();
    proto.clear_sparse_initializer();
    body.rest = proto.SerializeAsString();
    return body;
  }

  Function function(onnx::FunctionProto& proto) {
    find_aliases(*proto.mutable_node());
    Function result{taken_domain(proto), taken_name(proto),
                    lifted(proto.mutable_opset_import(), lift_opset), nodes_and_annotations(proto)};
    const auto named = [](const std::string& name) { return Port{name}; };
    result.body.inputs = lifted(proto.mutable_input(), named);
    result.body.outputs = lifted(proto.mutable_output(), named);
    result.rest = proto.SerializeAsString();
    return result;
  }

  std::shared_ptr<importer::ExternalData> files_;
  std::unordered_map<const onnx::NodeProto*, std::string> aliases_;
};

}  // namespace

Weights::Weights(const Tensor& tensor)
    : stored_(std::make_shared<const Stored>(importer::to_proto(tensor))) {}

std::optional<DType> Weights::dtype() const {
  const auto* sparse = std::get_if<onnx::SparseTensorProto>(&stored_->proto);
  return dtype_of_code(
      (sparse != nullptr ? sparse->values() : std::get<0>(stored_->proto)).data_type());
}

Ints Weights::shape() const {
  return std::visit(
      [](const auto& proto) { return Ints(proto.dims().begin(), proto.dims().end()); },
      stored_->proto);
}

Tensor Weights::value() const {
  const std::optional<DType> type = dtype();
  const auto* dense = std::get_if<onnx::TensorProto>(&stored_->proto);
  if (type && *type != DType::Bool && bit_size(*type) >= 8 && dense != nullptr &&
      dense->data_location() != onnx::TensorProto::EXTERNAL && !dense->has_segment() &&
      dense->raw_data().size() == packed_size(*type, element_count(shape()))) {
    return {*type, shape(), {stored_, dense->raw_data().data()}};
  }
  importer::ExternalData none("");
  const auto converted = std::visit(
      [&](auto copy) { return importer::convert(copy, stored_->files ? *stored_->files : none); },
      stored_->proto);
  if (const auto* other = std::get_if<importer::Unreadable>(&converted)) {
    fail("Tenon cannot compute with {}", other->what);
  }
  return std::get<Tensor>(converted);
}

Port lift(onnx::ValueInfoProto& proto) {
  Port port{taken_name(proto)};
  port.has_other_type = proto.type().value_case() != onnx::TypeProto::VALUE_NOT_SET;
  if (proto.type().has_tensor_type()) {
    auto& tensor = *proto.mutable_type()->mutable_tensor_type();
    port.dtype = dtype_of_code(tensor.elem_type());
    if (port.dtype) tensor.clear_elem_type();
    port.has_other_type = tensor.elem_type() != onnx::TensorProto::UNDEFINED;
    if (tensor.has_shape()) port.shape = lifted(tensor.mutable_shape()->mutable_dim(), lift_axis);
  }
  port.rest = proto.SerializeAsString();
  return port;
}

Attribute lift(AttributeProto& proto) { return Reader("", "").attribute(proto); }

static Model lift(onnx::ModelProto proto, const std::string& path,
                  const std::string& allowed_folder) {
  Model model = Reader(path, allowed_folder).model(proto);
  model.path = path;
  model.allowed_folder = allowed_folder;
  return model;
}

Model load(const std::string& path, const std::string& allowed_folder) {
  return lift(importer::read_model_proto(path), path, allowed_folder);
}

Model parse(std::string_view bytes, const std::string& path) {
  return lift(importer::parse_model_proto("(in memory)", bytes), path, "");
}

}  // namespace tenon::surgeon
