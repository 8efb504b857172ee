// Makes the simulated half types round where a GPU's kernels do.
#pragma once

#include "fusion/kernel.h"

namespace tenon::cpu {

/// The same Kernel, with its Accumulator and its arithmetic on halves in float32. Such a value is
/// cast to its half type only to be stored, cast, reduced, compared or made a whole number.
Kernel with_late_rounding(Kernel kernel);

}  // namespace tenon::cpu
