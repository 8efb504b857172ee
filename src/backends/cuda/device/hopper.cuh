// The warpgroup and cluster instructions of sm_90a.

#define HOPPER

// Describes lines of 128 or 64 bytes with the swizzle of that width, from an address aligned to 8
// lines. Adding 2 to it moves 32 bytes along the lines.
template <int Line = 128>
DEVICE u64 matrix_descriptor(u32 address) {
  return u64((address & 0x3ffff) >> 4) | u64(1) << 16 | u64(8 * Line >> 4) << 32 |
         u64(128 / Line) << 62;
}

// Makes this thread's writes to shared memory visible to the tensor cores and the copy engine.
DEVICE void publish_shared_writes() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void commit_products() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
DEVICE void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

// Keeps the compiler from moving uses of accumulators across the asynchronous instructions.
template <int N>
DEVICE void pin(float (&sums)[N]) {
  LANES(N) asm volatile("" : "+f"(sums[l])::"memory");
}
template <int N>
DEVICE void pin(int (&sums)[N]) {
  LANES(N) asm volatile("" : "+r"(sums[l])::"memory");
}

struct Barrier {
  u32 address;

  DEVICE void initialize(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals));
  }
  DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  DEVICE void await(int parity) const {
    asm volatile(
        "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; "
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// The base of a schedule whose work is split over the blocks of a cluster: a product's depth, or a
// recurrent network's hidden units.
struct Cluster {
  DEVICE static void synchronize_splits() {
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  }

  // The same place in the shared memory of the cluster's block `rank`.
  template <class T>
  DEVICE static const T* in_split(const T* pointer, int rank) {
    asm("mapa.u64 %0, %0, %1;" : "+l"(pointer) : "r"(rank));
    return pointer;
  }
};
