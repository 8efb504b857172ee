// Forward type inference: the one place that says which operands an operator takes.
#pragma once

#include "ir/graph.h"

namespace tenon {

struct Inferred {
  TensorType type;
  /// Conditions on sizes, without origins. Some may be constant.
  std::vector<Check> checks;
};

/// Throws if the number, types or ranks of the operands, or the operator's fields, are wrong.
Inferred infer(const Operator& operation, const std::vector<TensorType>& operands);

}  // namespace tenon
