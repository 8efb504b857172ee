// Contractions as tiled CUDA kernels, with the whole epilogue fused.
#pragma once

#include "backends/cuda/codegen/contraction.h"
#include "backends/cuda/codegen/slabs.h"
#include "backends/cuda/codegen/source.h"
#include "backends/cuda/gpu.h"

namespace tenon::cuda {

struct Tiling {
  enum class Engine : uint8_t {
    Scalar,      ///< scalar_product.cuh
    Warps,       ///< pipelined_product.cuh, with mma
    Warpgroups,  ///< pipelined_product.cuh, with wgmma
    Streamed,    ///< streamed_product.cuh
  };

  /// Two warpgroups that share each tile or take tiles in turn, or one in a light block.
  enum class Crew : uint8_t { Sharing, Alternating, Alone };

  Engine engine = Engine::Scalar;
  int rows = 64;
  int columns = 64;
  int stages = 1;
  /// How many blocks of a cluster share a tile's depth.
  int splits = 1;
  /// For Streamed: who multiplies, and the most blocks to launch.
  Crew crew = Crew::Sharing;
  int resident = 0;
  /// The bytes of depth in a slab, which only Streamed varies.
  int line = kLineBytes;
};

std::string to_string(const Tiling& tiling);

/// Whether they take the operands' type, and both are contiguous along the depth in aligned runs of
/// 16 bytes.
bool suits_tensor_cores(const Contraction& form);

/// Tilings that are valid at every size, the likeliest to be fastest at `typical` first. With a
/// prologue there may be none.
std::vector<Tiling> tilings(const Contraction& form, const Gpu& gpu, const Bindings& typical);

Source generate_product(const Contraction& form, const std::vector<Buffer>& buffers,
                        const Tiling& tiling);

}  // namespace tenon::cuda
