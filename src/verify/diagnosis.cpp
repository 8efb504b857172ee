#include "verify/diagnosis.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "ir/scopes.h"
#include "verify/narrowing.h"

namespace tenon {
namespace {

/// The layers of the outputs that fail, but for those on which the baseline sides with the engine.
Values failing_outputs(const Verdict& verdict, const std::vector<Layer>& layers) {
  constexpr double kShared = 0.5;
  Values failing;
  for (const Layer& layer : layers) {
    const auto output = std::ranges::find(verdict.outputs, layer.tensor, &Comparison::name);
    if (!layer.output || output == verdict.outputs.end() || output->passed()) continue;
    const bool is_as_large =
        layer.total.max_abs_error > kShared * output->max_abs_error && output->max_abs_error > 0;
    if (!layer.total.passed() || is_as_large) failing.push_back(layer.value);
  }
  return failing;
}

struct Suspect {
  const Layer* layer = nullptr;
  bool is_wrong = false;
};

/// A difference that is gone by a later layer, as in two spellings of one formula, comes last.
Suspect first_suspect(const Graph& graph, const std::vector<Layer>& layers, const Values& failing,
                      Precision precision) {
  std::set<Value> sound;
  for (const Layer& layer : layers) {
    if (layer.total.passed()) sound.insert(layer.value);
  }
  const Values tainted = cone_of(graph, failing, sound).computed;
  const Values upstream = cone_of(graph, failing, {}).computed;
  const auto first = [&](const Values& among, const auto& is_suspect) -> const Layer* {
    const auto found = std::ranges::find_if(layers, [&](const Layer& layer) {
      return std::ranges::binary_search(among, layer.value) && is_suspect(layer);
    });
    return found == layers.end() ? nullptr : &*found;
  };
  const auto is_wrong = [&](const Layer& layer) { return exceeds_rounding(layer.own, precision); };
  const Layer* wrong = first(tainted, [](const Layer& layer) { return !layer.own.passed(); });
  if (wrong == nullptr) wrong = first(tainted, is_wrong);
  if (wrong == nullptr) wrong = first(upstream, is_wrong);
  if (wrong != nullptr) return {wrong, true};
  return {first(tainted, [](const Layer&) { return true; }), false};
}

/// The ONNX nodes whose work lies between `value` and the named values before it.
Origins nodes_behind(const Graph& graph, Value value) {
  std::set<Value> named;
  for (const auto& [name, other] : named_values(graph)) named.insert(other);
  Origins nodes;
  for (const Value member : cone_of(graph, {value}, named).computed) {
    const Node& node = graph.node(member);
    // These may be shared by many nodes, and carry the name of any.
    if (member != value && node.is<op::Broadcast, op::Constant, op::Cast>()) continue;
    merge_origins(nodes, node.origins);
  }
  return nodes;
}

class Inquiry {
 public:
  Inquiry(const Run& run, const Probe& baseline, const LayerScan& scan, const Layer& witness)
      : baseline_(baseline),
        scan_(scan),
        witness_(witness),
        precision_(accuracy_of(run.engine->contents().portable)) {}

  using Search = std::optional<Value> (*)(const Stretch&, const Stretch&, Precision);

  /// `subject` has the engine's names.
  std::optional<Diagnosis> ask(const Probe& subject, Search search, Cause cause) const {
    const std::optional<Value> target = witness_in(subject.graph());
    if (!target) return std::nullopt;
    const Stretch own{subject, *target, scan_.operands(subject, *target)};
    const Stretch expected{baseline_, witness_.value, scan_.operands(baseline_, witness_.value)};
    if (!fits_in_memory(own) || !fits_in_memory(expected)) return std::nullopt;
    try {
      const std::optional<Value> culprit = search(own, expected, precision_);
      return culprit ? std::optional(blame(subject.portable(), *culprit, cause)) : std::nullopt;
    } catch (const Error& error) {
      // Wrong values may well be refused, as indices or sizes. The witness is still known.
      if (error.fault() != Fault::Input) throw;
      return std::nullopt;
    }
  }

  Diagnosis blame_witness(const PortableEngine& subject, Cause cause) const {
    const std::optional<Value> value = witness_in(subject.graph);
    if (value) return blame(subject, *value, cause);
    const Origins& step = witness_.step;
    return {cause, step.empty() ? "" : step.back(), witness_.tensor, step, witness_};
  }

 private:
  std::optional<Value> witness_in(const Graph& graph) const {
    if (witness_.output) return graph.outputs()[*witness_.output].value;
    const std::map<std::string, Value> named = named_values(graph);
    const auto found = named.find(witness_.tensor);
    return found == named.end() ? std::nullopt : std::optional(found->second);
  }

  Diagnosis blame(const PortableEngine& subject, Value value, Cause cause) const {
    const Graph& graph = subject.graph;
    const bool is_witness = value == witness_in(graph);
    Diagnosis diagnosis{cause, "", is_witness ? witness_.tensor : graph.node(value).name,
                        nodes_behind(graph, value), witness_};
    diagnosis.node = is_witness && witness_.output ? subject.producers[*witness_.output]
                                                   : producer_among(diagnosis);
    return diagnosis;
  }

  /// Joined siblings share one value. The baseline knows which of them gives a tensor, unless that
  /// node was replaced, and then it is one that the baseline does not know.
  std::string producer_among(const Diagnosis& diagnosis) const {
    const Origins& candidates = diagnosis.candidates;
    if (candidates.empty()) return "";
    std::set<std::string> known;
    for (const Value value : baseline_.graph().values()) {
      const Node& node = baseline_.graph().node(value);
      if (node.origins.empty()) continue;
      if (node.name == diagnosis.tensor &&
          std::ranges::count(candidates, node.origins.back()) != 0) {
        return node.origins.back();
      }
      known.insert(node.origins.begin(), node.origins.end());
    }
    const auto stranger =
        std::find_if(candidates.rbegin(), candidates.rend(),
                     [&](const std::string& name) { return !known.contains(name); });
    return stranger != candidates.rend() ? *stranger : candidates.back();
  }

  const Probe& baseline_;
  const LayerScan& scan_;
  const Layer& witness_;
  Precision precision_;
};

/// Whether it has weights of a byte or less, or rounds floats to such a type.
bool is_quantized(const Graph& graph) {
  const auto holds_floats = [&](Value value) { return is_float(graph.dtype(value)); };
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    const DType type = graph.dtype(value);
    if (type != DType::Bool && byte_size(type) == 1 &&
        (node.is<op::Constant>() || std::ranges::any_of(node.inputs, holds_floats))) {
      return true;
    }
    for (const Graph* inner : subgraphs_of(node.operation)) {
      if (is_quantized(*inner)) return true;
    }
  }
  return false;
}

}  // namespace

std::string_view to_string(Cause cause) {
  constexpr std::array kNames{"node",     "fusion",  "step",     "rounding",
                              "unstable", "unknown", "quantized"};
  return kNames[static_cast<size_t>(cause)];
}

std::string_view meaning_of(Cause cause) {
  constexpr std::array kMeanings{
      "Given the same operands, it computes something else, also when nothing is fused with it.",
      "It is right on its own, and wrong when it is fused with the nodes before it.",
      "Its step is wrong in the engine, and no smaller part of that step is.",
      "No step is wrong by itself: rounding builds up, and here passes the tolerance.",
      "The outputs change from run to run, or with where tensors lie: some step may touch memory "
      "that is not its own.",
      "This is only the first output that fails: nothing inside could be held against what is "
      "expected.",
      "The model is quantized and the reference is not, so they differ by more than floats round. "
      "Build it with --precision int8 for int8's tolerances, give --atol and --rtol, or measure "
      "its accuracy "
      "with --labels."};
  return kMeanings[static_cast<size_t>(cause)];
}

std::string place_of(const Diagnosis& diagnosis) {
  const std::string tensor = text("tensor \"{}\"", diagnosis.tensor);
  return diagnosis.node.empty() ? tensor : text("node \"{}\", {}", diagnosis.node, tensor);
}

Diagnosis first_failing_output(const Verdict& verdict, Cause cause) {
  const auto& [node, tensor] = verdict.first_divergence.value();
  return {cause, node, tensor, node.empty() ? Origins() : Origins{node}};
}

Diagnosis diagnose(const Run& run, const Verdict& verdict, const Baseline& baseline,
                   const LayerScan& scan, const OnnxModel* model, const PluginRegistry& plugins) {
  const EngineContents& contents = run.engine->contents();
  const Values failing = failing_outputs(verdict, scan.layers());
  if (!scan.is_repeatable()) return first_failing_output(verdict, Cause::Unstable);
  if (failing.empty()) return first_failing_output(verdict, Cause::Unknown);
  const auto [witness, is_wrong] =
      first_suspect(baseline.probe.graph(), scan.layers(), failing, accuracy_of(contents.portable));
  const Inquiry inquiry(run, baseline.probe, scan, *witness);
  if (accuracy_of(contents.portable) != Precision::Int8 && is_quantized(contents.portable.graph) &&
      !is_quantized(baseline.probe.graph())) {
    return inquiry.blame_witness(contents.portable, Cause::Quantized);
  }
  if (!is_wrong) return inquiry.blame_witness(contents.portable, Cause::Rounding);

  // The model still has the nodes that the engine's graph has folded into each other.
  if (model != nullptr) {
    const Probe source = unfused_probe(*model, plugins, run.inputs);
    if (auto found = inquiry.ask(source, first_wrong_value, Cause::Node)) return *found;
  }
  const Probe built(contents, device_of(run.engine), plugins, run.inputs, run.profile);
  if (auto found = inquiry.ask(built, first_wrong_value, Cause::Node)) return *found;
  if (auto found = inquiry.ask(built, shortest_wrong_fusion, Cause::Fusion)) return *found;
  return inquiry.blame_witness(contents.portable, Cause::Step);
}

}  // namespace tenon
