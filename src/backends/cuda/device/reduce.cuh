// Combines the partial results of the threads that share a reduction.

template <class T>
DEVICE T shuffle_xor(T x, int mask) {
  if constexpr (sizeof(T) < 4) {
    return T(__shfl_xor_sync(~0u, int(x), mask));
  } else {
    return __shfl_xor_sync(~0u, x, mask);
  }
}

// Every thread of the block calls this. `Parts` threads, `Stride` apart, form a team, and each gets
// the team's result. Both are powers of two. `scratch` has a slot per thread.
template <int Parts, int Stride, class T, class Combine>
DEVICE T all_reduce(T x, u64* scratch, Combine combine) {
  constexpr int kSpan = Parts * Stride;
  UNROLL for (int mask = Stride; mask < (kSpan < 32 ? kSpan : 32); mask *= 2) {
    x = combine(x, shuffle_xor(x, mask));
  }
  if constexpr (Parts > 1 && kSpan > 32) {
    constexpr int kStep = Stride > 32 ? Stride : 32;
    T* slots = reinterpret_cast<T*>(scratch);
    slots[threadIdx.x] = x;
    __syncthreads();
    slots += threadIdx.x / kSpan * kSpan + threadIdx.x % kStep;
    x = slots[0];
    UNROLL for (int at = kStep; at < kSpan; at += kStep) x = combine(x, slots[at]);
    __syncthreads();
  }
  return x;
}
