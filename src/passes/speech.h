// The part of a speech synthesizer that cannot take a half type's rounding.
#pragma once

#include "ir/graph.h"

namespace tenon::passes {

/// A synthesizer is known by a size that is a sum of durations, which its layers predict and which
/// are then rounded. A small error in those changes the output's length. A small error in the input
/// of its vocoder, which begins with a transposed convolution along time, shifts the phase.
///
/// For each value: whether it leads to such a size or, if there is a vocoder too, lies outside it.
/// All are false in a graph with no such size.
std::vector<bool> speech_conditioning(const Graph& graph);

}  // namespace tenon::passes
