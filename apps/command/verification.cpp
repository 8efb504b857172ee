#include "command/verification.h"

#include <algorithm>

#include "builder/profile.h"
#include "engine/engine_file.h"
#include "io/tensor_files.h"

namespace tenon::command {
namespace {

std::vector<NamedTensor> read_golden(const Options& options, const Run& run) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : run.outputs) shapes[name] = tensor.shape();
  return read_tensors(options.golden, Side::Output, output_ports(run.engine->graph()), shapes);
}

}  // namespace

void declare_expectations(Grammar& grammar, Options& options) {
  grammar.list("--golden", "SRC", "The expected outputs; a folder may hold the inputs too",
               options.golden);
  grammar.word("--against", "MODEL", "Compare with an unfused float32 CPU run of this model",
               options.against);
  grammar.number<double>("--atol", "Absolute tolerance (default: by precision and scale)", 0,
                         options.tolerance.atol);
  grammar.number<double>("--rtol", "Relative tolerance (default: by precision)", 0,
                         options.tolerance.rtol);
}

std::vector<std::string> input_sources(const Options& options, Console& console) {
  if (!options.inputs.empty()) return options.inputs;
  for (const std::string& source : options.golden) {
    if (!holds_tensors(source, Side::Input)) continue;
    console.note(text("the inputs come from \"{}\" too", source));
    return {source};
  }
  if (!options.golden.empty()) {
    console.warning(
        "the golden outputs come without inputs, so they can match only if they were made from "
        "the same random ones; give theirs with --inputs");
  }
  return {};
}

Verifier::Verifier(const Options& options, const Subject& subject, Console& console)
    : options_(options), subject_(subject), console_(console) {
  if (options.against.empty()) return;
  if (names_an_engine(options.against)) {
    throw Error(text("--against takes an ONNX model, but \"{}\" is an engine", options.against),
                "save that engine's outputs with `tenon run`, and give them with --golden");
  }
  against_.emplace(options.against, options.allowed_folder);
}

void Verifier::share_constants(const Job& job) {
  if (!against_) return;
  const std::vector<PortInfo> ports = declared_inputs(*against_);
  for (const NamedTensor& constant : job.given) {
    const auto port = std::ranges::find(ports, constant.name, &PortInfo::name);
    if (port == ports.end() ||
        std::ranges::count(job.inputs, constant.name, &NamedTensor::name) != 0) {
      continue;
    }
    against_->fix_input(constant.name, match_inputs({*port}, {constant}).front());
  }
}

const OnnxModel* Verifier::source() const {
  return subject_.model() != nullptr || !against_ ? subject_.model() : &*against_;
}

void Verifier::say_once(const std::string& remark) {
  if (said_.insert(remark).second) console_.note(remark);
}

const Baseline& Verifier::baseline(const Run& run) {
  if (baseline_) return *baseline_;
  const OnnxModel* model = against_ ? &*against_ : subject_.model();
  const std::string& path = against_ ? options_.against : options_.path;
  console_.progress("computing the expected outputs", 0, 0);
  try {
    baseline_ = model != nullptr ? run_baseline(*model, subject_.plugins(), *run.engine, run.inputs)
                                 : run_baseline(subject_.plugins(), *run.engine, run.inputs);
  } catch (const Error& error) {
    throw error.within(text("while computing the expected outputs from \"{}\"", path));
  }
  baseline_->description =
      text("{}, {}", model != nullptr ? path : "the engine's own graph", baseline_->description);
  if (!options_.golden.empty()) return *baseline_;
  if (model == nullptr) {
    say_once(
        "only the engine's own graph is compared, in the precision that it has; to compare with "
        "the original model, give it with --against");
  }
  for (const std::string& remark : baseline_->remarks) say_once(remark);
  return *baseline_;
}

Verification Verifier::verify(const Run& run, Depth depth) {
  const PortableEngine& portable = run.engine->contents().portable;
  Verification verification;
  if (options_.golden.empty()) {
    verification.reference = baseline(run).description;
    verification.verdict = judge(portable, run.outputs, baseline(run), options_.tolerance);
  } else {
    verification.reference = text("the golden outputs in {}", join(options_.golden));
    verification.verdict =
        judge(portable, run.outputs, read_golden(options_, run), options_.tolerance);
  }
  for (const std::string& name : verification.verdict.unchecked) {
    const std::string warning =
        text("output \"{}\" has no expected value, and is not compared", name);
    if (said_.insert(warning).second) console_.warning(warning);
  }
  const bool diagnoses = depth != Depth::Outputs && verification.verdict.has_mismatch();
  if (diagnoses || depth == Depth::Layers) look_inside(run, diagnoses, verification);
  console_.end_progress();
  return verification;
}

/// The verdict stands whatever goes wrong here.
void Verifier::look_inside(const Run& run, bool diagnoses, Verification& verification) {
  if (diagnoses) verification.diagnosis = first_failing_output(verification.verdict);
  try {
    const Baseline& expected = baseline(run);
    console_.progress("comparing layers", 0, 0);
    const LayerScan scan(run, expected);
    verification.layers = scan.layers();
    if (!options_.golden.empty()) {
      say_once(text("golden outputs have no layers, so those are compared with {}",
                    expected.description));
    }
    if (!diagnoses) return;
    console_.progress("finding the first divergence", 0, 0);
    verification.diagnosis =
        diagnose(run, verification.verdict, expected, scan, subject_.model(), subject_.plugins());
  } catch (const Error& error) {
    console_.warning(text("the layers could not be compared: {}", error.what()));
  }
}

const Outcome& VerifyResult::main() const {
  auto found = std::ranges::find_if(outcomes, &Outcome::is_wrong);
  if (found != outcomes.end()) return *found;
  found = std::ranges::find_if(outcomes, &Outcome::passed);
  return found != outcomes.end() ? *found : outcomes.front();
}

const std::vector<Layer>& VerifyResult::layers() const {
  const std::vector<Layer>& own = main().verification.layers;
  return own.empty() ? outcomes.front().verification.layers : own;
}

}  // namespace tenon::command
