// What another runtime must be told of a plugin's operators before it reads a model.
#pragma once

#include "lone_node.h"

namespace guest {

/// An operator must declare its outputs, and a plugin has no such count.
constexpr size_t kMostOutputs = 16;

/// Each operator's outputs are counted by building its examples, or else a plain guess.
std::vector<Signature> signatures_of(Entry entry);

}  // namespace guest
