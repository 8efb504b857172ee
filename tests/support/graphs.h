// Graphs from text, with weights that tests need not spell out.
#pragma once

#include <sstream>

#include "ir/text.h"
#include "ir/verify.h"
#include "support/tensors.h"

namespace tenon::test {

/// Parses and verifies. A constant written `f32[8, 3] @2` is `random_tensor` with seed 2.
inline Graph graph_of(std::string_view source) {
  std::vector<Tensor> weights;
  for (size_t at = source.find("] @"); at != std::string::npos; at = source.find("] @", at + 1)) {
    const size_t bracket = source.rfind('[', at);
    const size_t start = source.find_last_of(" (*", bracket) + 1;
    Ints shape;
    std::istringstream sizes(std::string(source.substr(bracket + 1, at - bracket - 1)));
    for (std::string size; std::getline(sizes, size, ',');) shape.push_back(std::stoll(size));
    const size_t seed = std::stoul(std::string(source.substr(at + 3)));
    weights.resize(std::max(weights.size(), seed + 1));
    weights[seed] =
        random_tensor(parse_dtype(source.substr(start, bracket - start)).value(), shape, seed);
  }
  Graph graph = parse_graph(source, weights);
  verify(graph);
  return graph;
}

}  // namespace tenon::test
