#include "passes/speech.h"

#include <algorithm>
#include <ranges>

#include "passes/match.h"

namespace tenon::passes {
namespace {

/// How far a value is on the way from a layer to a sum of durations.
enum class Stage : uint8_t { Given, Predicted, Rounded, Summed };

bool rounds(const Graph& graph, const Node& node) {
  if (node.is<op::Cast>())
    return is_integer(node.type.dtype) && is_float(graph.dtype(node.inputs[0]));
  const auto* map = node.as<op::Map>();
  return map != nullptr && (map->function == Function::Ceil || map->function == Function::Floor ||
                            map->function == Function::Round);
}

bool sums(const Node& node) {
  if (const auto* scan = node.as<op::PrefixScan>()) return scan->reduction == Reduction::Sum;
  const auto* reduce = node.as<op::Reduce>();
  return reduce != nullptr && reduce->reduction == Reduction::Sum;
}

/// How many of its first operands hold the numbers that it passes on, as opposed to indices.
size_t number_operands(const Node& node) {
  if (node.is<op::Gather>()) return 1;
  if (node.is<op::Scatter>()) return 2;
  const bool passes_on =
      is_view(node) ||
      node.is<op::Map, op::Cast, op::Reduce, op::PrefixScan, op::Pad, op::Concat>();
  return passes_on ? node.inputs.size() : 0;
}

Stage stage_of(const Graph& graph, const Node& node, const std::vector<Stage>& stages) {
  if (holds_products(node)) return Stage::Predicted;
  // A count of tests, as in NonZero, is no duration.
  if (node.type.dtype == DType::Bool) return Stage::Given;
  const size_t numbers = number_operands(node);
  Stage stage = Stage::Given;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Stage operand = stages[node.inputs[i].id];
    stage = std::max(stage, i < numbers ? operand : std::min(operand, Stage::Predicted));
  }
  if (stage == Stage::Predicted && rounds(graph, node)) return Stage::Rounded;
  return stage == Stage::Rounded && sums(node) ? Stage::Summed : stage;
}

/// The ToDims nodes that take a sum of durations.
Values predicted_lengths(const Graph& graph) {
  std::vector<Stage> stages(graph.size());
  Values lengths;
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    if (node.is<op::ToDims>() && stages[node.inputs[0].id] == Stage::Summed)
      lengths.push_back(value);
    stages[value.id] = stage_of(graph, node, stages);
  }
  return lengths;
}

/// A grouped one only smooths a curve, such as the pitch, as it stretches it.
bool begins_vocoder(const Node& node) {
  const auto* upsampling = node.as<op::ConvTranspose>();
  return upsampling != nullptr && upsampling->groups == 1 && node.type.rank() == 3;
}

}  // namespace

std::vector<bool> speech_conditioning(const Graph& graph) {
  std::vector<bool> conditioning(graph.size());
  const Values lengths = predicted_lengths(graph);
  if (lengths.empty()) return conditioning;

  const Values values = graph.values();
  for (const Value length : lengths) conditioning[length.id] = true;
  for (const Value value : std::views::reverse(values)) {
    if (!conditioning[value.id]) continue;
    for (const Value input : graph.node(value).inputs) conditioning[input.id] = true;
  }

  std::vector<bool> vocoder(graph.size());
  for (const Value value : values) {
    const Node& node = graph.node(value);
    vocoder[value.id] = begins_vocoder(node) ||
                        std::ranges::any_of(node.inputs, [&](Value x) { return vocoder[x.id]; });
  }
  if (std::ranges::find(vocoder, true) == vocoder.end()) return conditioning;
  for (const Value value : values) {
    if (!vocoder[value.id]) conditioning[value.id] = true;
  }
  return conditioning;
}

}  // namespace tenon::passes
