// Pools, and the anchors that no backend claims, written out as loops.
#pragma once

#include "fusion/kernel_builder.h"

namespace tenon {

/// Sets the kernel's reduction axes, and gives the anchor's result at `position`.
int build_anchor_loops(KernelBuilder& builder, Storage& storage, const Node& anchor,
                       const Position& position);

}  // namespace tenon
