// What the tests of every pass share. A graph goes in as text, and comes out as one nested
// expression for each output.
#pragma once

#include <functional>

#include "passes/passes.h"
#include "passes/pipeline.h"
#include "support/graphs.h"

namespace tenon::test {

using Pass = std::function<Graph(const Graph&, Reporter&)>;

struct Outcome {
  Graph graph;
  /// The text form with every label replaced by its definition, and `; ` between outputs.
  /// A constant shows as its type, or as its number if it repeats one. `*x` is a Broadcast.
  std::string form;
  std::string details;
  std::string warnings;

  /// The number of nodes of an operator.
  int count(std::string_view name) const;
  /// Those of the first node of an operator.
  Origins origins_of(std::string_view name) const;
};

/// Runs `pass` between two simplifications, and fails the test unless the result is a valid graph
/// with the same ports that computes the same values from random inputs.
Outcome rewritten(const Pass& pass, std::string_view source, Tolerance tolerance = {});
/// The same, for `simplify` alone, which may differ by one rounding.
Outcome simplified(std::string_view source);
Outcome optimized(std::string_view source, const PassOptions& options, Tolerance tolerance);

inline bool mentions(const std::string& messages, std::string_view part) {
  return messages.find(part) != std::string::npos;
}

}  // namespace tenon::test
