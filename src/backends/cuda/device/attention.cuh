// Attention in one pass over the keys, with a running maximum and sum per query.
//
// A `Problem` has `queries()` and `keys()`; `q`, `k`, `v` and `out`, which give the address of a
// row of one head; `bias`; and as constants the rows' widths, the scale and the flags.

#define NEGATIVE_INFINITY __int_as_float(0xff800000)

struct QueryBlock {
  index_t head;
  index_t first;
  // How many keys any of its queries sees.
  index_t keys;
};

template <int Queries, class Problem>
DEVICE QueryBlock query_block(const Problem& p) {
  const index_t blocks = quotient(p.queries() + Queries - 1, Queries);
  const index_t first = remainder_of(blockIdx.x, blocks) * Queries;
  return {quotient(blockIdx.x, blocks), first,
          Problem::kCausal ? lesser(p.keys(), first + Queries) : p.keys()};
}

template <class Problem>
DEVICE float score(const Problem& p, index_t head, index_t query, index_t key, float product) {
  const float bias = p.bias(head, lesser(query, p.queries() - 1), lesser(key, p.keys() - 1));
  const bool hidden = key >= p.keys() || (Problem::kCausal && key > query);
  return hidden ? NEGATIVE_INFINITY : product * Problem::kScale + bias;
}

// What to subtract from scores: while all are -inf, anything finite.
DEVICE float pivot(float highest) { return highest == NEGATIVE_INFINITY ? 0.0f : highest; }

template <class Problem>
DEVICE float normalizer(const Problem& p, float total) {
  return total == 0.0f && (Problem::kZeroMaskedRows || p.keys() == 0) ? 0.0f : 1.0f / total;
}

// In float32 arithmetic, for any element type and alignment. Each of 4 warps has 8 queries; a lane
// has one key of the 32 in shared memory, and then every 32nd column of the result.
template <class Problem>
DEVICE void scalar_attention(const Problem& p) {
  constexpr int kDepth = Problem::kDepth;
  constexpr int kWidth = Problem::kWidth;
  constexpr int kPitch = kDepth | 1;
  constexpr int kColumns = (kWidth + 31) / 32;

  float* const shared_q = reinterpret_cast<float*>(shared_bytes);
  float* const shared_k = shared_q + 32 * kPitch;
  float* const shared_v = shared_k + 32 * kPitch;
  const QueryBlock block = query_block<32>(p);
  const int lane = threadIdx.x % 32;
  const int top = threadIdx.x / 32 * 8;

  const auto copy = [&](float* to, int pitch, int width, index_t first, index_t end, auto row_at) {
    for (int i = threadIdx.x; i < 32 * width; i += 128) {
      const index_t row = first + i / width;
      to[i / width * pitch + i % width] = row < end ? widen(row_at(row)[i % width]) : 0.0f;
    }
  };

  await_previous_kernel();
  copy(shared_q, kPitch, kDepth, block.first, p.queries(),
       [&](index_t row) { return p.q(block.head, row); });
  float highest[8];
  float total[8] = {};
  float sums[8][kColumns] = {};
  LANES(8) highest[l] = NEGATIVE_INFINITY;

  for (index_t first = 0; first < block.keys; first += 32) {
    __syncthreads();
    copy(shared_k, kPitch, kDepth, first, p.keys(),
         [&](index_t row) { return p.k(block.head, row); });
    copy(shared_v, kWidth, kWidth, first, p.keys(),
         [&](index_t row) { return p.v(block.head, row); });
    __syncthreads();
    float weights[8] = {};
    for (int d = 0; d < kDepth; ++d) {
      LANES(8) weights[l] += shared_q[(top + l) * kPitch + d] * shared_k[lane * kPitch + d];
    }
    UNROLL for (int i = 0; i < 8; ++i) {
      const float s = score(p, block.head, block.first + top + i, first + lane, weights[i]);
      const float raised = fmaxf(
          highest[i], all_reduce<32, 1>(s, nullptr, [](float a, float b) { return fmaxf(a, b); }));
      const float fade = expf(highest[i] - pivot(raised));
      highest[i] = raised;
      weights[i] = expf(s - pivot(raised));
      total[i] = total[i] * fade + weights[i];
      LANES(kColumns) sums[i][l] *= fade;
    }
    for (int key = 0; key < 32; ++key) {
      float values[kColumns];
      LANES(kColumns) values[l] = shared_v[key * kWidth + lesser(l * 32 + lane, kWidth - 1)];
      UNROLL for (int i = 0; i < 8; ++i) {
        const float weight = __shfl_sync(~0u, weights[i], key);
        LANES(kColumns) sums[i][l] += weight * values[l];
      }
    }
  }

  UNROLL for (int i = 0; i < 8; ++i) {
    const float factor =
        normalizer(p, all_reduce<32, 1>(total[i], nullptr, [](float a, float b) { return a + b; }));
    const index_t query = block.first + top + i;
    LANES(kColumns) {
      const int column = l * 32 + lane;
      if (query < p.queries() && column < kWidth) {
        narrow(p.out(block.head, query)[column], sums[i][l] * factor);
      }
    }
  }
}

// Rows of `Width` halves in shared memory, zero-filled to a multiple of 16. One spare chunk a row
// keeps the 8 rows of a matrix load in different banks.
template <int Width>
struct HalfRows {
  static constexpr int kSteps = (Width + 15) / 16;
  static constexpr int kPitch = kSteps * 32 + 16;

  template <int Rows, int Threads, class RowAt>
  DEVICE static void copy(u32 to, index_t first, index_t end, RowAt row_at) {
    constexpr int kChunks = kSteps * 2;
    UNROLL for (int base = 0; base < Rows * kChunks; base += Threads) {
      const int row = (base + threadIdx.x) / kChunks;
      const int chunk = (base + threadIdx.x) % kChunks;
      if (Rows * kChunks % Threads != 0 && row >= Rows) break;
      copy_async(to + row * kPitch + chunk * 16, row_at(first + row) + chunk * 8,
                 first + row < end && chunk * 8 < Width);
    }
  }
};

// On tensor cores, for rows of halves aligned to 16 bytes. Each warp has 16 queries, and takes the
// keys 64 at a time from two alternating stages.
template <int Warps, class Problem>
DEVICE void tensor_core_attention(const Problem& p) {
  using Half = typename Problem::Element;
  using Deep = HalfRows<Problem::kDepth>;
  using Wide = HalfRows<Problem::kWidth>;
  constexpr int kThreads = Warps * 32;
  constexpr int kKeys = 64;
  constexpr int kStageBytes = kKeys * (Deep::kPitch + Wide::kPitch);
  constexpr int kQueryPitch = Deep::kPitch > Wide::kPitch ? Deep::kPitch : Wide::kPitch;

  const QueryBlock block = query_block<Warps * 16>(p);
  const int lane = threadIdx.x % 32;
  const int top = threadIdx.x / 32 * 16;
  const u32 shared_q = shared_address(shared_bytes);
  const u32 stages = shared_q + Warps * 16 * kQueryPitch;
  const auto copy_keys = [&](index_t first) {
    const u32 stage = stages + first / kKeys % 2 * kStageBytes;
    if (first < block.keys) {
      Deep::template copy<kKeys, kThreads>(stage, first, p.keys(),
                                           [&](index_t row) { return p.k(block.head, row); });
      Wide::template copy<kKeys, kThreads>(stage + kKeys * Deep::kPitch, first, p.keys(),
                                           [&](index_t row) { return p.v(block.head, row); });
    }
    commit_copies();
  };

  await_previous_kernel();
  Deep::template copy<Warps * 16, kThreads>(shared_q, block.first, p.queries(),
                                            [&](index_t row) { return p.q(block.head, row); });
  copy_keys(0);

  float highest[2] = {NEGATIVE_INFINITY, NEGATIVE_INFINITY};
  float total[2] = {};
  float sums[Wide::kSteps * 2][4] = {};
  for (index_t first = 0; first < block.keys; first += kKeys) {
    copy_keys(first + kKeys);
    await_copies<1>();
    __syncthreads();
    const u32 shared_k = stages + first / kKeys % 2 * kStageBytes;
    const u32 shared_v = shared_k + kKeys * Deep::kPitch;

    float scores[kKeys / 8][4] = {};
    UNROLL for (int step = 0; step < Deep::kSteps; ++step) {
      u32 a[4];
      load_matrices(a, shared_q + (top + lane % 16) * Deep::kPitch + step * 32 + lane / 16 * 16);
      UNROLL for (int j = 0; j < kKeys / 8; j += 2) {
        u32 b[4];
        const int key = j * 8 + lane / 16 * 8 + lane % 8;
        load_matrices(b, shared_k + key * Deep::kPitch + step * 32 + lane / 8 % 2 * 16);
        multiply_add<Half>(scores[j], a, b[0], b[1]);
        multiply_add<Half>(scores[j + 1], a, b[2], b[3]);
      }
    }

    UNROLL for (int half = 0; half < 2; ++half) {
      const index_t query = block.first + top + half * 8 + lane / 4;
      float raised = highest[half];
      UNROLL for (int j = 0; j < kKeys / 8; ++j) LANES(2) {
        float& s = scores[j][half * 2 + l];
        s = score(p, block.head, query, first + j * 8 + lane % 4 * 2 + l, s);
        raised = fmaxf(raised, s);
      }
      raised = all_reduce<4, 1>(raised, nullptr, [](float a, float b) { return fmaxf(a, b); });
      const float fade = h_exp(highest[half] - pivot(raised));
      highest[half] = raised;
      total[half] *= fade;
      UNROLL for (int j = 0; j < kKeys / 8; ++j) LANES(2) {
        float& s = scores[j][half * 2 + l];
        s = h_exp(s - pivot(raised));
        total[half] += s;
      }
      UNROLL for (int j = 0; j < Wide::kSteps * 2; ++j) LANES(2) sums[j][half * 2 + l] *= fade;
    }

    UNROLL for (int step = 0; step < kKeys / 16; ++step) {
      u32 a[4];
      LANES(4) {
        const float (&from)[4] = scores[step * 2 + l / 2];
        a[l] = pack_halves<Half>(from[l % 2 * 2], from[l % 2 * 2 + 1]);
      }
      UNROLL for (int j = 0; j < Wide::kSteps; ++j) {
        u32 b[4];
        load_matrices_transposed(
            b, shared_v + (step * 16 + lane % 16) * Wide::kPitch + j * 32 + lane / 16 * 16);
        multiply_add<Half>(sums[j * 2], a, b[0], b[1]);
        multiply_add<Half>(sums[j * 2 + 1], a, b[2], b[3]);
      }
    }
    __syncthreads();
  }

  // The result leaves through the queries' place, so that whole rows are written at once.
  if (block.keys == 0) {
    await_copies<0>();
    __syncthreads();
  }
  unsigned char* const staged = shared_bytes + top * kQueryPitch;
  UNROLL for (int half = 0; half < 2; ++half) {
    const float factor = normalizer(
        p, all_reduce<4, 1>(total[half], nullptr, [](float a, float b) { return a + b; }));
    u32* const row = reinterpret_cast<u32*>(staged + (half * 8 + lane / 4) * kQueryPitch);
    UNROLL for (int j = 0; j < Wide::kSteps * 2; ++j) {
      row[j * 4 + lane % 4] =
          pack_halves<Half>(sums[j][half * 2] * factor, sums[j][half * 2 + 1] * factor);
    }
  }
  __syncwarp();
  constexpr int kChunks = Problem::kWidth / 8;
  UNROLL for (int base = 0; base < 16 * kChunks; base += 32) {
    const int row = (base + lane) / kChunks;
    const int chunk = (base + lane) % kChunks;
    const index_t query = block.first + top + row;
    if (row < 16 && query < p.queries()) {
      reinterpret_cast<uint4*>(p.out(block.head, query))[chunk] =
          reinterpret_cast<const uint4*>(staged + row * kQueryPitch)[chunk];
    }
  }
}
