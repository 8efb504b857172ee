// Plugins in C++17: a header-only layer over plugin.h.
//
//   TENON_FORMULA("custom.plugin", "HardSwishPlugin", [](tenon::Value x) {
//     return x * clamp(x + 3, 0, 6) / 6;
//   });
//
// The function's parameters are the node's inputs, in order: `Value`, `std::optional<Value>`, or
// `std::vector<Value>` for all the rest. A `Node` parameter, anywhere, gives the attributes. It
// returns a `Value`, or a vector of them. To refuse a node, throw.
#pragma once

#include <functional>
#include <optional>
#include <tuple>

#include "formula.hpp"

// Hidden, and in a namespace of their own: several plugins and Tenon itself share one process.
#pragma GCC visibility push(hidden)
namespace tenon {
inline namespace plugin_v1 {

inline constexpr const char* kAnyDomain = TENON_ANY_DOMAIN;

struct FormulaOptions {
  int version = 1;
  /// The ONNX opset in which the operators named to `op` are read.
  int opset = 21;
};

namespace detail {

/// How many of the node's inputs one parameter takes, and how it takes them.
template <class Parameter>
struct Binder;

template <>
struct Binder<Node> {
  static void count(TenonFormula& /*formula*/) {}
  static Node take(TenonBuilder* builder, size_t& /*next*/) { return Node(builder); }
};

template <>
struct Binder<std::optional<Value>> {
  static void count(TenonFormula& formula) { ++formula.max_inputs; }
  static std::optional<Value> take(TenonBuilder* builder, size_t& next) {
    const size_t index = next++;
    if (index >= builder->input_count || builder->inputs[index] == TENON_NO_VALUE) return {};
    return Value(builder, builder->inputs[index]);
  }
};

template <>
struct Binder<Value> {
  static void count(TenonFormula& formula) { formula.min_inputs = ++formula.max_inputs; }
  static Value take(TenonBuilder* builder, size_t& next) {
    if (const auto value = Binder<std::optional<Value>>::take(builder, next)) return *value;
    throw std::invalid_argument("input " + std::to_string(next - 1) + " is missing");
  }
};

template <>
struct Binder<std::vector<Value>> {
  static void count(TenonFormula& formula) { formula.max_inputs = TENON_ANY_COUNT; }
  static std::vector<Value> take(TenonBuilder* builder, size_t& next) {
    std::vector<Value> rest;
    while (next < builder->input_count) rest.push_back(Binder<Value>::take(builder, next));
    return rest;
  }
};

inline TenonStatus finish(TenonBuilder* builder, const std::vector<Value>& outputs) {
  std::vector<TenonValue> handles;
  handles.reserve(outputs.size());
  for (const Value& output : outputs) handles.push_back(output.handle());
  return builder->finish(builder, handles.data(), handles.size());
}

/// One for each TENON_FORMULA. Together they form the list that the entry point offers.
class Registration {
 public:
  template <class Function>
  Registration(const char* domain, const char* name, Function function, FormulaOptions options = {})
      : formula_{sizeof formula_, domain, name, options.version, options.opset, 0, 0, expand, this},
        previous_(std::exchange(last, this)) {
    bind(std::function(std::move(function)));
  }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

  static void add_all(TenonHost* host, const Registration* upto = last) {
    if (upto == nullptr) return;
    add_all(host, upto->previous_);
    host->add_formula(host, &upto->formula_);
  }

 private:
  template <class Result, class... Parameters>
  void bind(std::function<Result(Parameters...)> function) {
    (Binder<std::decay_t<Parameters>>::count(formula_), ...);
    run_ = [function = std::move(function)](TenonBuilder* builder) {
      [[maybe_unused]] size_t next = 0;
      // Braces take the arguments from left to right.
      std::tuple<std::decay_t<Parameters>...> arguments{
          Binder<std::decay_t<Parameters>>::take(builder, next)...};
      return finish(builder, {std::apply(function, arguments)});
    };
  }

  static TenonStatus expand(TenonBuilder* builder, void* self) noexcept {
    try {
      return static_cast<const Registration*>(self)->run_(builder);
    } catch (const std::exception& error) {
      return builder->fail(builder, error.what());
    } catch (...) {
      return builder->fail(builder, "it threw something that is no std::exception");
    }
  }

  static inline const Registration* last = nullptr;
  TenonFormula formula_;
  const Registration* previous_;
  std::function<TenonStatus(TenonBuilder*)> run_;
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
#define TENON_PLUGIN_UNIQUE(counter) TENON_PLUGIN_PASTE(tenon_formula_, counter)

/// (domain, name, function), or (domain, name, function, FormulaOptions).
#define TENON_FORMULA(...)                                                                \
  static const ::tenon::plugin_v1::detail::Registration TENON_PLUGIN_UNIQUE(__COUNTER__)( \
      __VA_ARGS__)
