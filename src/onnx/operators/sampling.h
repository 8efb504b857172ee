// The interpolation filters of GridSample and Resize: the weight of a sample at a distance from 0.
#pragma once

#include "onnx/call.h"

namespace tenon::importer {

Value linear_filter(Call& call, Value distance);
/// Keys's cubic convolution, whose slope at distance 1 is `a`.
Value cubic_filter(Call& call, Value distance, double a);

}  // namespace tenon::importer
