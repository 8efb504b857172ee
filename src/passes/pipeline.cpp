#include "passes/pipeline.h"

#include "ir/rewriter.h"
#include "passes/passes.h"

namespace tenon {

Graph optimize(Graph graph, const PassOptions& options, Reporter& reporter) {
  using namespace passes;
  graph = without_dead_code(graph);
  graph = simplify(graph, options.fusion);
  graph = raise_reductions(graph, reporter);
  graph = raise_gelu(graph, reporter);
  if (options.fusion) {
    // Attention goes first: a scale that it takes need not go into any weights.
    graph = simplify(raise_attention(graph, reporter));
    graph = simplify(fold_into_weights(graph, reporter));
    graph = join_siblings(graph, reporter);
  }
  graph = simplify(graph, options.fusion);
  if (options.precision == Precision::Fp16) graph = lower_to_half(graph, reporter);
  return graph;
}

}  // namespace tenon
