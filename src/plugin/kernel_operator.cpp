#include "plugin/kernel_operator.h"

#include <utility>

#include "plugin/abi.h"

namespace tenon {
namespace {

AttributeRule read_rule(const TenonAttributeRule* given) {
  const TenonAttributeRule rule = read_sized(given, "TenonAttributeRule");
  if (rule.presence == TENON_DEFAULTED) return {rule.presence, copied(rule.value)};
  const TenonAttribute view = read_sized(rule.value, "TenonAttribute");
  if (view.kind != 0) describe_kind(view.kind);
  return {rule.presence, {copied(view.name), view.kind}};
}

PluginKernel read_kernel(const TenonKernel* given) {
  TenonKernel entry = read_sized(given, "TenonKernel");
  if ((entry.device != TENON_CPU && entry.device != TENON_CUDA) || entry.supports == nullptr ||
      entry.run == nullptr) {
    fail("a kernel lacks its device, or its `supports` or `run` function");
  }
  const char* name = std::exchange(entry.name, nullptr);
  return {name != nullptr ? name : "", entry};
}

Setting as_kind(Setting setting, int64_t kind) {
  const bool widens = (setting.kind == TENON_ATTRIBUTE_INT && kind == TENON_ATTRIBUTE_FLOAT) ||
                      (setting.kind == TENON_ATTRIBUTE_INTS && kind == TENON_ATTRIBUTE_FLOATS);
  if (widens) return {setting.name, kind, setting.value.cast(DType::F64)};
  if (setting.kind == kind || kind == 0) return setting;
  fail("attribute \"{}\" is {}, but must be {}", setting.name, describe_kind(setting.kind),
       describe_kind(kind));
}

}  // namespace

KernelOperator::KernelOperator(const TenonOperator& given, std::shared_ptr<void> library)
    : entry{.min_inputs = given.min_inputs,
            .max_inputs = given.max_inputs,
            .shape_inputs = given.shape_inputs,
            .infer = given.infer,
            .user_data = given.user_data,
            .float32_inputs = given.float32_inputs,
            .any_attributes = given.any_attributes,
            .save = given.save},
      version_name(given.version_name != nullptr ? given.version_name : ""),
      shape_inputs_attribute(given.shape_inputs_attribute != nullptr ? given.shape_inputs_attribute
                                                                     : ""),
      library(std::move(library)) {
  if (given.infer == nullptr) fail("it lacks its `infer` function");
  if (given.kernel_count == 0) fail("it has no kernel");
  for (const auto* pointer : copied<const TenonAttributeRule*>(
           static_cast<const void*>(given.attributes), given.attribute_count)) {
    AttributeRule rule = read_rule(pointer);
    for (const AttributeRule& other : attributes) {
      if (other.setting.name == rule.setting.name)
        fail("it declares attribute \"{}\" twice", rule.setting.name);
    }
    attributes.push_back(std::move(rule));
  }
  for (const auto* pointer :
       copied<const TenonKernel*>(static_cast<const void*>(given.kernels), given.kernel_count)) {
    PluginKernel kernel = read_kernel(pointer);
    // The tuner's choice is stored under the name.
    if (kernel.name.empty()) kernel.name = text("kernel {}", kernels.size());
    for (const PluginKernel& other : kernels) {
      if (other.name == kernel.name && other.entry.device == kernel.entry.device) {
        fail("two of its kernels for one device are called \"{}\"", kernel.name);
      }
    }
    kernels.push_back(std::move(kernel));
  }
}

std::vector<Setting> KernelOperator::complete(const std::vector<Setting>& given) const {
  std::vector<std::string> names;
  for (const AttributeRule& rule : attributes) names.push_back(rule.setting.name);
  std::vector<Setting> settings;
  for (const Setting& setting : given) {
    if (std::ranges::count(names, setting.name) != 0) continue;
    if (entry.any_attributes != 0 || setting.name == kSavedState) {
      settings.push_back(setting);
      continue;
    }
    throw Error(text("attribute \"{}\" is not one that it declares", setting.name),
                names.empty() ? "it takes no attributes" : text("it takes: {}", join(names)));
  }
  for (const auto& [presence, declared] : attributes) {
    const auto found = std::ranges::find(given, declared.name, &Setting::name);
    if (found != given.end()) {
      settings.push_back(as_kind(*found, declared.kind));
    } else if (presence == TENON_DEFAULTED) {
      settings.push_back(declared);
    } else if (presence == TENON_REQUIRED) {
      throw Error(text("attribute \"{}\" is missing", declared.name),
                  text("give the node {} of that name",
                       declared.kind != 0 ? describe_kind(declared.kind) : "one"));
    }
  }
  return settings;
}

uint64_t KernelOperator::shape_inputs_of(const std::vector<Setting>& settings,
                                         size_t input_count) const {
  uint64_t bits = entry.shape_inputs;
  const auto listed = std::ranges::find(settings, shape_inputs_attribute, &Setting::name);
  if (listed == settings.end()) return bits;
  const auto count = static_cast<int64_t>(input_count);
  for (const int64_t given : as_kind(*listed, TENON_ATTRIBUTE_INTS).value.to_integers()) {
    const int64_t input = given < 0 ? given + count : given;
    if (input < 0 || input >= std::min<int64_t>(count, 64)) {
      throw Error(
          text("attribute \"{}\" lists input {}, and the node has {}", listed->name, given, count),
          "list only inputs that the node has, among its first 64");
    }
    bits |= uint64_t{1} << input;
  }
  return bits;
}

}  // namespace tenon
