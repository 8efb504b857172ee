#include "command/verification.h"

#include <algorithm>

#include "builder/profile.h"
#include "engine/engine_file.h"
#include "io/tensor_files.h"

namespace tenon::command {
namespace {

Golden read_golden(const Options& options, const Run& run) {
  NamedShapes shapes;
  for (const auto& [name, tensor] : run.outputs) shapes[name] = tensor.shape();
  return {text("the golden outputs in {}", join(options.golden)),
          read_tensors(options.golden, Side::Output, output_ports(run.engine->graph()), shapes)};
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

Verifier make_verifier(const Options& options, const Subject& subject, Console& console) {
  Expectation expectation{.model = subject.model(),
                          .tolerance = options.tolerance,
                          .path = options.against.empty() ? options.path : options.against,
                          .advice = "to compare with the original model, give it with --against"};
  if (!options.golden.empty()) {
    expectation.golden = [&options](const Run& run) { return read_golden(options, run); };
  }
  if (!options.against.empty()) {
    if (names_an_engine(options.against)) {
      throw Error(text("--against takes an ONNX model, but \"{}\" is an engine", options.against),
                  "save that engine's outputs with `tenon run`, and give them with --golden");
    }
    expectation.against.emplace(options.against, options.allowed_folder);
  }
  return {std::move(expectation), subject.plugins(), console};
}

void share_constants(const Job& job, Verifier& verifier) {
  OnnxModel* against = verifier.against();
  if (against == nullptr) return;
  const std::vector<PortInfo> ports = declared_inputs(*against);
  for (const NamedTensor& constant : job.given) {
    const auto port = std::ranges::find(ports, constant.name, &PortInfo::name);
    if (port == ports.end() ||
        std::ranges::count(job.inputs, constant.name, &NamedTensor::name) != 0) {
      continue;
    }
    against->fix_input(constant.name, match_inputs({*port}, {constant}).front());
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
