// Conversions from protobuf messages, for the files of this folder and of src/surgeon/proto.
#pragma once

#include <onnx/onnx_pb.h>

#include "onnx/external_data.h"
#include "onnx/model.h"

namespace tenon::importer {

Opsets convert_opsets(const google::protobuf::RepeatedPtrField<onnx::OperatorSetIdProto>& imports);

/// These take the messages' raw bytes rather than copying them.
std::variant<Tensor, Unreadable> convert(onnx::TensorProto& proto, ExternalData& files);
std::variant<Tensor, Unreadable> convert(onnx::SparseTensorProto& proto, ExternalData& files);
Attribute convert(onnx::AttributeProto& proto, ExternalData& files);
ModelNode convert(onnx::NodeProto& proto, ExternalData& files);
Definition convert(onnx::FunctionProto& proto, ExternalData& files);
Model convert(onnx::ModelProto& proto, ExternalData& files);

/// Throws if the tensor names no file.
ExternalRange external_range(const onnx::TensorProto& proto);
onnx::TensorProto to_proto(const Tensor& tensor);

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;
/// The names to give those of `nodes`, and of their subgraphs' nodes, that have none of their own:
/// one with no name, or with that of an earlier node, gets its position appended.
std::vector<std::pair<onnx::NodeProto*, std::string>> missing_names(Nodes& nodes);

/// Reads protobuf, or ONNX's text syntax from a file whose name ends in `.onnxtxt`.
onnx::ModelProto read_model_proto(const std::string& path);
/// `label` stands for a path.
onnx::ModelProto parse_model_proto(const std::string& label, std::string_view bytes);

/// False if `bytes` are no such message. Throws if they exceed protobuf's limit.
bool parse(google::protobuf::MessageLite& message, std::string_view bytes);

}  // namespace tenon::importer
