// A 2-D convolution whose weights fit in shared memory, as those of a network's first layers do.
//
// A block keeps the weights of its columns and goes through tiles of output pixels. It fetches the
// patch of the input under a tile once, through any prologue. A row of a tensor-core operand is 8
// channels of one pixel, at an address of its own, so the windows are never written out.
//
// The problem has the geometry as constants, `made` for 8 channels of an input pixel, `weights` for
// the address of 8 of a column's, and the epilogue of tile.cuh.

template <class Tiling, class Problem>
class PatchConvolution {
 public:
  DEVICE explicit PatchConvolution(const Problem& p) : p_(p) {}

  DEVICE void run() {
    // Weights do not depend on the previous kernel, so they travel while it ends.
    if constexpr (!Problem::kConstantB) await_previous_kernel();
    copy_weights();
    if constexpr (Problem::kConstantB) await_previous_kernel();
#pragma unroll 1
    for (index_t tile = blockIdx.x; tile < Problem::kTiles; tile += gridDim.x) {
      const index_t image = quotient(tile, kTilesDown * kTilesAcross);
      const index_t top = remainder_of(quotient(tile, kTilesAcross), kTilesDown) * Tiling::kHeight;
      const index_t left = remainder_of(tile, kTilesAcross) * Tiling::kWidth;
      fill(image, top * Problem::kStrideY - Problem::kPadY,
           left * Problem::kStrideX - Problem::kPadX);
      float sums[kDown][kAcross][4] = {};
      multiply(sums);
      finish(sums, image, top, left);
    }
  }

 private:
  using Chunk = Pack<typename Tiling::Factor, 8>;
  static constexpr int kTilesDown = (Problem::kOutHeight + Tiling::kHeight - 1) / Tiling::kHeight;
  static constexpr int kTilesAcross = (Problem::kOutWidth + Tiling::kWidth - 1) / Tiling::kWidth;
  // A warp has `kDown` times 16 pixels, and `kAcross` times 8 columns.
  static constexpr int kDown = Tiling::kHeight * Tiling::kWidth / (Tiling::kThreads / 2);
  static constexpr int kAcross = Tiling::kColumns / 8;
  static constexpr int kLanes = Problem::kLanes;
  // In chunks. The tensor cores take two at a time, so an odd one is paired with zeros.
  static constexpr int kDepth = Problem::kTapsY * Problem::kTapsX * Problem::kChunks;
  static constexpr int kEvenDepth = kDepth + kDepth % 2;
  // Shared memory holds [depth][column] of the weights, then [chunk][y][x] of the patch. Odd
  // pitches spread the writes over the banks.
  static constexpr int kPitch = Tiling::kColumns + 1;
  static constexpr int kPixels = Tiling::kPatchHeight * Tiling::kPatchWidth;
  static constexpr int kPlane = kPixels | 1;
  static constexpr int kPatch = kEvenDepth * kPitch;

  DEVICE static u32 address(int chunk) { return shared_address(shared_bytes) + chunk * 16; }
  DEVICE index_t first_column() const { return index_t(blockIdx.y) * Tiling::kColumns; }

  // Columns are interleaved so that a thread's sums are `kLanes` neighbours in the result. Every
  // block reads the same addresses, which is slow unless they pass through the L1 cache.
  DEVICE void copy_weights() const {
    constexpr int kItems = kEvenDepth * Tiling::kColumns;
    UNROLL for (int first = 0; first < kItems; first += Tiling::kThreads) {
      const int item = first + threadIdx.x;
      const int step = item % kEvenDepth;
      const int line = item / kEvenDepth;
      const int within = line % (4 * kLanes);
      const index_t column =
          first_column() + line - within + within % 8 / 2 * kLanes + within / 8 * 2 + within % 2;
      const bool valid = item < kItems && step < kDepth && column < Problem::kColumns;
      const Chunk chunk = load_pack<8>(p_.weights(valid ? column : 0, valid ? step : 0));
      if (item >= kItems) break;
      reinterpret_cast<Chunk*>(shared_bytes)[step * kPitch + line] = valid ? chunk : Chunk{};
    }
  }

  // Positions outside the input are moved into it, not skipped, so that no branch parts the loads.
  DEVICE void fill(index_t image, index_t top, index_t left) const {
    constexpr int kItems = kPixels * Problem::kChunks;
    constexpr int kPasses = (kItems + Tiling::kThreads - 1) / Tiling::kThreads;
    Chunk made[kPasses];
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const int item = pass * Tiling::kThreads + threadIdx.x;
      const index_t y = top + item / Problem::kChunks / Tiling::kPatchWidth;
      const index_t x = left + item / Problem::kChunks % Tiling::kPatchWidth;
      const bool inside =
          item < kItems && uindex_t(y) < Problem::kInHeight && uindex_t(x) < Problem::kInWidth;
      made[pass] = p_.made(image, inside ? y : 0, inside ? x : 0, item % Problem::kChunks);
      if (!inside) made[pass] = {};
    }
    __syncthreads();
    UNROLL for (int pass = 0; pass < kPasses; ++pass) {
      const int item = pass * Tiling::kThreads + threadIdx.x;
      const int place = kPatch + item % Problem::kChunks * kPlane + item / Problem::kChunks;
      if (item < kItems) reinterpret_cast<Chunk*>(shared_bytes)[place] = made[pass];
    }
    __syncthreads();
  }

  // From a window's corner to chunk `step` of its depth.
  DEVICE static constexpr int reach(int step) {
    const int tap = step / Problem::kChunks;
    return step % Problem::kChunks * kPlane +
           tap / Problem::kTapsX * Problem::kDilationY * Tiling::kPatchWidth +
           tap % Problem::kTapsX * Problem::kDilationX;
  }

  // Within the tile, of the warp's `row`.
  DEVICE static int pixel(int row) { return threadIdx.x / 32 * kDown * 16 + row; }

  DEVICE void multiply(float (&sums)[kDown][kAcross][4]) const {
    const int lane = threadIdx.x % 32;
    int corners[kDown];
    LANES(kDown) {
      const int at = pixel(l * 16 + lane % 16);
      corners[l] = kPatch + at / Tiling::kWidth * Problem::kStrideY * Tiling::kPatchWidth +
                   at % Tiling::kWidth * Problem::kStrideX;
    }
    const int line = lane / 8 % 2 * kPitch + lane / 16 * 8 + lane % 8;
    UNROLL for (int step = 0; step < kEvenDepth; step += 2) {
      u32 a[kDown][4];
      LANES(kDown) {
        const int second = step + 1 < kDepth ? corners[l] + reach(step + 1) : kDepth * kPitch;
        load_matrices(a[l], address(lane < 16 ? corners[l] + reach(step) : second));
      }
      UNROLL for (int j = 0; j < kAcross; j += 2) {
        u32 b[4];
        load_matrices(b, address(step * kPitch + j * 8 + line));
        LANES(kDown) {
          multiply_add<typename Tiling::Factor>(sums[l][j], a[l], b[0], b[1]);
          multiply_add<typename Tiling::Factor>(sums[l][j + 1], a[l], b[2], b[3]);
        }
      }
    }
  }

  DEVICE void finish(const float (&sums)[kDown][kAcross][4], index_t image, index_t top,
                     index_t left) const {
    constexpr int kSpans = Tiling::kColumns / (4 * kLanes);
    constexpr index_t kGroups = Problem::kColumns / kLanes;
    const index_t first_group = quotient(first_column(), kLanes) + threadIdx.x % 4;
    UNROLL for (int line = 0; line < 2 * kDown; ++line) {
      const int at = pixel(line * 8 + threadIdx.x % 32 / 4);
      const index_t y = top + at / Tiling::kWidth;
      const index_t x = left + at % Tiling::kWidth;
      const bool inside = y < Problem::kOutHeight && x < Problem::kOutWidth;
      const index_t row = inside ? (image * Problem::kOutHeight + y) * Problem::kOutWidth + x : 0;
      typename Problem::Fetched fetched[kSpans];
      LANES(kSpans) fetched[l] = p_.fetch(0, row, lesser(first_group + l * 4, kGroups - 1));
      UNROLL for (int span = 0; span < kSpans; ++span) {
        float run[kLanes];
        LANES(kLanes) run[l] = sums[line / 2][span * kLanes / 2 + l / 2][line % 2 * 2 + l % 2];
        const index_t group = first_group + span * 4;
        if (inside && group < kGroups) p_.finish(run, fetched[span], 0, row, group);
      }
    }
  }

  const Problem& p_;
};
