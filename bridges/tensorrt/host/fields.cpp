#include "tensorrt/host/fields.h"

#include <algorithm>
#include <utility>

namespace nvinfer1::host {
namespace {

using namespace bridge;
using trt_bridge::Creator;

std::string quoted(const char* name) { return std::string("\"") + name + '"'; }

template <class T>
std::span<const T> values_of(const TenonAttribute& attribute) {
  return {static_cast<const T*>(attribute.values), attribute.count};
}

void add_field(Fields& fields, const char* name, PluginFieldType type, const void* data,
               size_t length) {
  if (!std::in_range<int32_t>(length)) {
    throw std::invalid_argument("attribute " + quoted(name) + " is too long for a PluginField");
  }
  fields.add({name, length != 0 ? data : "", type, static_cast<int32_t>(length)});
}

void add_tensor(Fields& fields, const char* name, const TenonTensor& tensor) {
  const auto* type = std::ranges::find(kFieldTypes, tensor.type, &FieldType::tenon);
  if (type == std::end(kFieldTypes)) {
    throw std::invalid_argument("attribute " + quoted(name) + " is a tensor of ONNX type " +
                                std::to_string(tensor.type) + ", which no PluginField has");
  }
  size_t count = 1;
  for (const int64_t size : std::span(tensor.shape, tensor.rank)) count *= size;
  add_field(fields, name, type->field, tensor.data, count);
}

void add_attribute(Fields& fields, const TenonAttribute& attribute) {
  const char* name = attribute.name;
  switch (attribute.kind) {
    case TENON_ATTRIBUTE_INT:
    case TENON_ATTRIBUTE_INTS: {
      std::vector<int32_t> narrow;
      for (const int64_t value : values_of<int64_t>(attribute)) {
        if (!std::in_range<int32_t>(value)) {
          throw std::invalid_argument("attribute " + quoted(name) + " holds " +
                                      std::to_string(value) +
                                      ", and a plugin gets integers as int32: make it a tensor");
        }
        narrow.push_back(static_cast<int32_t>(value));
      }
      return add_field(fields, name, PluginFieldType::kINT32, narrow.data(), narrow.size());
    }
    case TENON_ATTRIBUTE_FLOAT:
    case TENON_ATTRIBUTE_FLOATS: {
      const auto wide = values_of<double>(attribute);
      const std::vector<float> narrow(wide.begin(), wide.end());
      return add_field(fields, name, PluginFieldType::kFLOAT32, narrow.data(), narrow.size());
    }
    case TENON_ATTRIBUTE_TENSOR:
      return add_tensor(fields, name, values_of<TenonTensor>(attribute).front());
    default:
      std::string joined;
      for (const char* string : values_of<const char*>(attribute)) (joined += string) += '\0';
      return add_field(fields, name, PluginFieldType::kCHAR, joined.data(), joined.size());
  }
}

std::string name_of(PluginFieldType type) {
  const FieldType* known = find_field_type(type);
  return known != nullptr ? known->name : "a 4-bit type";
}

/// It comes before a field's name and data.
struct Header {
  int32_t type;
  int32_t length;
  uint32_t name_bytes;
  uint32_t has_data;
};

std::string_view take(std::string_view& bytes, uint64_t count) {
  if (count > bytes.size()) {
    throw std::runtime_error("its saved state is not that of an IPluginV3: build the engine again");
  }
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

}  // namespace

const PluginFieldCollection* declared_fields(const Creator& creator) {
  return creator.is_v3 ? static_cast<IPluginCreatorV3One*>(creator.object)->getFieldNames()
                       : static_cast<IPluginCreator*>(creator.object)->getFieldNames();
}

SharedFields fields_for(const Creator& creator, const AttributeFinder& find) {
  const auto fields = std::make_shared<Fields>();
  for (const Creator::Field& field : creator.fields) {
    if (const TenonAttribute* found = find(field.name.c_str())) add_attribute(*fields, *found);
  }
  return fields;
}

void warn_of_fields(const Creator& creator, const tenon::Call& call) {
  TenonCall* table = call.table();
  for (const TenonAttribute* attribute : std::span(table->attributes, table->attribute_count)) {
    const std::string name = attribute->name;
    if (creator.is_v3 && name == trt_bridge::kShapeInputs) continue;
    if (std::ranges::count(creator.fields, name, &Creator::Field::name) != 0) continue;
    call.warn("attribute " + quoted(attribute->name) +
              " is ignored, as in TensorRT: the plugin's creator declares no such field");
  }
  for (const PluginField& declared : fields_in(declared_fields(creator))) {
    if (declared.name == nullptr) continue;
    const TenonAttribute* attribute = table->attribute(table, declared.name);
    if (attribute == nullptr) {
      call.warn("the node has no attribute for the plugin's field " + quoted(declared.name));
      continue;
    }
    Fields alone;
    add_attribute(alone, *attribute);
    const PluginFieldType given = alone.get()->fields->type;
    if (given == declared.type || declared.type == PluginFieldType::kUNKNOWN) continue;
    call.warn("field " + quoted(declared.name) + " is declared as " + name_of(declared.type) +
              ", but its attribute is passed as " + name_of(given) + ", as in TensorRT");
  }
}

std::string encode_fields(const PluginFieldCollection* fields) {
  std::string bytes;
  for (const PluginField& field : fields_in(fields)) {
    const std::string_view name = field.name != nullptr ? field.name : "";
    const std::string_view data = data_of(field);
    const Header header{static_cast<int32_t>(field.type), field.length,
                        static_cast<uint32_t>(name.size()), field.data != nullptr};
    bytes.append(reinterpret_cast<const char*>(&header), sizeof header).append(name).append(data);
  }
  return bytes;
}

SharedFields decode_fields(std::string_view bytes) {
  const auto fields = std::make_shared<Fields>();
  while (!bytes.empty()) {
    Header header{};
    take(bytes, sizeof header).copy(reinterpret_cast<char*>(&header), sizeof header);
    const std::string name(take(bytes, header.name_bytes));
    PluginField field(name.c_str(), header.has_data != 0 ? bytes.data() : nullptr,
                      static_cast<PluginFieldType>(header.type), header.length);
    take(bytes, data_of(field).size());
    fields->add(field);
  }
  return fields;
}

}  // namespace nvinfer1::host
