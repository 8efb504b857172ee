// A whole op::Rnn in one launch, with the recurrent weights in registers.
//
// A team of kBlocks blocks takes a few sequences in one direction through all their steps. Each
// block has kUnits of the hidden units, and after each phase tells the others their new values. A
// team is one block, one cluster or part of a cooperative launch, so its blocks run at once.

// Each product has `load`, and `multiply`, which leaves sums as [split][row][gate][unit].

// kThreads / kUnits neighbouring lanes share the depth of one unit.
template <class P, class S>
struct ScalarRecurrence {
  using State = float;
  static constexpr int kLanes = kThreads / S::kUnits;
  static constexpr int kRuns = (P::kHidden + 4 * kLanes - 1) / (4 * kLanes);
  static constexpr int kSplits = 1;

  float weights[P::kGates][kRuns][4];

  DEVICE static int depth_of(int run) { return 4 * (run * kLanes + threadIdx.x % kLanes); }

  DEVICE void load(const P& p, int direction, int first_unit) {
    const int unit = first_unit + threadIdx.x / kLanes;
    UNROLL for (int gate = 0; gate < P::kGates; ++gate) {
      LANES(kRuns) {
        load_run<P>(weights[gate][l], weights_of(p, direction, gate, unit), depth_of(l),
                    unit < P::kHidden);
      }
    }
  }

  template <int Rows>
  DEVICE void multiply_rows(const State* states, float* sums) const {
    constexpr int kSlots = P::kGates == 3 ? 4 : P::kGates;
    constexpr int kCount = Rows * kSlots;
    constexpr int kKept = kCount > kLanes ? kCount / kLanes : 1;
    float values[kCount] = {};
    UNROLL for (int run = 0; run < kRuns; ++run) {
      UNROLL for (int row = 0; row < Rows; ++row) {
        const auto x = load_pack<4>(states + row * S::kStatePitch + depth_of(run));
        LANES(4) {
          UNROLL for (int gate = 0; gate < P::kGates; ++gate) {
            values[row * kSlots + gate] += weights[gate][run][l] * x.at[l];
          }
        }
      }
    }
    const int first = share_sums<kLanes, kCount, kKept>(values);
    if (threadIdx.x % (kLanes * kKept / kCount) != 0) return;
    LANES(kKept) {
      const int row = (first + l) / kSlots;
      const int gate = (first + l) % kSlots;
      sums[row * S::kSumPitch + gate * S::kUnits + threadIdx.x / kLanes] = values[l];
    }
  }

  DEVICE void multiply(const State* states, float* sums, int rows) const {
    int row = 0;
#pragma unroll 1
    for (; row + 1 < rows; row += 2) {
      multiply_rows<2>(states + row * S::kStatePitch, sums + row * S::kSumPitch);
    }
    if (row < rows) multiply_rows<1>(states + row * S::kStatePitch, sums + row * S::kSumPitch);
  }
};

// A warp takes 8 units and a part of the depth. Two gates make the 16 rows of a tensor-core
// product, and 8 sequences its columns. Both operands give a lane 8 neighbouring depths, which
// only reorders the terms.
template <class P, class S>
struct TensorCoreRecurrence {
  using State = f16;
  static constexpr int kSplits = kThreads / 32 * 8 / S::kUnits;
  static constexpr int kRuns = (P::kHidden + 32 * kSplits - 1) / (32 * kSplits);
  static constexpr int kPairs = (P::kGates + 1) / 2;

  u32 weights[kPairs][kRuns][2][4];

  DEVICE static int split() { return threadIdx.x / 32 % kSplits; }
  DEVICE static int unit() { return threadIdx.x / 32 / kSplits * 8 + threadIdx.x % 32 / 4; }
  DEVICE static int depth_of(int run) {
    return 32 * (run * kSplits + split()) + threadIdx.x % 4 * 8;
  }

  DEVICE void load(const P& p, int direction, int first_unit) {
    const int own = first_unit + unit();
    UNROLL for (int gate = 0; gate < 2 * kPairs; ++gate) {
      UNROLL for (int run = 0; run < kRuns; ++run) {
        float x[8];
        load_run<P>(x, weights_of(p, direction, gate, own), depth_of(run),
                    gate < P::kGates && own < P::kHidden);
        LANES(4) {
          weights[gate / 2][run][l / 2][l % 2 * 2 + gate % 2] = pack_halves(x[2 * l], x[2 * l + 1]);
        }
      }
    }
  }

  DEVICE void multiply(const State* states, float* sums, int rows) const {
#pragma unroll 1
    for (int first = 0; first < rows; first += 8) {
      const State* from = states + (first + threadIdx.x % 32 / 4) * S::kStatePitch;
      float values[kPairs][2][4] = {};
      UNROLL for (int run = 0; run < kRuns; ++run) {
        const auto x = load_pack<8>(from + depth_of(run));
        UNROLL for (int pair = 0; pair < kPairs; ++pair) {
          LANES(2) {
            multiply_add(values[pair][l], weights[pair][run][l], x.pairs[2 * l],
                         x.pairs[2 * l + 1]);
          }
        }
      }
      float* to = sums + (split() * S::kRows + first + threadIdx.x % 4 * 2) * S::kSumPitch + unit();
      UNROLL for (int gate = 0; gate < P::kGates; ++gate) {
        LANES(2) {
          const int at = gate % 2 * 2 + l;
          to[l * S::kSumPitch + gate * S::kUnits] =
              values[gate / 2][0][at] + values[gate / 2][1][at];
        }
      }
    }
  }
};

// Shared memory holds the sums, and then what the exchange needs.
template <template <class, class> class Recurrence, template <class, class> class Exchange, class S,
          class P>
DEVICE void resident_rnn(const P& p) {
  using Product = Recurrence<P, S>;
  using State = typename Product::State;
  constexpr int kRowsAtOnce = kThreads / S::kUnits;
  constexpr int kNeurons = (S::kRows + kRowsAtOnce - 1) / kRowsAtOnce;

  float* const sums = reinterpret_cast<float*>(shared_bytes);
  Exchange<State, S> exchange(p, sums + Product::kSplits * S::kRows * S::kSumPitch);

  const int first_unit = blockIdx.y * S::kUnits;
  const int own_unit = threadIdx.x % S::kUnits;
  const int own_row = threadIdx.x / S::kUnits;
  const index_t phases = p.steps() * Neuron<P>::kPhases;
  Product product;
  // Jobs alternate between the directions, and only a lone team has to change its weights.
#pragma unroll 1
  for (index_t job = blockIdx.x; job < p.jobs(); job += gridDim.x) {
    const int direction = job % P::kDirections;
    const index_t first = job / P::kDirections * p.rows();
    const int rows = lesser(p.rows(), p.batch() - first);
    if (!P::kConstantWeights) await_previous_kernel();
    if (job == blockIdx.x || gridDim.x % P::kDirections != 0)
      product.load(p, direction, first_unit);
    if (P::kConstantWeights) await_previous_kernel();

    const auto* initial = p.initial() + (direction * p.batch() + first) * P::kHidden;
    for (int i = threadIdx.x; i < S::kRows * S::kStatePitch; i += kThreads) {
      const int row = i / S::kStatePitch;
      const int unit = i % S::kStatePitch;
      const bool exists = row < rows && unit < P::kHidden;
      narrow(exchange.states[i], exists ? widen(initial[row * P::kHidden + unit]) : 0.0f);
    }
    Neuron<P> neurons[kNeurons];
    LANES(kNeurons) {
      const int row = own_row + l * kRowsAtOnce;
      neurons[l].start(p, direction, first + row, first_unit + own_unit, row < rows);
      neurons[l].fetch(p, 0);
    }
    __syncthreads();

#pragma unroll 1
    for (index_t phase = 0; phase < phases; ++phase) {
      product.multiply(exchange.states, sums, rows);
      __syncthreads();
      UNROLL for (int n = 0; n < kNeurons; ++n) {
        const int row = own_row + n * kRowsAtOnce;
        if (row >= rows) continue;
        float totals[P::kGates];
        UNROLL for (int gate = 0; gate < P::kGates; ++gate) {
          const float* from = sums + row * S::kSumPitch + gate * S::kUnits + own_unit;
          totals[gate] = from[0];
          LANES(Product::kSplits - 1) totals[gate] += from[(l + 1) * S::kRows * S::kSumPitch];
        }
        State next;
        narrow(next, neurons[n].advance(p, phase, totals));
        exchange.send(row, first_unit + own_unit, next);
      }
      LANES(kNeurons) neurons[l].fetch(p, phase + 1);
      exchange.receive(rows);
      __syncthreads();
    }
  }
  exchange.close();
}
