// The C API's comparison of an engine with what is expected of it.
#include "api/building/arguments.h"
#include "api/running/handles.h"
#include "io/random_inputs.h"
#include "io/shape_spec.h"
#include "tenon/verify.h"
#include "verify/verifier.h"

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

Expectation expectation_from(const TenonExpectation& given) {
  Expectation expectation;
  if (std::optional<NamedTensors> outputs = tensors_from(given.golden, "golden")) {
    expectation.golden = [golden = Golden{"the golden outputs", std::move(*outputs)}](const Run&) {
      return golden;
    };
  }
  expectation.tolerance = {tolerance_from(given.atol), tolerance_from(given.rtol)};
  if (given.against != nullptr) expectation.against = given.against->finished();
  return expectation;
}

class Judge {
 public:
  Judge(const Settings& settings, const HeldEngine& held, const TenonExpectation& expectation,
        Callback<void (*)(void*, const TenonVerdict*)> judged)
      : reporter_(settings),
        plugins_(settings.plugins),
        engine_(held.engine),
        verifier_(expectation_from(expectation), plugins_.registry, reporter_),
        judged_(judged) {
    if (settings.trusts_embedded) load_embedded(held.embedded, portable(), plugins_.registry);
  }

  void try_inputs(NamedTensors inputs) {
    const Profiles& profiles = engine_->profiles();
    const InputSizes sizes = profiles.sizes_of(match_inputs(engine_->inputs(), inputs));
    Run run{engine_, profiles.choose(sizes, std::nullopt), std::move(inputs)};
    const Outcome outcome = verifier_.try_inputs(run, "given", kDepth);
    tell(describe_shapes(run.inputs), outcome.verification);
  }

  /// Sizes at which nothing is compared get no verdict, unless that is so at all of them.
  void try_shapes() {
    const std::vector<ShapeTrial> trials = plan_trials(*engine_, std::nullopt, 0, kDefaultSeed);
    std::string first_shapes;
    Verification first;
    bool has_passed = false;
    for (size_t i = 0; i < trials.size(); ++i) {
      reporter_.progress("trying shapes", i, trials.size());
      Run run{engine_, trials[i].profile};
      const Outcome outcome = i == 0 ? try_first(run, trials[i])
                                     : verifier_.try_sizes(run, trials[i], kDefaultSeed, kDepth);
      if (outcome.passed() || outcome.is_wrong) {
        tell(describe_shapes(run.inputs), outcome.verification);
        if (outcome.is_wrong) return;
        has_passed = true;
        continue;
      }
      // The verifier has warned of those that a profile promises and the model refuses.
      if (outcome.skipped.empty() || portable().profiles.empty()) {
        reporter_.note(describe_omission(outcome));
      }
      if (i != 0) continue;
      first_shapes = describe_shapes(run.inputs);
      first = outcome.verification;
    }
    if (!has_passed) tell(first_shapes, first);
  }

 private:
  static constexpr Verifier::Depth kDepth = Verifier::Depth::Mismatch;

  const PortableEngine& portable() const { return engine_->contents().portable; }

  /// These sizes are never skipped.
  Outcome try_first(Run& run, const ShapeTrial& trial) {
    run.inputs = random_inputs(*engine_, trial.sizes, kDefaultSeed);
    return verifier_.try_inputs(run, trial.label, kDepth);
  }

  void tell(const std::string& shapes, const Verification& verification) const {
    const Verdict& verdict = verification.verdict;
    const std::optional<Diagnosis>& diagnosis = verification.diagnosis;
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
  Verifier verifier_;
  Callback<void (*)(void*, const TenonVerdict*)> judged_;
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
