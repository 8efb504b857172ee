// What every generated kernel starts with: storage types, vector access and launch ordering.
// It includes nothing, so NVRTC needs no headers. `index_t` and `uindex_t` are defined before it.

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define LANES(count) UNROLL for (int l = 0; l < (count); ++l)

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// The half types only store; arithmetic on them is done in float.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

template <class T>
DEVICE T widen(T x) {
  return x;
}
DEVICE float widen(f16 x) {
  float result;
  asm("cvt.f32.f16 %0, %1;" : "=f"(result) : "h"(x.bits));
  return result;
}
DEVICE float widen(bf16 x) { return __uint_as_float(u32(x.bits) << 16); }

template <class T, class Wide>
DEVICE void narrow(T& to, Wide x) {
  to = x;
}
DEVICE void narrow(f16& to, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x)); }
DEVICE void narrow(bf16& to, float x) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x)); }

template <class Half>
DEVICE float round_to(float x) {
  Half rounded;
  narrow(rounded, x);
  return widen(rounded);
}

template <class Half = f16>
DEVICE u32 pack_halves(float low, float high) {
  u32 pair;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}
template <>
DEVICE u32 pack_halves<bf16>(float low, float high) {
  u32 pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
}

// `N` neighbouring elements, moved by as few instructions as their alignment allows.
template <class T, int N>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) Pack {
  T at[N];
};

// Halves travel in pairs, which keeps them two to a register.
template <int N>
struct alignas(2 * N) Pack<f16, N> {
  u32 pairs[N / 2];
};
template <int N>
struct alignas(2 * N) Pack<bf16, N> {
  u32 pairs[N / 2];
};

// And 8 bytes as two words.
template <>
struct alignas(8) Pack<u8, 8> {
  u32 words[2];
};
template <>
struct alignas(8) Pack<i8, 8> {
  u32 words[2];
};

template <int N, class T>
DEVICE Pack<T, N> load_pack(const T* from) {
  return *reinterpret_cast<const Pack<T, N>*>(from);
}

template <class Wide, class T, int N>
DEVICE void unpack(Wide (&to)[N], const Pack<T, N>& pack) {
  LANES(N) to[l] = widen(pack.at[l]);
}
template <int N>
DEVICE void unpack(float (&to)[N], const Pack<f16, N>& pack) {
  LANES(N / 2) {
    asm("{ .reg .f16 a, b; mov.b32 {a, b}, %2; cvt.f32.f16 %0, a; cvt.f32.f16 %1, b; }"
        : "=f"(to[2 * l]), "=f"(to[2 * l + 1])
        : "r"(pack.pairs[l]));
  }
}
template <int N>
DEVICE void unpack(float (&to)[N], const Pack<bf16, N>& pack) {
  LANES(N)
  to[l] = __uint_as_float(l % 2 ? pack.pairs[l / 2] & 0xffff0000 : pack.pairs[l / 2] << 16);
}
template <class Byte>
DEVICE void unpack_bytes(Byte (&to)[8], const Pack<Byte, 8>& pack) {
  LANES(8) to[l] = Byte(pack.words[l / 4] >> l % 4 * 8);
}
DEVICE void unpack(u8 (&to)[8], const Pack<u8, 8>& pack) { unpack_bytes(to, pack); }
DEVICE void unpack(i8 (&to)[8], const Pack<i8, 8>& pack) { unpack_bytes(to, pack); }

template <class T, class Wide, int N>
DEVICE void store_pack(T* to, const Wide (&from)[N]) {
  Pack<T, N> pack;
  LANES(N) narrow(pack.at[l], from[l]);
  *reinterpret_cast<Pack<T, N>*>(to) = pack;
}
template <class Half, int N>
DEVICE void store_pairs(Half* to, const float (&from)[N]) {
  Pack<Half, N> pack;
  LANES(N / 2) pack.pairs[l] = pack_halves<Half>(from[2 * l], from[2 * l + 1]);
  *reinterpret_cast<Pack<Half, N>*>(to) = pack;
}
template <int N>
DEVICE void store_pack(f16* to, const float (&from)[N]) {
  store_pairs(to, from);
}
template <int N>
DEVICE void store_pack(bf16* to, const float (&from)[N]) {
  store_pairs(to, from);
}
DEVICE void store_pack(u8* to, const u8 (&from)[8]) {
  Pack<u32, 2> pack{};
  LANES(8) pack.at[l / 4] |= u32(from[l]) << l % 4 * 8;
  *reinterpret_cast<Pack<u32, 2>*>(to) = pack;
}
DEVICE void store_pack(i8* to, const i8 (&from)[8]) {
  u8 bytes[8];
  LANES(8) bytes[l] = from[l];
  store_pack(reinterpret_cast<u8*>(to), bytes);
}

// Rounds to nearest even and saturates, and NaN becomes 0. `N` is a multiple of 4.
template <class Byte, int N>
DEVICE void store_quantized(Byte* to, const float (&from)[N]) {
  Pack<u32, N / 4> pack{};
  UNROLL for (int i = N - 2; i >= 0; i -= 2) {
    const int low = __float2int_rn(from[i]);
    const int high = __float2int_rn(from[i + 1]);
    if constexpr (Byte(-1) < Byte(0)) {
      asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %0;" : "+r"(pack.at[i / 4]) : "r"(high), "r"(low));
    } else {
      asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %0;" : "+r"(pack.at[i / 4]) : "r"(high), "r"(low));
    }
  }
  *reinterpret_cast<Pack<u32, N / 4>*>(to) = pack;
}

// Index arithmetic. The unsigned forms are for operands that cannot be negative.
DEVICE index_t quotient(index_t a, index_t b) { return uindex_t(a) / uindex_t(b); }
DEVICE index_t remainder_of(index_t a, index_t b) { return uindex_t(a) % uindex_t(b); }
DEVICE index_t floor_mod(index_t a, index_t b) {
  const index_t rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
DEVICE index_t floor_div(index_t a, index_t b) { return (a - floor_mod(a, b)) / b; }
// `a < b ? x : y`, in a form that ptxas cannot take for a minimum. When it joins two of those into
// a three-way VIMNMX3, it may drop an operand's negation (seen with CUDA 13.0 for sm_90).
DEVICE int if_less(int a, int b, int x, int y) {
  int mask;
  asm("set.lt.s32.s32 %0, %1, %2;" : "=r"(mask) : "r"(a), "r"(b));
  return y ^ ((x ^ y) & mask);
}
DEVICE u32 if_less(u32 a, u32 b, u32 x, u32 y) {
  return if_less(int(a ^ 1u << 31), int(b ^ 1u << 31), int(x), int(y));
}
DEVICE i64 if_less(i64 a, i64 b, i64 x, i64 y) { return a < b ? x : y; }
DEVICE u64 if_less(u64 a, u64 b, u64 x, u64 y) { return a < b ? x : y; }

DEVICE index_t lesser(index_t a, index_t b) { return if_less(a, b, a, b); }
DEVICE index_t greater(index_t a, index_t b) { return if_less(a, b, b, a); }

// An index that came from data. Out of range, it reports `code` and reads element 0.
DEVICE index_t checked_index(i64 wanted, index_t size, bool counts, int* fault, int code) {
  if (wanted < 0) wanted += size;
  if (u64(wanted) < u64(size)) return index_t(wanted);
  if (counts) *fault = code;
  return 0;
}

// From sm_90, a kernel may start while the one before it runs. It must come through here before it
// touches any memory but constants; the next kernel may then start in its turn.
DEVICE void await_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}
