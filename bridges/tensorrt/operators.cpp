// The bridge's entry point: offers each plugin creator of a library as a kernel operator.
#include <dlfcn.h>

#include <atomic>
#include <map>
#include <mutex>
#include <tenon/kernel_definition.hpp>

#include "tensorrt/logger.h"
#include "tensorrt/major.h"

namespace trt_bridge {
namespace {

using tenon::Call;

const Major& require_major(int major) {
  if (const Major* found = find_major(major)) return *found;
  std::string built;
  for (const Major* each : majors()) {
    built += (built.empty() ? "" : " and ") + std::to_string(each->version[0]);
  }
  const std::string wanted = std::to_string(major);
  throw std::runtime_error(
      "it was built for TensorRT " + wanted + ", and this Tenon hosts plugins of TensorRT " +
      built + "\n  build it against those headers" +
      (major == 10 || major == 11
           ? ", or add TensorRT " + wanted + "'s to Tenon's TENON_TENSORRT_INCLUDE_DIRS"
           : ""));
}

/// Engines record a number. Versions are strings, and mostly "1" or "001".
int version_number(const std::string& version) {
  constexpr int kLimit = 100'000'000;
  int number = 0;
  for (const char digit : version) {
    if (digit >= '0' && digit <= '9') number = number % kLimit * 10 + (digit - '0');
  }
  return std::max(number, 1);
}

/// Values that differ, so that fields which a serializer confuses differ too. Few integers are
/// valid for a mode or a flag, so they may all be 1 instead.
std::vector<tenon::Setting> guessed_settings(const Creator& creator, bool has_only_ones) {
  constexpr int32_t kMostValues = 64;
  std::vector<tenon::Setting> settings;
  int64_t integer = 0;
  double real = 0.25;
  for (const auto& [name, kind, length] : creator.fields) {
    const auto count = static_cast<size_t>(std::clamp(length, 1, kMostValues));
    if (kind == TENON_ATTRIBUTE_INTS) {
      settings.emplace_back(name.c_str(), tenon::Integers(count, has_only_ones ? 1 : ++integer));
    } else if (kind == TENON_ATTRIBUTE_FLOATS) {
      settings.emplace_back(name.c_str(), tenon::Reals(count, real += 0.5));
    }
  }
  return settings;
}

class Operator {
 public:
  Operator(Creator given, const Major& major)
      : creator_(std::move(given)),
        major_(&major),
        definition_(creator_.space.empty() ? TENON_ANY_DOMAIN : creator_.space.c_str(),
                    creator_.name.c_str(), version_number(creator_.version)) {
    definition_.version_name(creator_.version.c_str())
        .inputs(0, TENON_ANY_COUNT)
        .any_attributes()
        .shapes([this](const tenon::Shapes& node) { ask<&Major::declare_outputs>(node); })
        .save([this](const Call& call) { return ask<&Major::save>(call); })
        .cuda([](const Call& call) { call.state<Runner>().run(call); })
        .named(creator_.is_v3 ? "IPluginV3" : "IPluginV2")
        // Nothing says that an `enqueue` neither waits nor allocates.
        .no_capture()
        .supports([this](const Call& call) { return ask<&Major::supports>(call); })
        .state([this](const Call& call) { return ask<&Major::start>(call); })
        .workspace([](const Call& call) { return call.state<Runner>().workspace(call); });
    if (creator_.is_v3) definition_.shape_inputs_attribute(kShapeInputs);
    for (const Creator::Field& field : creator_.fields) definition_.optional(field.name.c_str(), 0);
    // A creator does not say how many inputs it takes, and many assert that, so one is the guess.
    definition_.example({{TENON_FLOAT32, {2, 3, 5, 7}}}, guessed_settings(creator_, false))
        .example({{TENON_FLOAT32, {4, 8, 16, 16}}}, guessed_settings(creator_, true));
  }

  void add_to(TenonHost* host) const { definition_.add_to(host); }

 private:
  template <auto kFunction, class Node>
  auto ask(const Node& node) -> decltype((Major{}.*kFunction)(Creator{}, node)) {
    forget_logged_errors();
    try {
      return (major_.load()->*kFunction)(creator_, node);
    } catch (const OtherMajor& other) {
      major_ = &require_major(other.major);
    }
    return (major_.load()->*kFunction)(creator_, node);
  }

  Creator creator_;
  std::atomic<const Major*> major_;
  tenon::KernelDefinition definition_;
};

[[noreturn]] void fail_empty() {
  void* registry = ::dlsym(RTLD_DEFAULT, "getPluginRegistry");
  const auto* here = reinterpret_cast<const void*>(&fail_empty);
  if (registry != nullptr && library_at(registry) != library_at(here)) {
    throw std::runtime_error(
        "it is for TensorRT, which is itself loaded in this process and takes its registrations\n"
        "  load it in a process without TensorRT, or export `getCreators` from it");
  }
  throw failure(
      "it is for TensorRT, but registers no plugin creator\n"
      "  give each creator a REGISTER_TENSORRT_PLUGIN, or export `getCreators`");
}

std::vector<Creator> creators_of(void* handle) {
  const Library library = library_of(handle);
  const int major = major_of(library);
  std::vector<Creator> creators;
  if (major != 0) {
    creators = require_major(major).creators_of(handle);
  } else {
    // Creators are alike in all versions, but `initLibNvInferPlugins` uses the registry.
    creators = majors().back()->creators_of(handle);
    if (const int shown = major_of(library)) creators = require_major(shown).creators_of(handle);
  }
  note_loaded(library);
  if (creators.empty()) fail_empty();
  return creators;
}

void add_operators(TenonHost* host, void* handle) {
  // A host keeps pointers into these, and does not say when it is done with them.
  static auto& hosted = *new std::map<void*, std::list<Operator>>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  forget_logged_errors();
  std::list<Operator>& operators = hosted[handle];
  if (operators.empty()) {
    for (Creator& creator : creators_of(handle)) {
      const Major* known = find_major(major_of(library_of(handle)));
      operators.emplace_back(std::move(creator), known != nullptr ? *known : *majors().back());
    }
  }
  for (const Operator& each : operators) each.add_to(host);
}

}  // namespace
}  // namespace trt_bridge

uint32_t tenon_bridge(TenonHost* host, void* library) {
  tenon::detail::guarded(host, [&] {
    try {
      trt_bridge::add_operators(host, library);
    } catch (const trt_bridge::OtherMajor& older) {
      trt_bridge::require_major(older.major);
      throw;
    }
  });
  return TENON_PLUGIN_ABI_VERSION;
}
