#include "passes/pipeline.h"

#include "ir/rewriter.h"

namespace tenon {

Graph optimize(Graph graph, const PassOptions& /*options*/, Reporter& /*reporter*/) {
  return without_dead_code(graph);
}

}  // namespace tenon
