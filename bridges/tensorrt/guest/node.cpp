#include "tensorrt/guest/node.h"

#include <deque>

#include "guest/inference.h"

namespace trt_guest {
namespace {

using nvinfer1::PluginField;
using nvinfer1::PluginFieldType;
using namespace nvinfer1::bridge;

template <class From, class To>
tenon::NodeAttribute numbers_of(const PluginField& field, int32_t kind) {
  const std::span given(static_cast<const From*>(field.data), data_of(field).size() / sizeof(From));
  std::vector<To> values(given.begin(), given.end());
  const bool is_list = kind == TENON_ATTRIBUTE_INTS || kind == TENON_ATTRIBUTE_FLOATS;
  if (is_list || values.size() != 1) return {field.name, std::move(values)};
  return {field.name, values.front()};
}

tenon::NodeAttribute strings_of(const PluginField& field, int32_t kind) {
  std::vector<std::string> strings;
  for (std::string_view rest = data_of(field); !rest.empty();) {
    const std::string& string = strings.emplace_back(rest.substr(0, rest.find('\0')));
    rest.remove_prefix(std::min(rest.size(), string.size() + 1));
  }
  if (kind == TENON_ATTRIBUTE_STRINGS || strings.size() > 1) return {field.name, strings};
  return {field.name, strings.empty() ? "" : strings.front()};
}

/// A tensor's attribute refers to its shape, which goes to `lengths`.
tenon::NodeAttribute attribute_of(const PluginField& field, int32_t kind,
                                  std::deque<int64_t>& lengths) {
  if (field.type == PluginFieldType::kCHAR) return strings_of(field, kind);
  if (kind != TENON_ATTRIBUTE_TENSOR) {
    if (field.type == PluginFieldType::kINT32) return numbers_of<int32_t, int64_t>(field, kind);
    if (field.type == PluginFieldType::kINT64) return numbers_of<int64_t, int64_t>(field, kind);
    if (field.type == PluginFieldType::kFLOAT32) return numbers_of<float, double>(field, kind);
    if (field.type == PluginFieldType::kFLOAT64) return numbers_of<double, double>(field, kind);
  }
  const FieldType* type = find_field_type(field.type);
  if (type == nullptr || type->tenon == 0) {
    throw std::invalid_argument(std::string("field \"") + field.name + "\" has no type of ONNX's");
  }
  const int64_t& length = lengths.emplace_back(data_of(field).size() / type->bytes);
  return {field.name, TenonTensor{sizeof(TenonTensor), type->tenon, 1, &length, field.data}};
}

}  // namespace

Node::Node(const guest::Signature& signature, std::string name, std::span<const PluginField> fields)
    : signature_(signature), name_(std::move(name)), kinds_(signature.kinds) {
  for (const PluginField& field : fields) {
    if (field.name == nullptr || !kinds_.contains(field.name)) {
      throw std::invalid_argument(std::string("it has no field \"") +
                                  (field.name != nullptr ? field.name : "") + '"');
    }
    fields_.add(field);
  }
}

/// A formula says which kind it wants only by refusing another.
bool Node::learn_kind(std::string_view refusal) {
  constexpr std::pair<std::string_view, int32_t> kWishes[] = {
      {"a list of integers", TENON_ATTRIBUTE_INTS},
      {"a list of floats", TENON_ATTRIBUTE_FLOATS},
      {"a list of strings", TENON_ATTRIBUTE_STRINGS},
      {"a tensor", TENON_ATTRIBUTE_TENSOR}};
  for (auto& [name, kind] : kinds_) {
    for (const auto& [words, wanted] : kWishes) {
      const std::string wish = "attribute \"" + name + "\" must be " + std::string(words);
      if (kind != 0 || refusal.find(wish) == std::string_view::npos) continue;
      kind = wanted;
      return true;
    }
  }
  return false;
}

template <class Work>
auto Node::with_attributes(const Inputs& inputs, Work work) {
  std::deque<int64_t> lengths;
  guest::LoneNode node{name_, {inputs.begin(), inputs.end()}, signature_.outputs};
  node.attribute = [&](const std::string& name) -> std::optional<tenon::NodeAttribute> {
    if (!kinds_.contains(name)) {
      throw std::runtime_error("it reads attribute \"" + name +
                               "\", which TensorRT was not told of and so does not pass: give the "
                               "operator an example that has it");
    }
    for (const PluginField& field : fields_in(fields())) {
      if (field.name == name) return attribute_of(field, kinds_[name], lengths);
    }
    return std::nullopt;
  };
  while (true) {
    try {
      return work(node);
    } catch (const tenon::Error& error) {
      if (!learn_kind(error.what())) throw;
    }
  }
}

std::vector<tenon::PortInfo> Node::outputs(const Inputs& inputs) {
  const std::scoped_lock lock(mutex_);
  return with_attributes(inputs, [&](const auto& node) { return outputs_of(signature_, node); });
}

tenon::Engine Node::engine(const Inputs& inputs) {
  int device = 0;
  if (const cudaError_t status = cudaGetDevice(&device); status != cudaSuccess) {
    throw std::runtime_error(std::string("it finds no GPU: ") + cudaGetErrorString(status));
  }
  tenon::Integers key{device};
  for (const guest::Input& input : inputs) {
    key.insert(key.end(), {input.type, std::ssize(input.axes)});
    for (const tenon::Axis& axis : input.axes) key.push_back(axis.size);
  }
  const std::scoped_lock lock(mutex_);
  if (const auto found = engines_.find(key); found != engines_.end()) return found->second;
  const auto make = [&](const auto& node) {
    return build(signature_, node, "cuda:" + std::to_string(device));
  };
  return engines_.emplace(key, with_attributes(inputs, make)).first->second;
}

}  // namespace trt_guest
