// One node of a plugin's operator, as an engine of its own.
#pragma once

#include <algorithm>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <tenon/builder.hpp>

namespace guest {

using Entry = decltype(&tenon_plugin);

/// A plugin may have been built when the struct was shorter.
template <class Struct>
Struct whole(const Struct* given) {
  Struct copy{};
  std::memcpy(&copy, given, std::min(given->struct_size, sizeof copy));
  copy.struct_size = sizeof copy;
  return copy;
}

struct Input {
  TenonType type = 0;
  std::vector<tenon::Axis> axes;
  /// Of a constant.
  const void* data = nullptr;
};

/// What is known of an operator before there is a node.
struct Signature {
  Entry entry = nullptr;
  std::string domain;
  std::string name;
  int32_t version = 1;
  size_t min_inputs = 0;
  size_t max_inputs = 0;
  /// Empty for a formula, which shows its attributes only by asking for them.
  std::set<std::string> attributes;
  /// How many every node must have.
  size_t outputs = 1;
  bool has_cuda_kernel = false;
  /// Every attribute that it declares, that an example has, or that it was seen to ask for. The
  /// kind is 0 for the last.
  std::map<std::string, int32_t> kinds;
  /// The inputs of its examples, without their data.
  std::vector<std::vector<Input>> examples;
};

/// Throws for what the real host refuses.
void check_definitions(Entry entry);

struct LoneNode {
  std::string name;
  /// Nothing for one that is left out.
  std::vector<std::optional<Input>> inputs;
  size_t outputs = 1;
  /// A runtime may give a node's attributes only by name.
  std::function<std::optional<tenon::NodeAttribute>(const std::string& name)> attribute;
};

/// Its inputs are those of the node's that are neither constant nor left out. `architecture` is for
/// a GPU that need not be there, and the engine then only tells of its ports.
tenon::Engine build(const Signature& signature, const LoneNode& node,
                    const std::string& device = "cpu", std::optional<int> architecture = {});

}  // namespace guest
