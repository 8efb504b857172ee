// The host's copy of a TenonOperator, and the contract that it has with a graph.
#pragma once

#include "ir/graph.h"
#include "tenon/plugin.h"

namespace tenon {

struct PluginKernel {
  std::string name;
  /// Without its name.
  TenonKernel entry{};
};

struct AttributeRule {
  int32_t presence = TENON_DEFAULTED;
  /// It has a value only if it is defaulted.
  Setting setting;
};

/// The name of the Setting in which a node keeps what its operator's `save` stored.
inline constexpr std::string_view kSavedState = "(saved state)";

struct KernelOperator {
  /// Throws if the plugin's struct is malformed.
  KernelOperator(const TenonOperator& given, std::shared_ptr<void> library);

  /// The node's attributes in the order of the rules, with defaults filled in and integers turned
  /// into floats where those are wanted. Throws on one that is unknown, missing or of another kind.
  std::vector<Setting> complete(const std::vector<Setting>& given) const;
  bool is_shape_input(size_t input) const {
    return input < 64 && ((entry.shape_inputs >> input) & 1) != 0;
  }
  /// A bit for each shape input of a node with these attributes: the operator's, and those that the
  /// node lists.
  uint64_t shape_inputs_of(const std::vector<Setting>& settings, size_t input_count) const;
  bool is_float32_input(size_t input) const {
    return input < 64 && ((entry.float32_inputs >> input) & 1) != 0;
  }

  /// Without its strings, lists and formula.
  TenonOperator entry;
  std::vector<AttributeRule> attributes;
  /// Each is empty if the operator has none.
  std::string version_name;
  std::string shape_inputs_attribute;
  std::vector<PluginKernel> kernels;
  /// Keeps the code loaded.
  std::shared_ptr<void> library;
};

}  // namespace tenon
