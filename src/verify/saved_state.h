// Holds an operator's `save` against its own reading of what it saved. That takes no device.
#pragma once

#include "verify/guarded_call.h"

namespace tenon {

/// Throws a Mistake unless the node's state comes out the same after being read back.
void check_saved_state(op::Custom node, const BoundKernels& form);

}  // namespace tenon
