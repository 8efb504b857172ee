// Inputs for a run that was given none.
#pragma once

#include <vector>

#include "ir/graph.h"

namespace tenon {

inline constexpr uint64_t kDefaultSeed = 1;

/// One tensor per input of the graph, the same on every machine for one seed. Floats lie in
/// [-1, 1], or in [0, 1] if a logarithm, a root or an integer is made of them. Integers that index
/// a table cover that table. Other integers, and booleans, may well be masks: they are 0 or 1, and
/// each row starts with 1 so that none is masked whole.
std::vector<NamedTensor> random_inputs(const Graph& graph, const std::vector<Ints>& shapes,
                                       uint64_t seed);

}  // namespace tenon
