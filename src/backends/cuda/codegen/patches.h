// Convolutions with few weights as CUDA: see patch_convolution.cuh.
#pragma once

#include "backends/cuda/codegen/contraction.h"
#include "backends/cuda/codegen/source.h"
#include "backends/cuda/gpu.h"

namespace tenon::cuda {

struct PatchTiling {
  /// Of a tile, in output pixels.
  int height = 8;
  int width = 16;
  int columns = 64;
  int threads = 128;
  /// The most blocks to launch.
  int resident = 0;
};

std::string to_string(const PatchTiling& tiling);

/// None unless it is a 2-D convolution of halves, with static sizes and few weights.
std::vector<PatchTiling> patch_tilings(const Contraction& form, const Gpu& gpu);

Source generate_patches(const Contraction& form, const std::vector<Buffer>& buffers,
                        const PatchTiling& tiling);

}  // namespace tenon::cuda
