// A tiled product on tensor cores, fed by a pipeline of 16-byte copies. Any operand whose depth is
// contiguous in runs of 16 bytes will do, so this serves convolutions of every geometry.
//
// A stage holds the tile's rows, then its columns, each as a line of 128 bytes of depth, whose
// 16-byte chunks are swizzled by the line's number.

DEVICE u32 swizzled(int line, int chunk) { return line * 128 + ((chunk ^ line % 8) << 4); }

template <class Tiling, class Sum>
DEVICE void stage_pair(int row, int column, Sum first, Sum second) {
  Sum* const staged = reinterpret_cast<Sum*>(shared_bytes);
  *reinterpret_cast<Pack<Sum, 2>*>(staged + row * kStagedPitch<Tiling> + column) = {first, second};
}

// Warps in a grid of `kWarpsDown` rows, each multiplying from registers: any card from sm_80.
template <class Tiling>
class WarpSums {
 public:
  DEVICE static void publish() {}
  DEVICE void complete() {}

  DEVICE void accumulate(u32 stage) {
    const int lane = threadIdx.x % 32;
    UNROLL for (int step = 0; step < 4; ++step) {
      u32 a[kDown][4];
      UNROLL for (int i = 0; i < kDown; ++i) {
        load_matrices(a[i], stage + swizzled(top() + i * 16 + lane % 16, step * 2 + lane / 16));
        round_factors<Factor>(a[i]);
      }
      UNROLL for (int j = 0; j < kAcross; j += 2) {
        u32 b[4];
        const int line = Tiling::kRows + left() + j * 8 + lane / 16 * 8 + lane % 8;
        load_matrices(b, stage + swizzled(line, step * 2 + lane / 8 % 2));
        round_factors<Factor>(b);
        UNROLL for (int i = 0; i < kDown; ++i) {
          multiply_add<Factor>(sums_[i][j], a[i], b[0], b[1]);
          multiply_add<Factor>(sums_[i][j + 1], a[i], b[2], b[3]);
        }
      }
    }
  }

  DEVICE void stage() const {
    const int lane = threadIdx.x % 32;
    UNROLL for (int i = 0; i < kDown; ++i) {
      UNROLL for (int j = 0; j < kAcross; ++j) {
        const int row = top() + i * 16 + lane / 4;
        const int column = left() + j * 8 + lane % 4 * 2;
        stage_pair<Tiling>(row, column, sums_[i][j][0], sums_[i][j][1]);
        stage_pair<Tiling>(row + 8, column, sums_[i][j][2], sums_[i][j][3]);
      }
    }
  }

 private:
  using Factor = typename Tiling::Factor;
  static constexpr int kWarpsDown = 2;
  static constexpr int kDown = Tiling::kRows / kWarpsDown / 16;
  static constexpr int kAcross = Tiling::kColumns / (Tiling::kThreads / 32 / kWarpsDown) / 8;

  DEVICE static int top() { return threadIdx.x / 32 % kWarpsDown * kDown * 16; }
  DEVICE static int left() { return threadIdx.x / 32 / kWarpsDown * kAcross * 8; }

  typename Tiling::Sum sums_[kDown][kAcross][4] = {};
};

#ifdef HOPPER
// A warpgroup per 64 rows, multiplying straight from shared memory while the threads copy.
template <class Tiling>
class WarpgroupSums {
 public:
  DEVICE static void publish() { publish_shared_writes(); }

  DEVICE void accumulate(u32 stage) {
    const u64 a = matrix_descriptor(stage + threadIdx.x / 128 * 64 * 128);
    const u64 b = matrix_descriptor(stage + Tiling::kRows * 128);
    pin(sums_);
    begin_products();
    UNROLL for (int step = 0; step < 4; ++step) {
      warpgroup_multiply(sums_, a + 2 * step, b + 2 * step, true);
    }
    commit_products();
  }

  DEVICE void complete() {
    await_products<0>();
    pin(sums_);
  }

  DEVICE void stage() const {
    const int row = threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4;
    UNROLL for (int j = 0; j < Tiling::kColumns / 8; ++j) {
      const int column = j * 8 + threadIdx.x % 4 * 2;
      stage_pair<Tiling>(row, column, sums_[j * 4], sums_[j * 4 + 1]);
      stage_pair<Tiling>(row + 8, column, sums_[j * 4 + 2], sums_[j * 4 + 3]);
    }
  }

 private:
  typename Tiling::Sum sums_[Tiling::kColumns / 2] = {};
};
#endif

// Here the problem's `a` and `b` count depth in chunks of 16 bytes. With a prologue, `made` gives a
// chunk's elements in place of `a`.
template <class Tiling, class Sums, class Problem>
DEVICE void pipelined_product(const Problem& p) {
  constexpr int kStages = Tiling::kStages;
  constexpr int kStageBytes = (Tiling::kRows + Tiling::kColumns) * 128;
  constexpr int kLinesAtOnce = Tiling::kThreads / 8;

  const Tile tile = tile_at<Tiling>(p, blockIdx.x);
  const index_t slabs = quotient(p.depth() + Tiling::kSlabDepth - 1, Tiling::kSlabDepth);
  const index_t share = quotient(slabs + Tiling::kSplits - 1, Tiling::kSplits);
  const index_t first = Tiling::kSplits > 1 ? blockIdx.y * share : 0;
  const int count = lesser(share, slabs - first);
  const int line = threadIdx.x / 8;
  const int chunk = threadIdx.x % 8;
  const u32 stages = shared_address(shared_bytes);
  const u32 mine = stages + swizzled(line, chunk);

  const auto copy_a = [&](int slab, int slot) {
    const index_t step = (first + slab) * 8 + chunk;
    if constexpr (Problem::kPrologue) {
      // Positions outside the operand are moved into it, so that no branch parts the loads.
      using Chunk = Pack<typename Tiling::Factor, 8>;
      Chunk made[Tiling::kRows / kLinesAtOnce];
      LANES(Tiling::kRows / kLinesAtOnce) {
        const index_t row = tile.row + line + l * kLinesAtOnce;
        const bool valid = row < p.rows() && step * 8 < p.depth();
        made[l] = p.made(tile.batch, valid ? row : 0, valid ? step : 0);
        if (!valid) made[l] = {};
      }
      LANES(Tiling::kRows / kLinesAtOnce) {
        const u32 place = slot * kStageBytes + swizzled(line + l * kLinesAtOnce, chunk);
        *reinterpret_cast<Chunk*>(shared_bytes + place) = made[l];
      }
    } else {
      UNROLL for (int i = 0; i < Tiling::kRows; i += kLinesAtOnce) {
        bool valid;
        const void* from = p.a(tile.batch, tile.row + line + i, step, valid);
        copy_async<Problem::kOverlapping>(mine + slot * kStageBytes + i * 128, from, valid);
      }
    }
  };
  const auto copy_b = [&](int slab, int slot) {
    UNROLL for (int i = 0; i < Tiling::kColumns; i += kLinesAtOnce) {
      bool valid;
      const void* from = p.b(tile.batch, tile.column + line + i, (first + slab) * 8 + chunk, valid);
      copy_async(mine + slot * kStageBytes + (Tiling::kRows + i) * 128, from, valid);
    }
  };

  // Weights do not depend on the previous kernel, so they travel while it ends.
  if constexpr (!Problem::kConstantB) await_previous_kernel();
  UNROLL for (int slab = 0; slab < kStages - 1; ++slab) {
    if (slab < count) copy_b(slab, slab);
  }
  if constexpr (Problem::kConstantB) await_previous_kernel();
  UNROLL for (int slab = 0; slab < kStages - 1; ++slab) {
    if (slab < count) copy_a(slab, slab);
    commit_copies();
  }

  Finisher<Tiling, Problem> finisher(p, tile);
  Sums sums;
  int slot = 0;
  int free_slot = kStages - 1;
#pragma unroll 1
  for (int slab = 0; slab < count; ++slab) {
    await_copies<kStages - 2>();
    Sums::publish();
    __syncthreads();
    sums.accumulate(stages + slot * kStageBytes);
    if (slab + kStages - 1 < count) {
      copy_a(slab + kStages - 1, free_slot);
      copy_b(slab + kStages - 1, free_slot);
    }
    commit_copies();
    sums.complete();
    free_slot = slot;
    slot = slot + 1 == kStages ? 0 : slot + 1;
  }
  __syncthreads();
  sums.stage();
  finisher.run();
}
