// A product for sm_90a whose blocks stay on their multiprocessors. One thread drives the tensor
// copy engine, and two warpgroups multiply and finish. They share each tile, or with `kAlternate`
// take turns, so that one's epilogue hides behind the other's products. With `kAlone` there is just
// one, and the block is light enough to start, and fetch its weights, beside the previous kernel's.
//
// The map of b interleaves each 32 columns so that a thread's accumulators are 8 neighbouring
// columns of the result. The epilogue then runs straight from registers, in vector accesses.

struct alignas(64) TensorMap {
  u64 opaque[16];
};

// Where a copy lands, and the barrier that counts its bytes.
struct Delivery {
  const TensorMap* map;
  u32 to;
  Barrier arrived;

  DEVICE void rows(int depth, int row) const {
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3, %4}], [%2];" ::"r"(to),
        "l"(map), "r"(arrived.address), "r"(depth), "r"(row)
        : "memory");
  }
  DEVICE void interleaved_columns(int depth, int column) const {
    asm volatile(
        "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3, 0, 0, 0, %4}], [%2];" ::"r"(to),
        "l"(map), "r"(arrived.address), "r"(depth), "r"(column / 32)
        : "memory");
  }
  // One tap of the windows that start with the one whose corner is at (x, y) of `image`.
  DEVICE void windows(int channel, int x, int y, int image, u16 tap_x, u16 tap_y) const {
    asm volatile(
        "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
        "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(to),
        "l"(map), "r"(arrived.address), "r"(channel), "r"(x), "r"(y), "r"(image), "h"(tap_x),
        "h"(tap_y)
        : "memory");
  }
};

// A position in the ring of stages, which is followed in shared memory by its barriers.
template <class Tiling>
struct Ring {
  static constexpr int kStageBytes = (Tiling::kRows + Tiling::kColumns) * Tiling::kLine;

  int slot = 0;
  int parity = 0;

  DEVICE static Ring at(u32 count) {
    return {int(count % Tiling::kStages), int(count / Tiling::kStages % 2)};
  }
  DEVICE void advance() {
    if (++slot == Tiling::kStages) *this = {0, parity ^ 1};
  }

  DEVICE u32 a() const { return shared_address(shared_bytes) + slot * kStageBytes; }
  DEVICE u32 b() const { return a() + Tiling::kRows * Tiling::kLine; }
  DEVICE Barrier full() const {
    return {shared_address(shared_bytes) + Tiling::kStages * kStageBytes + slot * 16};
  }
  DEVICE Barrier empty() const { return {full().address + 8}; }
};

template <class Tiling, class Problem>
DEVICE void produce(const Problem& p, const TensorMap* a, const TensorMap* b) {
  constexpr int kEarly = !Problem::kConstantB                ? 0
                         : Problem::kSlabs < Tiling::kStages ? Problem::kSlabs
                                                             : Tiling::kStages;
  const auto request_b = [&](Ring<Tiling> ring, Tile tile, int slab) {
    ring.full().arrive_expecting(Ring<Tiling>::kStageBytes);
    Delivery{b, ring.b(), ring.full()}.interleaved_columns(slab * Tiling::kSlabDepth, tile.column);
  };
  // Weights do not depend on the previous kernel, so they travel while it ends.
  asm volatile("prefetch.tensormap [%0];" ::"l"(a) : "memory");
  for (int slab = 0; slab < kEarly; ++slab) {
    request_b({slab, 0}, tile_at<Tiling>(p, blockIdx.x), slab);
  }
  await_previous_kernel();

  Ring<Tiling> ring;
  for (int number = blockIdx.x; number < Problem::kTiles; number += gridDim.x) {
    const Tile tile = tile_at<Tiling>(p, number);
#pragma unroll 1
    for (int slab = 0; slab < Problem::kSlabs; ++slab, ring.advance()) {
      if (number != blockIdx.x || slab >= kEarly) {
        ring.empty().await(ring.parity ^ 1);
        request_b(ring, tile, slab);
      }
      p.request_a(Delivery{a, ring.a(), ring.full()}, tile.row, slab);
    }
  }
}

template <class Tiling>
constexpr int kSharers = Tiling::kAlternate || Tiling::kAlone ? 1 : 2;

// One warpgroup's part of a tile.
template <class Tiling, class Problem>
class Consumer {
 public:
  DEVICE Consumer(const Problem& p, Tile tile, int top) : p_(p), top_(top) {
    row_ = tile.row + top + threadIdx.x % 128 / 32 * 16 + threadIdx.x % 32 / 4;
    group_ = tile.column / 8 + threadIdx.x % 4;
    UNROLL for (int item = 0; item < kAhead; ++item) fetch(item);
  }

  // Calls `issued` once the last products have been started.
  template <class Issued>
  DEVICE void multiply(Ring<Tiling> ring, Issued issued) {
    Barrier previous{};
#pragma unroll 1
    for (int slab = 0; slab < Problem::kSlabs; ++slab, ring.advance()) {
      ring.full().await(ring.parity);
      const u64 a = matrix_descriptor<kLine>(ring.a() + top_ * kLine);
      const u64 b = matrix_descriptor<kLine>(ring.b());
      begin_products();
      UNROLL for (int step = 0; step < kLine / 32; ++step) LANES(kDown) {
        warpgroup_multiply(sums_[l], a + l * (64 * kLine / 16) + 2 * step, b + 2 * step,
                           slab > 0 || step > 0);
      }
      commit_products();
      await_products<1>();
      if (slab > 0 && threadIdx.x % 32 == 0) previous.arrive();
      previous = ring.empty();
    }
    issued();
    await_products<0>();
    LANES(kDown) pin(sums_[l]);
    if (threadIdx.x % 32 == 0) previous.arrive();
  }

  DEVICE void finish() {
    UNROLL for (int item = 0; item < kItems; ++item) {
      const int line = item % kLines;
      Sum sums[8];
      LANES(8) sums[l] = sums_[line / 2][item / kLines * 16 + l / 2 * 4 + line % 2 * 2 + l % 2];
      const typename Problem::Fetched fetched = fetched_[item % kAhead];
      if (item + kAhead < kItems) fetch(item + kAhead);
      if ((kWholeRows || row(item) < p_.rows()) && (kWholeColumns || group(item) < groups())) {
        p_.finish(sums, fetched, 0, row(item), group(item));
      }
    }
  }

 private:
  using Sum = typename Tiling::Sum;
  static constexpr int kLine = Tiling::kLine;
  static constexpr int kDown = Tiling::kRows / 64 / kSharers<Tiling>;
  static constexpr int kLines = 2 * kDown;
  // An item is 8 columns of one of the thread's rows.
  static constexpr int kItems = kLines * Tiling::kColumns / 32;
  static constexpr int kAhead = kItems < 8 ? kItems : 8;
  static constexpr bool kWholeRows = Problem::kRows % Tiling::kRows == 0;
  static constexpr bool kWholeColumns = Problem::kColumns % Tiling::kColumns == 0;

  DEVICE static constexpr index_t groups() { return Problem::kColumns / 8; }
  DEVICE index_t row(int item) const { return row_ + item % kLines / 2 * 64 + item % 2 * 8; }
  DEVICE index_t group(int item) const { return group_ + item / kLines * 4; }

  DEVICE void fetch(int item) {
    fetched_[item % kAhead] =
        p_.fetch(0, kWholeRows ? row(item) : lesser(row(item), p_.rows() - 1),
                 kWholeColumns ? group(item) : lesser(group(item), groups() - 1));
  }

  const Problem& p_;
  int top_;
  index_t row_;
  index_t group_;
  Sum sums_[kDown][Tiling::kColumns / 2];
  typename Problem::Fetched fetched_[kAhead];
};

template <class Tiling, class Problem>
DEVICE void consume(const Problem& p, int which) {
  await_previous_kernel();
  for (int turn = Tiling::kAlternate ? which : 0;; turn += Tiling::kAlternate ? 2 : 1) {
    const int number = blockIdx.x + turn * gridDim.x;
    if (number >= Problem::kTiles) break;
    Consumer<Tiling, Problem> consumer(p, tile_at<Tiling>(p, number),
                                       kSharers<Tiling> == 1 ? 0 : which * Tiling::kRows / 2);
    // A barrier's parity tells only two laps apart, so nobody may look at the ring out of turn.
    if (Tiling::kAlternate && turn > 0)
      asm volatile("bar.sync %0, 256;" ::"r"(1 + which) : "memory");
    consumer.multiply(Ring<Tiling>::at(u32(turn) * Problem::kSlabs), [&] {
      if (Tiling::kAlternate && number + gridDim.x < Problem::kTiles) {
        asm volatile("bar.arrive %0, 256;" ::"r"(2 - which) : "memory");
      }
    });
    consumer.finish();
  }
}

// Sizes are static: the problem has them as constants too, and has `request_a`.
template <class Tiling, class Problem>
DEVICE void streamed_product(const Problem& p, const TensorMap* a, const TensorMap* b) {
  if (threadIdx.x < Tiling::kStages) {
    const Ring<Tiling> ring{int(threadIdx.x), 0};
    ring.full().initialize(1);
    ring.empty().initialize(4 * kSharers<Tiling>);
    publish_shared_writes();
  }
  __syncthreads();
  const int warpgroup = __shfl_sync(~0u, threadIdx.x / 128, 0);
  if (warpgroup == (Tiling::kAlone ? 1 : 2)) {
    if constexpr (!Tiling::kAlone) asm volatile("setmaxnreg.dec.sync.aligned.u32 40;");
    if (threadIdx.x % 128 == 0) produce<Tiling>(p, a, b);
  } else {
    if constexpr (!Tiling::kAlone) asm volatile("setmaxnreg.inc.sync.aligned.u32 232;");
    consume<Tiling>(p, warpgroup);
  }
}
