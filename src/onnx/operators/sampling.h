// Interpolation, as GridSample, Resize and DeformConv share it.
#pragma once

#include "onnx/call.h"

namespace tenon::importer {

/// One position on one axis that contributes to a sample.
struct Tap {
  Value index;
  /// None for a lone tap.
  std::optional<Value> weight;
  /// Whether the position lies within the axis.
  Value exists;
};

/// `position` is a whole float64. One outside the axis, or NaN, reads element 0 and counts for
/// nothing.
Tap tap_on_axis(Call& call, Value position, std::optional<Value> weight, Expr size);

/// The weight of a sample at a distance from 0.
Value linear_filter(Call& call, Value distance);
/// Keys's cubic convolution, whose slope at distance 1 is `a`.
Value cubic_filter(Call& call, Value distance, double a);

}  // namespace tenon::importer
