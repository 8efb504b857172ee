// From outputs that differ to the first node that is at fault.
#pragma once

#include "verify/layers.h"

namespace tenon {

enum class Cause : uint8_t {
  Node,       ///< Given the right operands, the node gives another result, also when it runs alone.
  Fusion,     ///< It is right alone, and wrong when it is fused with the nodes before it.
  Step,       ///< Its step is wrong, and no smaller part of that step could be shown to be.
  Rounding,   ///< No step is wrong. Here the error that has built up first passes the tolerance.
  Unstable,   ///< The outputs change with where tensors lie in memory, or from run to run.
  Unknown,    ///< Nothing inside could be compared, so this is only the first output that fails.
  Quantized,  ///< Only the subject is quantized, and it is held to the tolerances of floats.
};

std::string_view to_string(Cause cause);
/// A sentence, for people.
std::string_view meaning_of(Cause cause);

struct Diagnosis {
  Cause cause = Cause::Unknown;
  std::string node;
  std::string tensor;
  /// `node`, and those that the engine's graph has merged with it beyond telling apart.
  Origins candidates;
  /// The first tensor in memory that shows the fault. It is `tensor`, or comes after it.
  std::optional<Layer> witness;
};

/// Such as `node "a", tensor "b"`.
std::string place_of(const Diagnosis& diagnosis);

/// All that is known of one run.
struct Verification {
  /// What it was compared with.
  std::string reference;
  Verdict verdict;
  /// Empty unless they were asked for, or needed.
  std::vector<Layer> layers;
  std::optional<Diagnosis> diagnosis;
};

Diagnosis first_failing_output(const Verdict& verdict, Cause cause = Cause::Unknown);

/// `verdict` has a mismatch; it may come from golden outputs that the baseline need not share.
/// `model` is the one that the engine was built from, or null.
Diagnosis diagnose(const Run& run, const Verdict& verdict, const Baseline& baseline,
                   const LayerScan& scan, const OnnxModel* model, const PluginRegistry& plugins);

}  // namespace tenon
