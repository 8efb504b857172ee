// Turns C++ functions into a TenonOperator. Plugins include plugin.hpp, which includes this.
#pragma once

#include <list>

#include "call.hpp"
#include "formula_definition.hpp"
#include "shapes.hpp"

#pragma GCC visibility push(hidden)
namespace tenon {
inline namespace plugin_v1 {

/// An operator with kernels of its own, described by a chain of calls. Unless they say otherwise,
/// it has one float32 input, and one output like it.
///
/// `types` and the functions after it describe the kernel before them in the chain; before the
/// first kernel, they describe all. Copies share the functions, which must last as long as any host
/// that has been given them.
class KernelDefinition {
 public:
  using Run = std::function<void(const Call&)>;

  KernelDefinition(const char* domain, const char* name, int version = 1) : entry_{} {
    entry_.struct_size = sizeof entry_;
    entry_.domain = domain;
    entry_.name = name;
    entry_.version = version;
    entry_.min_inputs = entry_.max_inputs = 1;
    entry_.infer = infer;
    entry_.user_data = parts_.get();
  }

  /// See TenonOperator's field of this name.
  KernelDefinition& version_name(const char* name) {
    entry_.version_name = name;
    return *this;
  }

  KernelDefinition& inputs(size_t count) { return inputs(count, count); }
  /// Those after the first `least` are optional. `most` may be TENON_ANY_COUNT.
  KernelDefinition& inputs(size_t least, size_t most) {
    entry_.min_inputs = least;
    entry_.max_inputs = most;
    return *this;
  }
  /// An input of integers whose values decide shapes: see Shapes::values.
  KernelDefinition& shape_input(size_t index) {
    entry_.shape_inputs |= uint64_t{1} << index;
    return *this;
  }
  /// An attribute in which each node may list such inputs.
  KernelDefinition& shape_inputs_attribute(const char* name) {
    entry_.shape_inputs_attribute = name;
    return *this;
  }
  /// An input that stays float32 where the others become float16, as coordinates must. It takes no
  /// part in `types`.
  KernelDefinition& float32_input(size_t index) {
    entry_.float32_inputs |= parts_->common.float32_inputs |= uint64_t{1} << index;
    for (Kernel& kernel : parts_->kernels) kernel.float32_inputs = entry_.float32_inputs;
    return *this;
  }

  /// An attribute with a default, which also gives its kind.
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  KernelDefinition& attribute(const char* name, Number value) {
    if constexpr (std::is_integral_v<Number>) {
      return declare(name, TENON_ATTRIBUTE_INT, Integers{static_cast<int64_t>(value)});
    } else {
      return declare(name, TENON_ATTRIBUTE_FLOAT, Reals{static_cast<double>(value)});
    }
  }
  KernelDefinition& attribute(const char* name, const char* value) {
    return declare(name, TENON_ATTRIBUTE_STRING, std::vector<const char*>{value});
  }
  KernelDefinition& attribute(const char* name, Integers values) {
    return declare(name, TENON_ATTRIBUTE_INTS, std::move(values));
  }
  KernelDefinition& attribute(const char* name, Reals values) {
    return declare(name, TENON_ATTRIBUTE_FLOATS, std::move(values));
  }
  /// `kind` is such as TENON_ATTRIBUTE_INTS, or 0 for any.
  KernelDefinition& required(const char* name, int32_t kind) {
    return declare(name, kind, Integers{}, TENON_REQUIRED);
  }
  KernelDefinition& optional(const char* name, int32_t kind) {
    return declare(name, kind, Integers{}, TENON_OPTIONAL);
  }
  /// Passes on the attributes that are not declared, where they would be refused.
  KernelDefinition& any_attributes() {
    entry_.any_attributes = 1;
    return *this;
  }

  KernelDefinition& shapes(std::function<void(const Shapes&)> rule) {
    parts_->rule = std::move(rule);
    return *this;
  }
  /// Gives the bytes that an engine keeps for a node, and that its kernels see as Call::saved.
  /// TenonOperator's `save` has the contract.
  KernelDefinition& save(std::function<std::string(const Call&)> make) {
    parts_->save = std::move(make);
    entry_.save = on_save;
    return *this;
  }
  /// As in TENON_FORMULA: the kernels' reference, and what runs where none of them can.
  template <class Function>
  KernelDefinition& formula(Function function, int opset = FormulaOptions{}.opset) {
    parts_->formula.emplace(entry_.domain, entry_.name, std::move(function),
                            FormulaOptions{entry_.version, opset});
    return *this;
  }

  /// A node for `tenon plugin check` to try, in place of its guesses: inputs, and attributes.
  ///
  ///   .example({{TENON_FLOAT32, {5, 8}}, {{3}, std::vector<int64_t>{4, 0, 2}}}, {{"axis", 0}})
  KernelDefinition& example(std::vector<ExampleInput> inputs, std::vector<Setting> settings = {}) {
    parts_->examples.emplace_back(std::move(inputs), std::move(settings));
    return *this;
  }

  KernelDefinition& cpu(Run run) { return add_kernel(TENON_CPU, std::move(run)); }
#ifdef __CUDACC__
  /// A launch that fails makes the run fail.
  KernelDefinition& cuda(Run run, decltype(nullptr) /*differs from the host compiler's*/ = {}) {
    return add_kernel(TENON_CUDA, [run = std::move(run)](const Call& call) {
      run(call);
      const cudaError_t status = cudaGetLastError();
      if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
    });
  }
#else
  KernelDefinition& cuda(Run run) { return add_kernel(TENON_CUDA, std::move(run)); }
#endif

  /// All inputs that are floats have one type, which is among these. With no floats, the first
  /// input's type is.
  KernelDefinition& types(std::vector<TenonType> list) {
    return set(&Kernel::types, std::move(list));
  }
  /// All inputs and outputs of rank 3 or more have one layout, which is among these.
  KernelDefinition& layouts(std::vector<TenonLayout> list) {
    return set(&Kernel::layouts, std::move(list));
  }
  /// Any other rule, in place of those two.
  KernelDefinition& supports(std::function<bool(const Call&)> rule) {
    return set(&Kernel::supports, std::move(rule));
  }
  /// What `inspect` and the tuner call the kernel.
  KernelDefinition& named(const char* name) { return set(&Kernel::name, name); }
  /// Gives a size in bytes.
  KernelDefinition& workspace(std::function<size_t(const Call&)> size) {
    return set(&Kernel::workspace, std::move(size));
  }
  /// Makes what Call::state gives, once per node and context.
  KernelDefinition& state(std::function<std::shared_ptr<void>(const Call&)> make) {
    return set(&Kernel::state, std::move(make));
  }
  /// See TENON_NO_CAPTURE.
  KernelDefinition& no_capture() { return set(&Kernel::flags, uint32_t{TENON_NO_CAPTURE}); }

  void add_to(TenonHost* host) const {
    std::list<TenonKernel> entries;
    std::vector<const TenonKernel*> kernels;
    for (Kernel& kernel : parts_->kernels) {
      kernels.push_back(&entries.emplace_back(
          TenonKernel{sizeof(TenonKernel), kernel.device, kernel.name, kernel.flags, on_supports,
                      on_run, kernel.workspace ? on_workspace : nullptr,
                      kernel.state ? on_create : nullptr, on_destroy, &kernel}));
    }
    std::vector<const TenonAttributeRule*> rules;
    for (const Declared& declared : parts_->attributes) rules.push_back(&declared.rule);
    std::vector<detail::Example> own_examples = parts_->examples;
    const std::vector<const TenonExample*> examples = detail::views_of(own_examples);
    TenonOperator entry = entry_;
    entry.examples = examples.data();
    entry.attribute_count = rules.size();
    entry.attributes = rules.data();
    entry.kernel_count = kernels.size();
    entry.kernels = kernels.data();
    entry.formula = parts_->formula ? parts_->formula->entry() : nullptr;
    host->add_operator(host, &entry);
  }

 private:
  struct Kernel {
    TenonDevice device = TENON_CPU;
    Run run;
    std::vector<TenonType> types{TENON_FLOAT32};
    std::vector<TenonLayout> layouts{TENON_ROW_MAJOR};
    std::function<bool(const Call&)> supports;
    const char* name = nullptr;
    std::function<size_t(const Call&)> workspace;
    std::function<std::shared_ptr<void>(const Call&)> state;
    uint32_t flags = 0;
    uint64_t float32_inputs = 0;
  };

  struct Declared {
    std::shared_ptr<void> values;
    TenonAttribute attribute{};
    TenonAttributeRule rule{};
  };

  struct Parts {
    std::list<Declared> attributes;
    std::function<void(const Shapes&)> rule = [](const Shapes& node) { node.output_like(0); };
    std::function<std::string(const Call&)> save;
    std::optional<Formula> formula;
    std::vector<detail::Example> examples;
    Kernel common;
    std::list<Kernel> kernels;
  };

  template <class T>
  KernelDefinition& declare(const char* name, int32_t kind, std::vector<T> values,
                            int32_t presence = TENON_DEFAULTED) {
    const auto held = std::make_shared<std::vector<T>>(std::move(values));
    Declared& declared = parts_->attributes.emplace_back();
    declared.values = held;
    declared.attribute = {sizeof(TenonAttribute), name, kind, held->size(),
                          static_cast<const void*>(held->data())};
    declared.rule = {sizeof(TenonAttributeRule), presence, &declared.attribute};
    return *this;
  }

  KernelDefinition& add_kernel(TenonDevice device, Run run) {
    Kernel& kernel = parts_->kernels.emplace_back(parts_->common);
    kernel.device = device;
    kernel.run = std::move(run);
    return *this;
  }

  template <class T>
  KernelDefinition& set(T Kernel::* field, T value) {
    (parts_->kernels.empty() ? parts_->common : parts_->kernels.back()).*field = std::move(value);
    return *this;
  }

  /// Whether `values` are all one, and that is among `choices`.
  static bool agree(const std::vector<int32_t>& values, const std::vector<int32_t>& choices) {
    return std::all_of(values.begin(), values.end(), [&](int32_t value) {
      return value == values.front() &&
             std::find(choices.begin(), choices.end(), value) != choices.end();
    });
  }

  static bool is_listed(const Kernel& kernel, const Call& call) {
    std::vector<TenonType> types;
    std::vector<TenonLayout> layouts;
    const auto note_layout = [&](const Buffer& tensor) {
      if (tensor.rank() >= 3) layouts.push_back(tensor.layout());
    };
    for (size_t i = 0; i < call.input_count(); ++i) {
      if (!call.has_input(i)) continue;
      const TenonType type = call.input(i).type();
      if (i < 64 && ((kernel.float32_inputs >> i) & 1) != 0) {
        if (type != TENON_FLOAT32) return false;
      } else if (agree({type}, {TENON_FLOAT16, TENON_BFLOAT16, TENON_FLOAT32, TENON_FLOAT64})) {
        types.push_back(type);
      }
      note_layout(call.input(i));
    }
    for (size_t i = 0; i < call.output_count(); ++i) note_layout(call.output(i));
    if (types.empty() && call.has_input(0)) types.push_back(call.input(0).type());
    return agree(types, kernel.types) && agree(layouts, kernel.layouts);
  }

  static const Kernel& kernel_at(void* address) { return *static_cast<const Kernel*>(address); }

  static TenonStatus infer(TenonShapes* node, void* parts) noexcept {
    return detail::guarded(node, [&] { static_cast<const Parts*>(parts)->rule(Shapes(node)); });
  }

  static TenonStatus on_save(TenonCall* call, void* parts) noexcept {
    return detail::guarded(call, [&] {
      const std::string bytes = static_cast<const Parts*>(parts)->save(Call(call));
      call->store(call, bytes.data(), bytes.size());
    });
  }

  static int32_t on_supports(TenonCall* call, void* address) noexcept {
    const Kernel& kernel = kernel_at(address);
    bool result = false;
    detail::guarded(call, [&] {
      result = kernel.supports ? kernel.supports(Call(call)) : is_listed(kernel, Call(call));
    });
    return result ? 1 : 0;
  }

  static TenonStatus on_run(TenonCall* call, void* kernel) noexcept {
    return detail::guarded(call, [&] { kernel_at(kernel).run(Call(call)); });
  }

  static size_t on_workspace(TenonCall* call, void* kernel) noexcept {
    size_t bytes = 0;
    detail::guarded(call, [&] { bytes = kernel_at(kernel).workspace(Call(call)); });
    return bytes;
  }

  static TenonStatus on_create(TenonCall* call, void** state, void* kernel) noexcept {
    // NOLINTBEGIN(bugprone-unhandled-exception-at-new): `guarded` catches it.
    return detail::guarded(
        call, [&] { *state = new std::shared_ptr<void>(kernel_at(kernel).state(Call(call))); });
    // NOLINTEND(bugprone-unhandled-exception-at-new)
  }

  static void on_destroy(void* state, void* /*kernel*/) noexcept {
    delete static_cast<std::shared_ptr<void>*>(state);
  }

  std::shared_ptr<Parts> parts_ = std::make_shared<Parts>();
  TenonOperator entry_;
};

}  // namespace plugin_v1
}  // namespace tenon
#pragma GCC visibility pop
