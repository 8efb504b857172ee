// Holds an engine's runs against what is expected of them. The command and the C API share it.
#pragma once

#include <functional>
#include <set>

#include "verify/diagnosis.h"
#include "verify/trials.h"

namespace tenon {

struct Golden {
  /// For the report, such as "the golden outputs in out.npz".
  std::string description;
  std::vector<NamedTensor> outputs;
};

/// Golden outputs decide, else a run of `against`, else of `model`, else of the engine's own graph.
/// The first of those three also serves to find the node at fault.
struct Expectation {
  /// May be empty. It is given the finished run, whose shapes a raw file needs.
  std::function<Golden(const Run&)> golden;
  std::optional<OnnxModel> against;
  /// The one that the engine was built from, or null.
  const OnnxModel* model = nullptr;
  Tolerance tolerance;
  /// The file that the baseline comes from, if there is one to name.
  std::string path;
  /// How to give a model, for the note that only the engine's own graph is compared.
  std::string advice;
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

class Verifier {
 public:
  /// How far to look inside.
  enum class Depth : uint8_t {
    Outputs,
    Mismatch,  ///< At the layers too, if an output differs.
    Layers,
  };

  /// `plugins`, `reporter` and the expectation's `model` must outlast the verifier.
  Verifier(Expectation expectation, const PluginRegistry& plugins, Reporter& reporter)
      : expectation_(std::move(expectation)), plugins_(plugins), reporter_(reporter) {}

  /// Fills in the outputs of `run`. What goes wrong with its inputs is an error.
  Outcome try_inputs(Run& run, std::string label, Depth depth);
  /// Fills in all of `run` but its engine, with random inputs. Sizes that the model refuses are
  /// skipped, and an engine that fails within its profile is wrong.
  Outcome try_sizes(Run& run, const ShapeTrial& trial, uint64_t seed, Depth depth);

  /// Of the run that was tried last. Throws if the reference refuses the inputs.
  const Baseline& baseline(const Run& run);
  /// The engine's own model, else the one that it is held against, else null.
  const OnnxModel* source() const;
  /// Null if there is none.
  OnnxModel* against() { return expectation_.against ? &*expectation_.against : nullptr; }

 private:
  void compare(const Run& run, Depth depth, Outcome& outcome);
  void look_inside(const Run& run, bool diagnoses, Verification& verification);
  void say_once(const std::string& remark);

  Expectation expectation_;
  const PluginRegistry& plugins_;
  Reporter& reporter_;
  std::optional<Baseline> baseline_;
  std::set<std::string> said_;
};

/// Such as "the min shapes are not compared: ...".
std::string describe_omission(const Outcome& outcome);

}  // namespace tenon
