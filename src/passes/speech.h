// The part of a speech synthesizer that cannot take a half type's rounding.
#pragma once

#include "ir/graph.h"

namespace tenon::passes {

/// A synthesizer is known by a size that is the sum of durations, which its layers predict and
/// which are then rounded. A small error there changes the output's length, and its vocoder, which
/// begins with a transposed convolution along time, turns one in its input into a shift of phase.
///
/// For each value: whether it leads to such a size, or the graph has a vocoder and it is no part of
/// that. In any other graph, none does.
std::vector<bool> speech_conditioning(const Graph& graph);

}  // namespace tenon::passes
