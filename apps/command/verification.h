// Holds an engine against what the options say is expected. `verify` and `report` share it.
#pragma once

#include "command/grammar.h"
#include "command/subject.h"
#include "verify/diagnosis.h"

namespace tenon::command {

/// `--golden`, `--against`, `--atol` and `--rtol`.
void declare_expectations(Grammar& grammar, Options& options);

/// A golden folder in the ONNX test-data layout brings its inputs along.
std::vector<std::string> input_sources(const Options& options, Console& console);

class Verifier {
 public:
  /// How far to look inside.
  enum class Depth : uint8_t {
    Outputs,
    Mismatch,  ///< At the layers too, if an output differs.
    Layers,
  };

  /// Reads the model of `--against`. All three must outlast the verifier.
  Verifier(const Options& options, const Subject& subject, Console& console);

  /// Fixes in that model the inputs that were fixed in the subject.
  void share_constants(const Job& job);
  Verification verify(const Run& run, Depth depth);
  /// Throws if the reference refuses the inputs.
  const Baseline& baseline(const Run& run);
  /// Forgets the baseline, which is that of one run.
  void next_run() { baseline_.reset(); }
  /// The subject if it is a model, else that of `--against`, else null.
  const OnnxModel* source() const;

 private:
  void look_inside(const Run& run, bool diagnoses, Verification& verification);
  void say_once(const std::string& remark);

  const Options& options_;
  const Subject& subject_;
  Console& console_;
  std::optional<OnnxModel> against_;
  std::optional<Baseline> baseline_;
  std::set<std::string> said_;
};

/// The result at one set of sizes.
struct Outcome {
  /// As a ShapeTrial's, or "given".
  std::string label;
  size_t profile = 0;
  NamedShapes shapes;
  Verification verification;
  /// Why these sizes were not compared, if they were not.
  std::string skipped;
  /// Whether an output differs or the engine failed. Having nothing to compare is neither.
  bool is_wrong = false;

  bool passed() const { return skipped.empty() && verification.verdict.passed(); }
};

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
