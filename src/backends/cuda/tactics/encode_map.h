// Tensor maps in the form that a kernel takes them.
#pragma once

#include <cuda.h>

#include "backends/cuda/codegen/tensor_map.h"

namespace tenon::cuda {

/// `buffer` is the address of the map's buffer.
CUtensorMap encode(const TensorMap& map, void* buffer);

}  // namespace tenon::cuda
