#include "fuzz/driver/model_mutator.h"

#include <onnx/onnx_pb.h>

#include <array>
#include <random>
#include <vector>

namespace tenon::test {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr std::array<int64_t, 14> kEdges{0,         1,         -1,        2,         3,
                                         -3,        7,         1 << 16,   INT32_MAX, 1LL << 32,
                                         1LL << 40, 1LL << 62, INT64_MAX, INT64_MIN};

struct Field {
  Message* owner = nullptr;
  const FieldDescriptor* field = nullptr;
};

void list_fields(Message& message, std::vector<Field>& all) {
  const auto* access = message.GetReflection();
  std::vector<const FieldDescriptor*> present;
  access->ListFields(message, &present);
  for (const FieldDescriptor* field : present) {
    all.push_back({&message, field});
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) list_fields(*access->MutableMessage(&message, field), all);
    for (int i = 0; field->is_repeated() && i < access->FieldSize(message, field); ++i) {
      list_fields(*access->MutableRepeatedMessage(&message, field, i), all);
    }
  }
}

void change(const Field& chosen, std::mt19937& random) {
  const auto& [owner, field] = chosen;
  const auto* access = owner->GetReflection();
  const int64_t edge = kEdges[random() % kEdges.size()];
  const int count = field->is_repeated() ? access->FieldSize(*owner, field) : 0;
  const int index = count == 0 ? 0 : static_cast<int>(random() % count);
  const bool is_list = field->is_repeated();
  const auto type = field->cpp_type();
  if (random() % 8 == 0) {
    if (!is_list) return access->ClearField(owner, field);
    access->SwapElements(owner, field, index, count - 1);
    if (random() % 2 == 0) access->RemoveLast(owner, field);
  } else if (type == FieldDescriptor::CPPTYPE_INT64) {
    if (!is_list) return access->SetInt64(owner, field, edge);
    if (random() % 4 == 0) return access->AddInt64(owner, field, edge);
    access->SetRepeatedInt64(owner, field, index, edge);
  } else if (type == FieldDescriptor::CPPTYPE_INT32 && !is_list) {
    access->SetInt32(owner, field,
                     static_cast<int32_t>(random() % onnx::TensorProto::DataType_ARRAYSIZE));
  } else if (type == FieldDescriptor::CPPTYPE_FLOAT && !is_list) {
    access->SetFloat(owner, field, static_cast<float>(edge) * (random() % 2 == 0 ? 1 : 1e30F));
  } else if (type == FieldDescriptor::CPPTYPE_MESSAGE && is_list) {
    access->AddMessage(owner, field)->CopyFrom(access->GetRepeatedMessage(*owner, field, index));
  }
  if (auto* axis = dynamic_cast<onnx::TensorShapeProto::Dimension*>(owner);
      axis != nullptr && random() % 4 == 0) {
    axis->set_dim_param(random() % 2 == 0 ? "n" : "m");
  }
}

/// Shapes, axes and pads are often inputs, whose values only an initializer can show the importer.
void fix_an_input(onnx::GraphProto& graph, std::mt19937& random) {
  constexpr int64_t kMostElements = 16;
  if (graph.input_size() == 0) return;
  const auto& input = graph.input(static_cast<int>(random() % graph.input_size()));
  onnx::TensorProto value;
  value.set_name(input.name());
  value.set_data_type(input.type().tensor_type().elem_type());
  int64_t count = 1;
  for (const auto& axis : input.type().tensor_type().shape().dim()) {
    if (axis.dim_value() < 0 || axis.dim_value() > kMostElements / count) return;
    value.add_dims(axis.dim_value());
    count *= std::max<int64_t>(axis.dim_value(), 1);
  }
  for (int64_t i = 0; i < count; ++i) {
    const int64_t edge = kEdges[random() % (random() % 4 == 0 ? kEdges.size() : 5)];
    if (value.data_type() == onnx::TensorProto::INT64) value.add_int64_data(edge);
    if (value.data_type() == onnx::TensorProto::FLOAT)
      value.add_float_data(static_cast<float>(edge));
  }
  *graph.add_initializer() = value;
}

}  // namespace

std::optional<std::string> mutate_model(std::string_view bytes, unsigned seed) {
  onnx::ModelProto model;
  if (!model.ParseFromString(std::string(bytes)) || !model.has_graph()) return std::nullopt;
  std::mt19937 random(seed);
  if (random() % 5 == 0) {
    fix_an_input(*model.mutable_graph(), random);
  } else {
    std::vector<Field> fields;
    list_fields(model, fields);
    std::erase_if(fields, [&](const Field& it) {
      const bool is_number = it.field->cpp_type() < FieldDescriptor::CPPTYPE_BOOL;
      return !is_number && random() % 8 != 0;
    });
    if (fields.empty()) return std::nullopt;
    change(fields[random() % fields.size()], random);
  }
  return model.SerializeAsString();
}

}  // namespace tenon::test
