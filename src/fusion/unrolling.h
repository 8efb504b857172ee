// Lets neighbouring windows of a depthwise convolution or a pool share their loads.
#pragma once

#include <optional>

#include "fusion/kernel.h"

namespace tenon {

/// A normalized Kernel with no reduction axes, each of whose positions does the work of `count`
/// neighbours along the last parallel axis but one, in the same order of summation. Gives nothing
/// unless the windows are small and static, `count` divides that axis, and many loads are saved.
std::optional<Kernel> with_shared_windows(const Kernel& kernel, int64_t count);

}  // namespace tenon
