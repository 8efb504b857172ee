// Asynchronous copies into shared memory, and the tensor-core instructions of sm_80.

extern __shared__ __align__(1024) unsigned char shared_bytes[];

DEVICE u32 shared_address(const void* pointer) { return u32(__cvta_generic_to_shared(pointer)); }

// Copies 16 bytes, or writes zeros without reading. With `Reused`, they pass through the L1 cache.
template <bool Reused = false>
DEVICE void copy_async(u32 to, const void* from, bool valid) {
  const int bytes = valid ? 16 : 0;
  if constexpr (Reused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
  }
}

DEVICE void commit_copies() { asm volatile("cp.async.commit_group;"); }

// Waits until at most `Pending` of this thread's committed groups are unfinished.
template <int Pending>
DEVICE void await_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Four matrices of 8 rows of 16 bytes. Lane `i` gives the address of row `i % 8` of matrix `i / 8`.
DEVICE void load_matrices(u32 (&to)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}

DEVICE void load_matrices_transposed(u32 (&to)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row));
}

// Float32 in memory, which the tensor cores take with 11 significant bits.
struct tf32 {};

// They would truncate it, and that error does not average out.
template <class Factor>
DEVICE void round_factors(u32 (&)[4]) {}
template <>
DEVICE void round_factors<tf32>(u32 (&factors)[4]) {
  LANES(4) asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(factors[l]) : "f"(__uint_as_float(factors[l])));
}

// sum[16x8] += a[16xK] b[Kx8], where K elements are 32 bytes. A lane holds columns 2 * (lane % 4)
// and the next, of row lane / 4 in sum[0..1] and of the row 8 below in sum[2..3].
template <class Factor = f16, class Sum>
DEVICE void multiply_add(Sum (&sum)[4], const u32 (&a)[4], u32 b_low, u32 b_high);

#define MULTIPLY_ADD(Factor, Sum, kind, shape, types)                                       \
  template <>                                                                               \
  DEVICE void multiply_add<Factor>(Sum(&sum)[4], const u32(&a)[4], u32 b_low, u32 b_high) { \
    asm("mma.sync.aligned." shape ".row.col." types                                         \
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
        : kind(sum[0]), kind(sum[1]), kind(sum[2]), kind(sum[3])                            \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_low), "r"(b_high));             \
  }

MULTIPLY_ADD(f16, f32, "+f", "m16n8k16", "f32.f16.f16.f32")
MULTIPLY_ADD(bf16, f32, "+f", "m16n8k16", "f32.bf16.bf16.f32")
MULTIPLY_ADD(tf32, f32, "+f", "m16n8k8", "f32.tf32.tf32.f32")
MULTIPLY_ADD(i8, i32, "+r", "m16n8k32", "s32.s8.s8.s32")
MULTIPLY_ADD(u8, i32, "+r", "m16n8k32", "s32.u8.s8.s32")
