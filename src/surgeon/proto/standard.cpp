#include "surgeon/standard.h"

#include <onnx/defs/schema.h>
#include <onnx/shape_inference/implementation.h>

#include <mutex>

#include "surgeon/proto/messages.h"
#include "surgeon/structure.h"

namespace tenon::surgeon {
namespace {

using onnx::OpSchema;

Signature::Input input_of(const OpSchema::FormalParameter& parameter) {
  Signature::Input input{parameter.GetName()};
  for (const onnx::DataType type : parameter.GetTypes()) {
    constexpr std::string_view kOpening = "tensor(";
    if (!type->starts_with(kOpening)) continue;
    const std::string name = type->substr(kOpening.size(), type->size() - kOpening.size() - 1);
    const auto dtype = name == "float"    ? DType::F32
                       : name == "double" ? DType::F64
                                          : parse_dtype(name);
    if (dtype) input.dtypes.push_back(*dtype);
  }
  return input;
}

Signature describe(const OpSchema& schema) {
  Signature signature{
      .least_inputs = static_cast<size_t>(schema.min_input()),
      .most_inputs = static_cast<size_t>(schema.max_input()),
      .least_outputs = static_cast<size_t>(schema.min_output()),
      .most_outputs = static_cast<size_t>(schema.max_output()),
      .has_definition = schema.HasFunction() || schema.HasContextDependentFunction()};
  for (const auto& input : schema.inputs()) signature.inputs.push_back(input_of(input));
  for (const auto& [name, attribute] : schema.attributes()) {
    onnx::AttributeProto value = attribute.default_value;
    const bool has_default = value.has_type();
    value.set_type(attribute.type);
    signature.attributes.push_back({name, lift(value).value, has_default, attribute.required});
  }
  std::ranges::sort(signature.attributes, {}, &Signature::Parameter::name);
  return signature;
}

}  // namespace

const Signature::Parameter* Signature::find(std::string_view attribute) const {
  const auto found = std::ranges::find(attributes, attribute, &Parameter::name);
  return found != attributes.end() ? &*found : nullptr;
}

const Signature* signature_of(const std::string& domain, const std::string& op, int64_t opset) {
  const OpSchema* schema =
      onnx::OpSchemaRegistry::Schema(op, static_cast<int>(std::clamp<int64_t>(opset, 0, INT_MAX)),
                                     same_domain(domain, "") ? "" : domain);
  if (schema == nullptr || schema->Deprecated()) return nullptr;
  static std::mutex mutex;
  static std::map<const OpSchema*, Signature> described;
  const std::lock_guard lock(mutex);
  if (!described.contains(schema)) described.emplace(schema, describe(*schema));
  return &described.at(schema);
}

std::vector<Port> infer_by_standard(const Model& model) {
  // libonnx takes for granted that a node has the inputs and outputs that its operator needs.
  bool is_sound = true;
  for_each_root(model, [&](const Body& root, const Opsets& opsets) {
    for_each_body(root, [&](const Body& body) {
      for (const Node& node : body.nodes) {
        const Signature* signature =
            signature_of(node.domain, node.op, opset_of(opsets, node.domain).value_or(1));
        if (signature == nullptr) continue;
        is_sound &= node.inputs.size() >= signature->least_inputs &&
                    node.outputs.size() >= signature->least_outputs;
      }
    });
  });
  if (!is_sound) return {};
  onnx::ModelProto proto = to_proto(model);
  // It would give up at the first node of a domain that is not imported.
  NameSet imported;
  for (const Node& node : model.graph.nodes) {
    if (opset_of(model.opsets, node.domain) || !imported.insert(node.domain).second) continue;
    auto& opset = *proto.add_opset_import();
    opset.set_domain(node.domain);
    opset.set_version(1);
  }
  try {
    onnx::shape_inference::InferShapes(proto, onnx::OpSchemaRegistry::Instance(),
                                       onnx::ShapeInferenceOptions(false, 0, true));
  } catch (const std::runtime_error&) {
    return {};
  }
  std::vector<Port> ports;
  for (auto& port : *proto.mutable_graph()->mutable_value_info()) ports.push_back(lift(port));
  for (auto& port : *proto.mutable_graph()->mutable_output()) ports.push_back(lift(port));
  return ports;
}

}  // namespace tenon::surgeon
