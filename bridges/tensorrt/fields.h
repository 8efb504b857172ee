// A PluginFieldCollection that owns its names and data. Both directions of the bridge use it.
#pragma once

#include <list>
#include <span>
#include <vector>

#include "tensorrt/types.h"

namespace nvinfer1::bridge {

/// A creator or a plugin may give null for no fields.
inline std::span<const PluginField> fields_in(const PluginFieldCollection* collection) {
  if (collection == nullptr || collection->fields == nullptr || collection->nbFields < 0) return {};
  return {collection->fields, static_cast<size_t>(collection->nbFields)};
}

inline std::string_view data_of(const PluginField& field) {
  if (field.data == nullptr || field.length <= 0) return {};
  const FieldType* type = find_field_type(field.type);
  const auto length = static_cast<size_t>(field.length);
  return {static_cast<const char*>(field.data),
          type != nullptr ? length * type->bytes : (length + 1) / 2};
}

/// Plugins may keep pointers into it, so it lasts as long as they do.
class Fields {
 public:
  Fields() = default;
  Fields(const Fields&) = delete;
  Fields& operator=(const Fields&) = delete;

  void add(const PluginField& field) {
    // Zeros follow, for a reader that takes a string's end for granted or expects a wider type.
    constexpr size_t kSpare = 64;
    const std::string_view data = data_of(field);
    Held& held = held_.emplace_back(field.name != nullptr ? field.name : "");
    held.data.resize(data.size() + kSpare);
    data.copy(held.data.data(), data.size());
    views_.emplace_back(held.name.c_str(), field.data != nullptr ? held.data.data() : nullptr,
                        field.type, field.length);
    collection_ = {static_cast<int32_t>(views_.size()), views_.data()};
  }

  const PluginFieldCollection* get() const { return &collection_; }

 private:
  struct Held {
    std::string name;
    std::vector<char> data;
  };

  std::list<Held> held_;
  std::vector<PluginField> views_;
  PluginFieldCollection collection_{};
};

}  // namespace nvinfer1::bridge
