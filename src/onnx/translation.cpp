#include "onnx/translation.h"

#include <algorithm>

#include "onnx/call_count.h"
#include "onnx/translator.h"

namespace tenon::importer {
namespace {

/// How badly a translation fits: its failed nodes, then its outputs of another rank than declared.
std::pair<size_t, size_t> faults_of(const Translation& translation, const Model& model) {
  size_t nodes = 0;
  for (const Unsupported& finding : translation.findings) nodes += finding.nodes.size();
  const Graph& graph = translation.imported.graph;
  size_t outputs = 0;
  for (const Port& port : graph.outputs()) {
    const auto& shape = std::ranges::find(model.graph.outputs, port.name, &Declared::name)->shape;
    if (shape && shape->size() != graph.shape(port.value).size()) ++outputs;
  }
  return {nodes, outputs};
}

}  // namespace

Translation translate(const Model& model, const ImportOptions& options) {
  check_expansion(model);
  constexpr size_t kMostTrials = 32;
  Names reversed;
  Translation best = Translator(model, options, reversed).run();
  // Where either branch of an If could be built, what follows it shows which one is meant.
  for (size_t i = 0; i < std::min(best.free_choices.size(), kMostTrials); ++i) {
    const std::pair<size_t, size_t> faults = faults_of(best, model);
    if (faults.first == 0 && faults.second == 0) break;
    reversed.push_back(best.free_choices[i]);
    Translation other = Translator(model, options, reversed).run();
    if (faults_of(other, model) < faults) {
      best = std::move(other);
    } else {
      reversed.pop_back();
    }
  }
  return best;
}

}  // namespace tenon::importer
