// Conversions from protobuf messages, shared by the files of this folder and used by no other.
#pragma once

#include <onnx/onnx_pb.h>

#include "onnx/external_data.h"
#include "onnx/model.h"

namespace tenon::importer {

/// These take the messages' raw bytes rather than copying them.
std::variant<Tensor, Unreadable> convert(onnx::TensorProto& proto, ExternalData& files);
std::variant<Tensor, Unreadable> convert(onnx::SparseTensorProto& proto, ExternalData& files);
Attribute convert(onnx::AttributeProto& proto, ExternalData& files);
Definition convert(onnx::FunctionProto& proto, ExternalData& files);

/// False if `bytes` are no such message. Throws if they exceed protobuf's limit.
bool parse(google::protobuf::MessageLite& message, std::string_view bytes);

}  // namespace tenon::importer
