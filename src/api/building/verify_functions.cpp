// The C API's comparison of an engine with what is expected of it.
#include "api/building/arguments.h"
#include "api/running/handles.h"
#include "engine/context.h"
#include "io/shape_spec.h"
#include "tenon/verify.h"
#include "verify/diagnosis.h"
#include "verify/trials.h"

using namespace tenon;
using namespace tenon::api;

namespace {

using NamedTensors = std::vector<NamedTensor>;

std::optional<NamedTensors> tensors_from(const TenonNamedTensors* given, std::string_view role) {
  if (given == nullptr) return std::nullopt;
  const TenonNamedTensors view = read_struct(given, role);
  const std::span values = need_array(view.tensors, view.count, "tensors");
  NamedTensors tensors;
  for (const char* name : need_array(view.names, view.count, "names")) {
    tensors.push_back({std::string(need_text(name, "name")), tensor_from(values[tensors.size()])});
  }
  return tensors;
}

std::optional<double> tolerance_from(const double* given) {
  if (given != nullptr && !(*given >= 0)) fail("a tolerance is 0 or more, not {}", *given);
  return given != nullptr ? std::optional(*given) : std::nullopt;
}

class Judge {
 public:
  Judge(const Settings& settings, const HeldEngine& held, const TenonExpectation& expectation,
        Callback<void (*)(void*, const TenonVerdict*)> judged)
      : reporter_(settings),
        plugins_(settings.plugins),
        engine_(held.engine),
        golden_(tensors_from(expectation.golden, "golden")),
        tolerance_{tolerance_from(expectation.atol), tolerance_from(expectation.rtol)},
        judged_(judged) {
    if (settings.trusts_embedded) load_embedded(held.embedded, portable(), plugins_.registry);
    if (expectation.against != nullptr) against_ = expectation.against->finished();
    if (golden_ || against_) return;
    reporter_.note("only the engine's own graph is compared, in the precision that it has");
  }

  void try_inputs(NamedTensors inputs) {
    const Profiles& profiles = engine_->profiles();
    const InputSizes sizes = profiles.sizes_of(match_inputs(engine_->inputs(), inputs));
    Run run{engine_, profiles.choose(sizes, std::nullopt), std::move(inputs)};
    passes(run);
  }

  void try_shapes() {
    const std::vector<ShapeTrial> trials = plan_trials(*engine_, std::nullopt, 0, 0);
    const bool is_promised = !portable().profiles.empty();
    for (size_t i = 0; i < trials.size(); ++i) {
      reporter_.progress("trying shapes", i, trials.size());
      Run run{engine_, trials[i].profile};
      bool is_valid = false;
      try {
        run.inputs = random_inputs(*engine_, trials[i].sizes, 0);
        baseline(run);
        is_valid = true;
        if (!passes(run)) return;
      } catch (const Error& error) {
        // Sizes that the model itself refuses say nothing about the engine.
        if (i == 0 || is_valid || error.fault() != Fault::Input) throw;
        const auto remark =
            text("the {} shapes are not compared: {}", trials[i].label, error.what());
        is_promised ? reporter_.warning(remark) : reporter_.note(remark);
      }
      baseline_.reset();
    }
  }

 private:
  const PortableEngine& portable() const { return engine_->contents().portable; }

  const Baseline& baseline(const Run& run) {
    if (baseline_) return *baseline_;
    baseline_ = against_ ? run_baseline(*against_, plugins_.registry, *engine_, run.inputs)
                         : run_baseline(plugins_.registry, *engine_, run.inputs);
    for (const std::string& remark : baseline_->remarks) reporter_.note(remark);
    return *baseline_;
  }

  /// The verdict stands whatever goes wrong here.
  Diagnosis explain(const Run& run, const Verdict& verdict) {
    reporter_.progress("finding the first divergence", 0, 0);
    try {
      const LayerScan scan(run, baseline(run));
      return diagnose(run, verdict, baseline(run), scan, nullptr, plugins_.registry);
    } catch (const Error& error) {
      reporter_.warning(text("the layers could not be compared: {}", error.what()));
      return first_failing_output(verdict);
    }
  }

  bool passes(Run& run) {
    run.outputs = Context(engine_, run.profile).run(run.inputs);
    const Verdict verdict = golden_ ? judge(portable(), run.outputs, *golden_, tolerance_)
                                    : judge(portable(), run.outputs, baseline(run), tolerance_);
    for (const std::string& name : verdict.unchecked) {
      reporter_.warning(text("output \"{}\" has no expected value, and is not compared", name));
    }
    tell(describe_shapes(run.inputs), verdict,
         verdict.has_mismatch() ? std::optional(explain(run, verdict)) : std::nullopt);
    return verdict.passed();
  }

  void tell(const std::string& shapes, const Verdict& verdict,
            const std::optional<Diagnosis>& diagnosis) const {
    std::vector<TenonComparison> outputs;
    for (const Comparison& it : verdict.outputs) {
      outputs.push_back({sizeof(TenonComparison), it.name.c_str(), it.failure.c_str(), it.atol,
                         it.rtol, it.max_abs_error, it.max_rel_error, it.cosine});
    }
    std::vector<const TenonComparison*> pointers;
    for (const TenonComparison& output : outputs) pointers.push_back(&output);
    TenonVerdict view{sizeof view, shapes.c_str(), verdict.failure.c_str(), pointers.size(),
                      pointers.data()};
    const std::string cause(diagnosis ? meaning_of(diagnosis->cause) : "");
    if (diagnosis) {
      view.node = diagnosis->node.c_str();
      view.tensor = diagnosis->tensor.c_str();
      view.cause = cause.c_str();
    }
    judged_.function(judged_.user_data, &view);
  }

  CallbackReporter reporter_;
  Plugins plugins_;
  std::shared_ptr<const Engine> engine_;
  std::optional<NamedTensors> golden_;
  Tolerance tolerance_;
  Callback<void (*)(void*, const TenonVerdict*)> judged_;
  std::optional<OnnxModel> against_;
  /// Of the current run.
  std::optional<Baseline> baseline_;
};

}  // namespace

TenonStatus tenon_verify(const TenonRuntime* runtime, const TenonEngine* engine,
                         const TenonExpectation* expectation,
                         void (*judged)(void*, const TenonVerdict*), void* user_data) {
  return guarded([&] {
    need(judged, "judged");
    const TenonExpectation wanted = read_struct(expectation, "expectation");
    if (wanted.golden != nullptr && wanted.inputs == nullptr) {
      throw Error("golden outputs are given without inputs", "give those that they were made from");
    }
    Judge judge(*need(runtime, "runtime").settings, *need(engine, "engine").held, wanted,
                {judged, user_data});
    std::optional<NamedTensors> inputs = tensors_from(wanted.inputs, "inputs");
    inputs ? judge.try_inputs(std::move(*inputs)) : judge.try_shapes();
  });
}
