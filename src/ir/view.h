// The operators that can be read through strides, with no copy.
#pragma once

#include "ir/graph.h"

namespace tenon {

/// Whether the node only renames positions.
inline bool is_view(const Node& node) {
  return node.is<op::Reshape, op::Transpose, op::Broadcast, op::Slice>();
}

}  // namespace tenon
