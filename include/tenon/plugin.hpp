// Plugins in C++17: a header-only layer over plugin.h.
//
//   TENON_FORMULA("custom.plugin", "HardSwishPlugin", [](tenon::Value x) {
//     return x * clamp(x + 3, 0, 6) / 6;
//   });
//
// The function's parameters are the node's inputs, in order: `Value`, `std::optional<Value>`, or
// `std::vector<Value>` for all the rest. A `Node` parameter, anywhere, gives the attributes. It
// returns a `Value`, or a vector of them. To refuse a node, throw.
//
//   TENON_KERNEL("my", "Scale").attribute("factor", 1.0).cpu([](const tenon::Call& call) { ... });
//
// declares an operator that brings its own code: see kernel_definition.hpp.
#pragma once

#include "kernel_definition.hpp"
#ifdef TENON_ORT_GUEST
#include "onnx_runtime.h"
#endif
#ifdef TENON_TRT_GUEST
#include "tensorrt.h"
#endif

// Hidden, and in a namespace of their own: several plugins and Tenon itself share one process.
#pragma GCC visibility push(hidden)
namespace tenon {
inline namespace plugin_v1 {
namespace detail {

/// One for each TENON_FORMULA and TENON_KERNEL. Together they form the list that the entry point
/// offers.
class Registration {
 public:
  template <class Definition>
  Registration(Definition definition)  // NOLINT(*-explicit-*): TENON_KERNEL ends with `=`.
      : add_([definition = std::move(definition)](TenonHost* host) { definition.add_to(host); }),
        previous_(std::exchange(last, this)) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

  static void add_all(TenonHost* host, const Registration* upto = last) {
    if (upto == nullptr) return;
    add_all(host, upto->previous_);
    guarded(host, [&] { upto->add_(host); });
  }

 private:
  static inline const Registration* last = nullptr;
  std::function<void(TenonHost*)> add_;
  const Registration* previous_;
};

}  // namespace detail
}  // namespace plugin_v1
}  // namespace tenon
#pragma GCC visibility pop

// Weak, so that any number of a library's files can include this header.
// NOLINTNEXTLINE(misc-definitions-in-headers)
extern "C" __attribute__((weak)) uint32_t tenon_plugin(TenonHost* host) {
  if (host->abi_version >= TENON_PLUGIN_ABI_VERSION) {
    tenon::plugin_v1::detail::Registration::add_all(host);
  }
  return TENON_PLUGIN_ABI_VERSION;
}

#define TENON_PLUGIN_PASTE(a, b) a##b
#define TENON_PLUGIN_UNIQUE(counter) TENON_PLUGIN_PASTE(tenon_definition_, counter)
#define TENON_PLUGIN_REGISTER \
  static const ::tenon::plugin_v1::detail::Registration TENON_PLUGIN_UNIQUE(__COUNTER__) =

/// (domain, name, function), or (domain, name, function, FormulaOptions).
#define TENON_FORMULA(...) TENON_PLUGIN_REGISTER ::tenon::Formula(__VA_ARGS__)
/// (domain, name), or (domain, name, version), followed by calls of KernelDefinition's functions.
#define TENON_KERNEL(...) TENON_PLUGIN_REGISTER ::tenon::KernelDefinition(__VA_ARGS__)
