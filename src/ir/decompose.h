// What the composite operators mean, in terms of the others.
#pragma once

#include "ir/emitter.h"

namespace tenon {

/// Emits the definition of a Softmax, Norm or Attention, using no composite.
/// Gives nothing for other operators.
std::optional<Value> decompose(Emitter& emit, const Operator& operation, const Values& inputs);

}  // namespace tenon
