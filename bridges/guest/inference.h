// A node's outputs, which it takes a build to learn, and runtimes ask for again and again.
#pragma once

#include "guest/lone_node.h"

namespace guest {

/// Throws a tenon::Error if the operator refuses the node. Answers and refusals are remembered for
/// nodes with the same inputs and attributes.
std::vector<tenon::PortInfo> outputs_of(const Signature& signature, const LoneNode& node);

}  // namespace guest
