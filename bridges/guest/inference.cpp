#include "guest/inference.h"

#include <deque>
#include <exception>
#include <mutex>
#include <span>

namespace guest {
namespace {

constexpr size_t kMostAnswers = 256;
constexpr int kAnyArchitecture = 80;

template <class T>
void append(std::string& key, const T* values, size_t count) {
  key.append(std::to_string(count) + ':');
  key.append(reinterpret_cast<const char*>(values), count * sizeof(T));
}

void append(std::string& key, std::string_view string) {
  append(key, string.data(), string.size());
}

/// Empty for an attribute that the node lacks.
std::string key_of(const std::optional<tenon::NodeAttribute>& attribute) {
  if (!attribute) return {};
  const TenonAttribute view = attribute->view();
  std::string key = std::to_string(view.kind) + ' ';
  if (view.kind == TENON_ATTRIBUTE_TENSOR) {
    const auto& tensor = *static_cast<const TenonTensor*>(view.values);
    size_t bytes = tenon_type_size(tensor.type);
    for (const int64_t size : std::span(tensor.shape, tensor.rank)) bytes *= size;
    append(key, &tensor.type, 1);
    append(key, tensor.shape, tensor.rank);
    append(key, static_cast<const char*>(tensor.data), bytes);
  } else if (view.kind == TENON_ATTRIBUTE_STRING || view.kind == TENON_ATTRIBUTE_STRINGS) {
    for (const char* string : std::span(static_cast<const char* const*>(view.values), view.count)) {
      append(key, string);
    }
  } else {
    static_assert(sizeof(double) == sizeof(int64_t));
    append(key, static_cast<const int64_t*>(view.values), view.count);
  }
  return key;
}

/// All of the node but its attributes.
std::string key_of(const Signature& signature, const LoneNode& node) {
  std::string key = std::to_string(node.outputs) + ' ';
  append(key, reinterpret_cast<const char*>(&signature.entry), sizeof(Entry));
  append(key, &signature.version, 1);
  append(key, signature.domain);
  append(key, signature.name);
  for (const std::optional<Input>& input : node.inputs) {
    key += '(';
    if (!input) continue;
    append(key, &input->type, 1);
    for (const tenon::Axis& axis : input->axes) {
      append(key, &axis.size, 1);
      append(key, axis.name);
    }
  }
  return key;
}

struct Answer {
  std::string key;
  /// Those that the operator asked for, and what it got.
  std::map<std::string, std::string> attributes;
  std::vector<tenon::PortInfo> outputs;
  std::exception_ptr refusal;
};

/// An operator whose kernels are all for the GPU builds only for that.
std::vector<tenon::PortInfo> infer(const Signature& signature, const LoneNode& node) {
  try {
    return build(signature, node).outputs();
  } catch (const tenon::Error&) {
    if (!signature.has_cuda_kernel) throw;
  }
  return build(signature, node, "auto", kAnyArchitecture).outputs();
}

Answer answer(const Signature& signature, const LoneNode& node, std::string key) {
  Answer made{std::move(key)};
  LoneNode watched = node;
  watched.attribute = [&](const std::string& name) {
    std::optional<tenon::NodeAttribute> attribute = node.attribute(name);
    made.attributes[name] = key_of(attribute);
    return attribute;
  };
  try {
    made.outputs = infer(signature, watched);
  } catch (const tenon::Error& error) {
    if (error.status() != TENON_BAD_INPUT) throw;
    made.refusal = std::current_exception();
  }
  return made;
}

}  // namespace

std::vector<tenon::PortInfo> outputs_of(const Signature& signature, const LoneNode& node) {
  const auto is_constant = [](const auto& input) { return input && input->data != nullptr; };
  if (std::ranges::any_of(node.inputs, is_constant)) return infer(signature, node);

  // Never destroyed, since the other runtime may outlast this library's statics.
  static auto& answers = *new std::deque<Answer>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  const std::string key = key_of(signature, node);
  auto found = std::ranges::find_if(answers, [&](const Answer& known) {
    return known.key == key && std::ranges::all_of(known.attributes, [&](const auto& asked) {
             return key_of(node.attribute(asked.first)) == asked.second;
           });
  });
  if (found == answers.end()) {
    if (answers.size() == kMostAnswers) answers.pop_back();
    found = answers.insert(answers.begin(), answer(signature, node, key));
  }
  if (found->refusal) std::rethrow_exception(found->refusal);
  return found->outputs;
}

}  // namespace guest
