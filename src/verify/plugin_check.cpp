#include "verify/plugin_check.h"

#include "plan/bind_plugins.h"
#include "reference/evaluator.h"
#include "verify/kernel_trial.h"
#include "verify/lone_node.h"
#include "verify/saved_state.h"

namespace tenon {
namespace {

/// A guess that makes more than this is not run.
constexpr int64_t kMostOutputElements = int64_t{1} << 26;

/// A device, opened for direct calls.
struct Station {
  explicit Station(Device opened)
      : device(std::move(opened)), queue(device.backend->create_queue()) {
    if (device.kind != DeviceKind::Cuda) return;
    probe = dynamic_cast<const StreamProbes&>(cuda_module()).probe(queue->stream());
  }

  /// After a wild access, a GPU serves this process no more.
  bool works() const {
    try {
      if (probe) probe->wait_for_device();
      return true;
    } catch (const Error&) {
      return false;
    }
  }

  Device device;
  std::unique_ptr<Queue> queue;
  std::unique_ptr<StreamProbe> probe;
};

DeviceKind device_of(const PluginKernel& kernel) {
  return kernel.entry.device == TENON_CPU ? DeviceKind::Cpu : DeviceKind::Cuda;
}

int64_t total_size(const Tensors& tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) count += tensor.size();
  return count;
}

class OperatorCheck {
 public:
  OperatorCheck(const PluginRegistry& plugins, const PluginOperator& plugin, bool as_used,
                const std::vector<Station>& stations, Reporter& reporter)
      : plugins_(plugins),
        plugin_(plugin),
        as_used_(as_used),
        stations_(stations),
        reporter_(reporter),
        cases_(cases_for(plugin)),
        record_{text("{}::{}", plugin.domain, plugin.name), plugin.version} {}

  OperatorRecord run() {
    if (plugin_.kernels && plugin_.kernels->entry.save != nullptr) check_saving();
    for (const DeviceKind kind : {DeviceKind::Cpu, DeviceKind::Cuda}) {
      const auto found = std::ranges::find_if(
          stations_, [&](const Station& station) { return station.device.kind == kind; });
      const Station* station = found != stations_.end() && found->works() ? &*found : nullptr;
      if (plugin_.kernels) {
        check_kernels(kind, station);
      } else {
        attempt(record_.kernels.emplace_back(KernelRecord{kind, "formula"}), station,
                [&](KernelRecord& record) { check_formula(*station, record); });
      }
    }
    const auto has_run = [](const KernelRecord& kernel) { return kernel.status != "not run"; };
    if (std::ranges::none_of(record_.kernels, has_run)) {
      record_.findings.push_back({"unchecked", "none of its kernels is for a device that is in use",
                                  "check it with --device cuda, or add a CPU kernel"});
    }
    return record_;
  }

 private:
  /// A case on which the kernels gave results that an engine should give too.
  struct Settled {
    PluginCase tried;
    CaseData data;
    Tensors outputs;
  };

  /// The first mistake ends the work on a kernel: what follows would be its echo.
  void attempt(KernelRecord& record, const Station* station,
               const std::function<void(KernelRecord&)>& work) {
    if (station == nullptr) return;
    const auto add = [&](const std::string& check, const Error& error, const std::string& remedy) {
      record.status = "failed";
      record_.findings.push_back({check, error.what(), remedy,
                                  std::string(to_string(record.device)), record.name, current_});
    };
    try {
      work(record);
      record.status = "passed";
    } catch (const Mistake& mistake) {
      add(mistake.check(), mistake, mistake.remedy());
    } catch (const Error& error) {
      add("failure", error,
          station->works() ? "handle these inputs, or refuse them in the shape rule or `supports`"
                           : "run it under compute-sanitizer; until it is mended, nothing after it "
                             "can be checked on the GPU");
    }
  }

  void begin(const KernelRecord& record, const PluginCase& tried) {
    current_ = describe_inputs(tried);
    reporter_.detail(
        text("{}, {} \"{}\", on {}", record_.name, record.device, record.name, current_));
  }

  [[noreturn]] void fail_unchecked() {
    current_.clear();
    throw Mistake(
        "unchecked",
        text("it took none of the inputs that were tried{}",
             refusal_.empty() ? "" : text(" (the first refusal: {})", refusal_)),
        plugin_.function
            ? "give its attributes defaults, or try a model with `tenon verify`"
            : "give the operator an `example` that it takes, or name a --model that has one");
  }

  void note_refusal(std::string_view why) {
    if (refusal_.empty()) refusal_ = why.substr(0, why.find_last_not_of('\n') + 1);
  }

  void note_trial(KernelRecord& record, const PluginCase& tried, const Trial& trial) const {
    ++record.cases;
    record.types.emplace(to_string(leading_type(tried)));
    record.same_bits = record.same_bits && trial.same_bits;
    if (input_elements(tried) <= record.timed_elements) return;
    record.timed_elements = input_elements(tried);
    record.timed_inputs = current_;
    record.milliseconds = trial.milliseconds;
  }

  static void hold_against(KernelRecord& record, const std::string& reference,
                           const Comparison& comparison) {
    record.references.insert(reference);
    record.compared += comparison.compared;
    record.max_abs_error = std::max(record.max_abs_error, comparison.max_abs_error);
    if (comparison.passed()) return;
    throw Mistake(
        "accuracy", text("it differs from {}: {}", reference, comparison.failure),
        "correct one of the two, and see that each heeds the type and layout it is given");
  }

  /// No kernel runs, so the CPU's station stands in for any device.
  void check_saving() {
    KernelRecord saving{device_of(plugin_.kernels->kernels[0]), "saved state"};
    attempt(saving, &stations_.front(), [&](KernelRecord& record) {
      for (const PluginCase& tried : cases_) {
        for (const KernelSetup& setup : setups_for(plugin_.kernels, stations_.front(), tried)) {
          begin(record, tried);
          check_saved_state(setup.node, setup.form);
        }
      }
    });
  }

  void check_kernels(DeviceKind kind, const Station* station) {
    std::optional<Settled> settled;
    for (const PluginKernel& kernel : plugin_.kernels->kernels) {
      if (device_of(kernel) != kind) continue;
      if (station != nullptr && !station->works()) station = nullptr;
      // Alone in its operator, so that no other kernel hides a form that it takes.
      const auto alone = std::make_shared<KernelOperator>(*plugin_.kernels);
      alone->kernels = {kernel};
      const bool is_spare = as_used_ && station != nullptr && !takes_any(alone, *station) &&
                            takes_any(plugin_.kernels, *station);
      attempt(record_.kernels.emplace_back(KernelRecord{kind, kernel.name}),
              is_spare ? nullptr : station, [&](KernelRecord& record) {
                check_kernel(alone, *station, record, settled);
                sound_.emplace_back(alone, station);
              });
    }
    if (!settled || !record_.findings.empty()) return;
    KernelRecord engine{kind, "engine"};
    attempt(engine, station, [&](KernelRecord& record) {
      begin(record, settled->tried);
      check_engine(*station, *settled);
    });
    if (engine.status == "failed") record_.kernels.push_back(engine);
  }

  /// The kernel's forms for a case: row-major where it can, and channels last where it can.
  std::vector<KernelSetup> setups_for(const std::shared_ptr<const KernelOperator>& alone,
                                      const Station& station, const PluginCase& tried) {
    std::vector<KernelSetup> setups;
    try {
      op::Custom node{plugin_.domain, plugin_.name, plugin_.version, 0,
                      alone->complete(tried.settings)};
      std::vector<TensorType> types;
      for (const auto& input : tried.inputs) {
        if (input && input->data && alone->is_shape_input(node.slots.size())) {
          for (const int64_t size : input->data->to_integers()) node.contents.emplace_back(size);
          node.slots.push_back(input->data->size());
          continue;
        }
        if (input && alone->is_shape_input(node.slots.size())) fail("a shape input needs its data");
        node.slots.push_back(input ? op::Custom::kOperand : op::Custom::kAbsent);
        if (input) types.push_back({input->dtype, to_dims(input->shape)});
      }
      const auto is_huge = [](const TensorType& type) {
        return Bindings{}.evaluate(type.elements()) > kMostOutputElements;
      };
      for (const bool channels_last : {false, true}) {
        const auto form =
            negotiate(alone, node, types, alone->kernels[0].entry.device, channels_last);
        if (!form || std::ranges::any_of(form->outputs.types, is_huge)) continue;
        if (!setups.empty() && setups[0].form.channels_last == form->channels_last) continue;
        setups.push_back({node, *form, station.queue.get(), station.probe.get()});
      }
    } catch (const Error& error) {
      note_refusal(error.what());
    }
    return setups;
  }

  bool takes_any(const std::shared_ptr<const KernelOperator>& kernels, const Station& station) {
    return std::ranges::any_of(cases_, [&](const PluginCase& tried) {
      return !setups_for(kernels, station, tried).empty();
    });
  }

  void check_kernel(const std::shared_ptr<const KernelOperator>& alone, const Station& station,
                    KernelRecord& record, std::optional<Settled>& settled) {
    int64_t values = 0;
    for (const PluginCase& tried : cases_) {
      for (const KernelSetup& setup : setups_for(alone, station, tried)) {
        const std::optional<Settled> result = check_case(setup, tried, record);
        if (!result) continue;
        values += total_size(result->outputs);
        if (total_size(result->outputs) != 0 && !settled) settled = result;
      }
    }
    if (values == 0) fail_unchecked();
  }

  std::optional<Settled> check_case(const KernelSetup& setup, const PluginCase& tried,
                                    KernelRecord& record) {
    const auto is_widened = [&](const Tensors& operands) {
      return !std::ranges::equal(operands, setup.form.operands, {}, &Tensor::dtype,
                                 &TensorType::dtype);
    };
    const bool channels_last = std::ranges::count(setup.form.channels_last, true) != 0;
    for (const bool positive : {false, true}) {
      const CaseData data = fill(tried, 1, positive);
      const Tensors operands = operands_of(plugin_, data);
      if (is_widened(operands)) break;
      begin(record, tried);
      if (channels_last) current_ += ", channels last";
      const std::optional<Trial> trial =
          try_kernel(setup, operands, operands_of(plugin_, fill(tried, 2, positive)));
      if (!trial) {
        note_refusal("it raises its fault flag on the data");
        continue;
      }
      note_trial(record, tried, *trial);
      record.layouts.insert(channels_last ? "channels last" : "row major");
      Settled result{tried, data, trial->outputs};
      if (plugin_.formula) compare_with_formula(record, result, setup.form.outputs);
      compare_with_peer(record, result);
      return result;
    }
    return std::nullopt;
  }

  void compare_with_formula(KernelRecord& record, const Settled& result,
                            const DeclaredOutputs& declared) const {
    const Tensors operands = operands_of(plugin_, result.data);
    Tensors expected;
    try {
      const Graph graph =
          LoneNode(plugins_, plugin_, result.tried, result.data, declared.types.size()).import();
      for (const Value value : graph.values()) {
        const auto* node = graph.node(value).as<op::Custom>();
        if (node != nullptr && node->formula)
          expected = reference::evaluate(*node->formula, operands);
      }
    } catch (const Error& error) {
      throw Mistake("formula", text("its formula fails where a kernel runs: {}", error.what()),
                    "have both take the same inputs; where data must be valid, give an `example`");
    }
    if (expected.empty()) return;
    expected = as_counted(expected, declared,
                          declared.counted() != 0 ? expected.back().to_integers() : Ints{});
    hold_against(record, "its formula", compare_all(result.outputs, expected, operands));
  }

  /// With the first sound kernel that takes the case, if need be in float32.
  void compare_with_peer(KernelRecord& record, const Settled& result) {
    const Tensors operands = operands_of(plugin_, result.data);
    for (const auto& [alone, station] : sound_) {
      for (const KernelSetup& setup : setups_for(alone, *station, result.tried)) {
        GuardedCall call(setup, operands);
        call.launch();
        std::optional<Tensors> expected = call.results();
        if (!expected) continue;
        for (size_t i = 0; i < expected->size(); ++i)
          (*expected)[i] = (*expected)[i].cast(result.outputs[i].dtype());
        return hold_against(record, text("{} \"{}\"", station->device.kind, setup.kernel().name),
                            compare_all(result.outputs, *expected, operands));
      }
    }
  }

  void check_engine(const Station& station, const Settled& settled) const {
    std::string how;
    try {
      const LoneNode node(plugins_, plugin_, settled.tried, settled.data, settled.outputs.size());
      how = compare_all(node.run_reloaded(station.device).outputs, settled.outputs,
                        operands_of(plugin_, settled.data))
                .failure;
    } catch (const Error& error) {
      how = error.what();
    }
    if (how.empty()) return;
    throw Mistake(
        "reload", text("a saved and reloaded engine differs from a direct call: {}", how),
        plugin_.kernels->entry.save != nullptr
            ? "only the engine used the saved state: write, read and clone every field"
            : "its first axis was dynamic: the shape rule and `state` must not need that size");
  }

  /// A formula does not say how many outputs it has, so this adds them until it refuses.
  std::optional<Settled> evaluate_formula(const PluginCase& tried) {
    constexpr size_t kMostOutputs = 16;
    const CaseData data = fill(tried, 1);
    std::optional<Settled> settled;
    try {
      for (size_t count = 1; count <= kMostOutputs; ++count) {
        const LoneNode node(plugins_, plugin_, tried, data, count);
        const Graph graph = node.import();
        calls_kernels_ = has_plugins(graph);
        settled = {tried, data,
                   calls_kernels_ ? node.run_unfused_on_cpu()
                                  : reference::evaluate(graph, operands_of(plugin_, data))};
      }
    } catch (const Error& error) {
      note_refusal(error.what());
    }
    return settled;
  }

  /// Each case takes a build, so only the first type that it takes gets every shape.
  void check_formula(const Station& station, KernelRecord& record) {
    std::vector<DType> taken;
    for (const PluginCase& tried : cases_) {
      const DType type = leading_type(tried);
      if (!taken.empty() && !is_float(type) && is_float(taken.front())) break;
      if (taken.size() > 1 && type == taken.back()) continue;
      const std::optional<Settled> expected = evaluate_formula(tried);
      if (!expected) continue;
      if (taken.empty() || type != taken.back()) taken.push_back(type);
      begin(record, tried);
      const LoneNode::Run run =
          LoneNode(plugins_, plugin_, tried, expected->data, expected->outputs.size())
              .run_reloaded(station.device);
      note_trial(record, tried, {run.outputs, run.outputs == run.repeated, run.milliseconds});
      for (const Tensors& outputs : {run.outputs, run.repeated}) {
        hold_against(record, calls_kernels_ ? "an unfused CPU engine" : "the reference evaluator",
                     compare_all(outputs, expected->outputs, operands_of(plugin_, expected->data)));
      }
    }
    if (record.compared == 0) fail_unchecked();
  }

  const PluginRegistry& plugins_;
  const PluginOperator& plugin_;
  bool as_used_;
  const std::vector<Station>& stations_;
  Reporter& reporter_;
  std::vector<PluginCase> cases_;
  OperatorRecord record_;
  /// The kernels that have passed, which later ones are held against.
  std::vector<std::pair<std::shared_ptr<const KernelOperator>, const Station*>> sound_;
  /// The inputs being tried.
  std::string current_;
  std::string refusal_;
  /// Whether the formula uses an operator with kernels.
  bool calls_kernels_ = false;
};

}  // namespace

size_t PluginCheck::finding_count() const {
  size_t count = 0;
  for (const OperatorRecord& record : operators) count += record.findings.size();
  return count;
}

PluginCheck check_plugins(const PluginRegistry& plugins,
                          const std::vector<PluginOperator>& operators, bool as_used,
                          const Device& device, Reporter& reporter) {
  std::vector<Station> stations;
  if (device.kind != DeviceKind::Cpu) stations.emplace_back(open_device({DeviceKind::Cpu}));
  stations.emplace_back(device);
  PluginCheck result;
  for (const Station& station : stations) {
    result.devices.push_back(station.device.backend->description());
  }
  for (const PluginOperator& plugin : operators) {
    reporter.progress("checking operators", result.operators.size(), operators.size());
    result.operators.push_back(OperatorCheck(plugins, plugin, as_used, stations, reporter).run());
  }
  return result;
}

}  // namespace tenon
