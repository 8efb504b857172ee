// Holds an engine against what the options say is expected. `verify` and `report` share it.
#pragma once

#include "command/grammar.h"
#include "command/subject.h"
#include "verify/verifier.h"

namespace tenon::command {

/// `--golden`, `--against`, `--atol` and `--rtol`.
void declare_expectations(Grammar& grammar, Options& options);

/// A golden folder in the ONNX test-data layout brings its inputs along.
std::vector<std::string> input_sources(const Options& options, Console& console);

/// Reads the model of `--against`. All three must outlast the verifier, which looks at
/// `options.golden` anew for each run.
Verifier make_verifier(const Options& options, const Subject& subject, Console& console);

/// Fixes in that model the inputs that were fixed in the subject.
void share_constants(const Job& job, Verifier& verifier);

/// What `--reduce` wrote.
struct Reproducer {
  std::string model;
  std::string data;
  std::vector<std::string> nodes;
  /// Fails in the same way.
  std::string command;
};

struct VerifyResult {
  std::vector<Outcome> outcomes;
  std::optional<Reproducer> reproducer;

  /// The first that is wrong, else the first that passed, else the first.
  const Outcome& main() const;
  bool passed() const { return main().verification.verdict.passed(); }
  /// The main outcome's if they were compared, else the first's.
  const std::vector<Layer>& layers() const;
};

void print_verify_text(const VerifyResult& result, const Options& options);
void print_verify_json(const VerifyResult& result, const Options& options);

}  // namespace tenon::command
