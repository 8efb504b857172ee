// The CPU as a device: oneDNN for the anchors, and vector bytecode for Kernels.
#pragma once

#include <memory>

#include "plan/backend.h"

namespace tenon {

std::unique_ptr<Backend> make_cpu_backend();

}  // namespace tenon
