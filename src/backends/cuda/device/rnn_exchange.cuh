// How the blocks of a team of resident_rnn.cuh tell each other their units' new states.
//
// Each kind has the states in shared memory, as [row][unit], at `states`. In a round, each thread
// sends those of its own, and then all receive. The block's next barrier completes `states`.

template <class State, class S>
struct LoneBlock {
  State* states;

  template <class P>
  DEVICE LoneBlock(const P&, void* memory) : states(static_cast<State*>(memory)) {}

  DEVICE void send(int row, int unit, State state) const {
    states[row * S::kStatePitch + unit] = state;
  }
  DEVICE void receive(int) const {}
  DEVICE void close() const {}
};

#ifdef HOPPER
// A cluster's blocks store into each other's shared memory, where a barrier counts the bytes.
// Rounds alternate between two arrays, each followed by its barrier. No state is overwritten
// unread, since a block can send round n + 2 only after all have sent n + 1, and so have read n.
template <class State, class S>
struct ClusterExchange {
  static constexpr int kArrayBytes = S::kRows * S::kStatePitch * sizeof(State);
  static constexpr int kStride = kArrayBytes + 16;
  static constexpr int kPerChunk = 16 / sizeof(State);

  u8* memory;
  State* states;
  u32 round = 0;

  template <class P>
  DEVICE ClusterExchange(const P&, void* given)
      : memory(static_cast<u8*>(given)), states(reinterpret_cast<State*>(memory + kStride)) {
    // Nobody sends the padding, which the products read.
    for (int i = threadIdx.x * 16; i < kArrayBytes; i += kThreads * 16) {
      *reinterpret_cast<Pack<u32, 4>*>(memory + i) = {};
    }
    if (threadIdx.x < 2) barrier(threadIdx.x).initialize(1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    S::synchronize_splits();
  }

  DEVICE u32 array(u32 of_round) const { return shared_address(memory) + of_round % 2 * kStride; }
  DEVICE Barrier barrier(u32 of_round) const { return {array(of_round) + kArrayBytes}; }

  // Neighbouring lanes gather their states into 16 bytes, and share out the blocks to send them to.
  DEVICE void send(int row, int unit, State state) const {
    const int lane = threadIdx.x % kPerChunk;
    const u32 group = ((1u << kPerChunk) - 1) << (threadIdx.x % 32 - lane);
    u32 word;
    if constexpr (sizeof(State) == 4) {
      word = __float_as_uint(state);
    } else {
      word = state.bits | __shfl_down_sync(group, u32(state.bits), 1, kPerChunk) << 16;
    }
    u32 chunk[4];
    LANES(4) chunk[l] = __shfl_sync(group, word, l * kPerChunk / 4, kPerChunk);
    const u32 to = array(round) + (row * S::kStatePitch + unit - lane) * sizeof(State);
    for (int rank = lane; rank < S::kBlocks; rank += kPerChunk) {
      asm volatile(
          "{ .reg .u32 to, counter; mapa.shared::cluster.u32 to, %0, %2; "
          "mapa.shared::cluster.u32 counter, %1, %2; "
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 "
          "[to], {%3, %4, %5, %6}, [counter]; }" ::"r"(to),
          "r"(barrier(round).address), "r"(rank), "r"(chunk[0]), "r"(chunk[1]), "r"(chunk[2]),
          "r"(chunk[3])
          : "memory");
    }
  }

  DEVICE void receive(int rows) {
    if (threadIdx.x == 0) {
      barrier(round).arrive_expecting(rows * S::kBlocks * S::kUnits * sizeof(State));
    }
    barrier(round).await(round / 2 % 2);
    states = reinterpret_cast<State*>(memory + round % 2 * kStride);
    ++round;
  }

  // A block must outlast what it has sent.
  DEVICE void close() const { S::synchronize_splits(); }
};
#endif

// A state and the number of its round, in one word that is written and read whole.
DEVICE u64 stamped(float state, u32 round) { return u64(round) << 32 | __float_as_uint(state); }
DEVICE u32 stamped(f16 state, u32 round) { return round << 16 | state.bits; }

// Any other team has them pass through global memory, with neither barrier nor fence: a reader
// polls until each word bears the round's stamp. Rounds alternate between two arrays. No word is
// overwritten unread, since a block can send round n + 2 only after all have sent n + 1, and so
// have read n. The arrays start as zeros.
template <class State, class S>
struct Mailbox {
  using Word = decltype(stamped(State{}, 0));
  static constexpr int kWidth = S::kBlocks * S::kUnits;
  static constexpr int kWords = 2 * S::kRows * kWidth;
  static constexpr int kPerChunk = 16 / sizeof(Word);

  State* states;
  Word* words;
  u32 round = 1;

  template <class P>
  DEVICE Mailbox(const P& p, void* memory)
      : states(static_cast<State*>(memory)),
        words(reinterpret_cast<Word*>(p.mailboxes()) + blockIdx.x * kWords) {}

  DEVICE Word* current() const { return words + round % 2 * (kWords / 2); }

  DEVICE void send(int row, int unit, State state) const {
    *static_cast<volatile Word*>(current() + row * kWidth + unit) = stamped(state, round);
  }

  // Whether the 16 bytes at `from` have all arrived.
  DEVICE bool peek(const Word* from, Pack<u32, 2>& chunk) const {
    u64 low, high;
    asm volatile("ld.volatile.v2.u64 {%0, %1}, [%2];"
                 : "=l"(low), "=l"(high)
                 : "l"(from)
                 : "memory");
    if constexpr (sizeof(State) == 4) {
      chunk = {{u32(low), u32(high)}};
      return (u32(low >> 32) == round) & (u32(high >> 32) == round);
    } else {
      chunk = {{__byte_perm(u32(low), u32(low >> 32), 0x5410),
                __byte_perm(u32(high), u32(high >> 32), 0x5410)}};
      const u64 stamps = u64(u16(round)) * 0x0001000000010000;
      return (((low ^ stamps) | (high ^ stamps)) & 0xffff0000ffff0000) == 0;
    }
  }

  // A thread asks for `Batch` chunks at once, so that their latencies overlap.
  template <int Batch>
  DEVICE void receive_in_batches(int count) const {
    constexpr int kStride = kThreads * kPerChunk;
#pragma unroll 1
    for (int first = threadIdx.x * kPerChunk; first < count; first += Batch * kStride) {
      Pack<u32, 2> chunks[Batch];
      for (bool complete = false; !complete;) {
        complete = true;
        LANES(Batch) {
          const int at = first + l * kStride;
          complete &= peek(current() + (at < count ? at : first), chunks[l]);
        }
      }
      LANES(Batch) {
        const int at = first + l * kStride;
        State* const to = states + at / kWidth * S::kStatePitch + at % kWidth;
        if (at < count) *reinterpret_cast<Pack<u32, 2>*>(to) = chunks[l];
      }
    }
  }

  DEVICE void receive(int rows) {
    const int count = rows * kWidth;
    __syncwarp();
    if (count <= kThreads * kPerChunk) {
      receive_in_batches<1>(count);
    } else if (count <= 2 * kThreads * kPerChunk) {
      receive_in_batches<2>(count);
    } else {
      receive_in_batches<4>(count);
    }
    ++round;
  }

  DEVICE void close() const {}
};

template <class P>
DEVICE void clear_mailboxes(const P& p) {
  const index_t first = (blockIdx.x * kThreads + threadIdx.x) * 16;
  await_previous_kernel();
  if (first < p.mailbox_bytes()) *reinterpret_cast<Pack<u32, 4>*>(p.mailboxes() + first) = {};
}
