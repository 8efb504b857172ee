#include "verify/verifier.h"

#include "base/error.h"
#include "engine/context.h"

namespace tenon {
namespace {

/// Empty if `work` succeeds. A fault that is not the input's is thrown on.
std::string refusal_of(const std::function<void()>& work) {
  try {
    work();
    return {};
  } catch (const Error& error) {
    if (error.fault() != Fault::Input) throw;
    return error.what();
  }
}

}  // namespace

Outcome Verifier::try_inputs(Run& run, std::string label, Depth depth) {
  const Engine& engine = *run.engine;
  const InputSizes sizes = engine.profiles().sizes_of(match_inputs(engine.inputs(), run.inputs));
  Outcome outcome{std::move(label), run.profile, shapes_by_name(engine, sizes)};
  baseline_.reset();
  run.outputs = Context(run.engine, run.profile).run(run.inputs);
  compare(run, depth, outcome);
  return outcome;
}

Outcome Verifier::try_sizes(Run& run, const ShapeTrial& trial, uint64_t seed, Depth depth) {
  const Engine& engine = *run.engine;
  // Without a profile, nothing promises that these sizes can run.
  const bool is_promised = !engine.contents().portable.profiles.empty();
  Outcome outcome{trial.label, trial.profile, shapes_by_name(engine, trial.sizes)};
  baseline_.reset();
  run.profile = trial.profile;
  std::string failure;
  outcome.skipped = refusal_of([&] { run.inputs = random_inputs(engine, trial.sizes, seed); });
  if (outcome.skipped.empty()) {
    failure = refusal_of([&] { run.outputs = Context(run.engine, run.profile).run(run.inputs); });
    if (failure.empty() || !is_promised) outcome.skipped = refusal_of([&] { baseline(run); });
  }

  if (!outcome.skipped.empty()) {
    if (is_promised && trial.label != "sweep") reporter_.warning(describe_omission(outcome));
  } else if (!failure.empty()) {
    outcome.is_wrong = true;
    outcome.verification.verdict.failure = "the engine failed: " + failure;
  } else {
    compare(run, depth, outcome);
  }
  return outcome;
}

const OnnxModel* Verifier::source() const {
  if (expectation_.model != nullptr || !expectation_.against) return expectation_.model;
  return &*expectation_.against;
}

void Verifier::say_once(const std::string& remark) {
  if (said_.insert(remark).second) reporter_.note(remark);
}

const Baseline& Verifier::baseline(const Run& run) {
  if (baseline_) return *baseline_;
  const OnnxModel* model = expectation_.against ? against() : expectation_.model;
  const std::string& path = expectation_.path;
  reporter_.progress("computing the expected outputs", 0, 0);
  try {
    baseline_ = model != nullptr ? run_baseline(*model, plugins_, *run.engine, run.inputs)
                                 : run_baseline(plugins_, *run.engine, run.inputs);
  } catch (const Error& error) {
    if (path.empty()) throw;
    throw error.within(text("while computing the expected outputs from \"{}\"", path));
  }
  const std::string name = model == nullptr ? "the engine's own graph"
                           : path.empty()   ? "the model"
                                            : path;
  baseline_->description = text("{}, {}", name, baseline_->description);
  if (expectation_.golden) return *baseline_;
  if (model == nullptr) {
    say_once(text("only the engine's own graph is compared, in the precision that it has{}{}",
                  expectation_.advice.empty() ? "" : "; ", expectation_.advice));
  }
  for (const std::string& remark : baseline_->remarks) say_once(remark);
  return *baseline_;
}

void Verifier::compare(const Run& run, Depth depth, Outcome& outcome) {
  const PortableEngine& portable = run.engine->contents().portable;
  Verification& verification = outcome.verification;
  if (expectation_.golden) {
    const Golden golden = expectation_.golden(run);
    verification.reference = golden.description;
    verification.verdict = judge(portable, run.outputs, golden.outputs, expectation_.tolerance);
  } else {
    verification.reference = baseline(run).description;
    verification.verdict = judge(portable, run.outputs, baseline(run), expectation_.tolerance);
  }
  for (const std::string& name : verification.verdict.unchecked) {
    const std::string warning =
        text("output \"{}\" has no expected value, and is not compared", name);
    if (said_.insert(warning).second) reporter_.warning(warning);
  }
  outcome.is_wrong = verification.verdict.has_mismatch();
  const bool diagnoses = depth != Depth::Outputs && outcome.is_wrong;
  if (diagnoses || depth == Depth::Layers) look_inside(run, diagnoses, verification);
}

/// The verdict stands whatever goes wrong here.
void Verifier::look_inside(const Run& run, bool diagnoses, Verification& verification) {
  if (diagnoses) verification.diagnosis = first_failing_output(verification.verdict);
  try {
    const Baseline& expected = baseline(run);
    reporter_.progress("comparing layers", 0, 0);
    const LayerScan scan(run, expected);
    verification.layers = scan.layers();
    if (expectation_.golden) {
      say_once(text("golden outputs have no layers, so those are compared with {}",
                    expected.description));
    }
    if (!diagnoses) return;
    reporter_.progress("finding the first divergence", 0, 0);
    verification.diagnosis =
        diagnose(run, verification.verdict, expected, scan, expectation_.model, plugins_);
  } catch (const Error& error) {
    reporter_.warning(text("the layers could not be compared: {}", error.what()));
  }
}

std::string describe_omission(const Outcome& outcome) {
  return text("the {} shapes are not compared: {}", outcome.label,
              outcome.skipped.empty() ? outcome.verification.verdict.failure : outcome.skipped);
}

}  // namespace tenon
