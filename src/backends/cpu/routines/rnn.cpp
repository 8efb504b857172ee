// Per step, one product of all sequences' states with the recurrent weights, and then the gates.
#include "backends/cpu/loops/catalog.h"
#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/recurrent_product.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

enum Slot : uint8_t { kGates, kWeights, kInitial, kLengths, kBias };

/// Gates whose products one phase of a step takes together.
struct Phase {
  int64_t first_gate = 0;
  int64_t gates = 0;
};

std::vector<Phase> phases_of(Cell cell) {
  if (cell == Cell::GruResetBefore) return {{0, 2}, {2, 1}};
  return {{0, gate_count(cell)}};
}

/// The right operand of a phase's product: [H, gates * H].
View phase_weights(const View& all, int64_t direction, const Phase& phase) {
  const Expr hidden = all.shape[2];
  return {all.buffer,
          all.dtype,
          all.offset + (all.shape[1] * direction + hidden * phase.first_gate) * hidden,
          {hidden, hidden * phase.gates},
          {1, hidden}};
}

/// One sequence's part of the workspace.
template <class Real>
struct Row {
  /// What the next phase multiplies, and what this one's product gave.
  Real* operand;
  const Real* sums;
  Real* hidden;
  /// An LSTM's cell state, a GRU's recurrent bias, or its update gate between two phases.
  Real* memory;
};

/// The arithmetic between two products, in passes over one sequence's gates.
template <class T>
class Gates {
 public:
  using Real = Computed<T>;

  Gates(Cell cell, int64_t hidden, DType real)
      : cell_(cell),
        hidden_(hidden),
        sigmoid_(function_loop(Function::Sigmoid, real)),
        activation_(function_loop(cell == Cell::Relu ? Function::Relu : Function::Tanh, real)) {}

  size_t spare_bytes() const { return 4 * pitch() * sizeof(Real); }

  void advance(const Phase& phase, const T* inputs, const Row<Real>& row, Real* spare) const {
    const auto gate = [&](int64_t index, Loop loop) {
      const T* input = inputs + index * hidden_;
      const Real* sums = row.sums + (index - phase.first_gate) * hidden_;
      return apply(loop, spare + index * pitch(),
                   [=](int64_t j) { return Real(input[j]) + sums[j]; });
    };
    if (cell_ == Cell::Tanh || cell_ == Cell::Relu) {
      std::copy_n(gate(0, activation_), hidden_, row.hidden);
    } else if (cell_ == Cell::Lstm) {
      const Real* admit = gate(0, sigmoid_);
      const Real* show = gate(1, sigmoid_);
      const Real* keep = gate(2, sigmoid_);
      const Real* fresh = gate(3, activation_);
      fill(row.memory, [=](int64_t j) { return keep[j] * row.memory[j] + admit[j] * fresh[j]; });
      const Real* squashed = apply(activation_, spare, [=](int64_t j) { return row.memory[j]; });
      fill(row.hidden, [=](int64_t j) { return show[j] * squashed[j]; });
    } else if (cell_ == Cell::Gru) {
      const Real* reset = gate(1, sigmoid_);
      const Real* fresh = apply(activation_, spare + 2 * pitch(), [=, at = 2 * hidden_](int64_t j) {
        return Real(inputs[at + j]) + reset[j] * (row.sums[at + j] + row.memory[j]);
      });
      blend(row.hidden, gate(0, sigmoid_), fresh);
    } else if (phase.first_gate > 0) {
      blend(row.hidden, row.memory, gate(2, activation_));
    } else {
      std::copy_n(gate(0, sigmoid_), hidden_, row.memory);
      const Real* reset = gate(1, sigmoid_);
      fill(row.operand, [=](int64_t j) { return reset[j] * row.hidden[j]; });
      return;
    }
    std::copy_n(row.hidden, hidden_, row.operand);
  }

 private:
  int64_t pitch() const { return round_up(hidden_, kPadding); }

  template <class Formula>
  void fill(Real* to, const Formula& formula) const {
    for (int64_t j = 0; j < hidden_; ++j) to[j] = formula(j);
  }

  /// `to` has room for the loop's padding.
  template <class Formula>
  const Real* apply(Loop loop, Real* to, const Formula& formula) const {
    fill(to, formula);
    const Source source{to};
    loop(to, &source, hidden_);
    return to;
  }

  void blend(Real* hidden, const Real* update, const Real* fresh) const {
    fill(hidden, [=](int64_t j) { return (1 - update[j]) * fresh[j] + update[j] * hidden[j]; });
  }

  Cell cell_;
  int64_t hidden_;
  Loop sigmoid_;
  Loop activation_;
};

/// One direction at one set of sizes. It is the Action that runs all its steps.
template <class T>
class Sweep {
 public:
  using Real = Computed<T>;

  Sweep(const RoutineTask& task, int64_t direction, Preparation& preparation)
      : rnn_(std::get<op::Rnn>(task.operation)),
        fault_(task.fault),
        out_(Operand::of(task.out, preparation.sizes)),
        steps_(out_.shape[1]),
        directions_(out_.shape[2]),
        batch_(out_.shape[3]),
        hidden_(out_.shape[4]),
        direction_(direction),
        gates_(rnn_.cell, hidden_, compute_type(out_.dtype)),
        threads_(threads_for(16 * batch_ * hidden_, preparation)),
        workspace_(preparation.workspace),
        start_(preparation.reserve((kSums + 4) * batch_ * hidden_ * sizeof(Real)) / sizeof(Real)) {
    for (const View& view : task.operands) {
      operands_.push_back(Operand::of(view, preparation.sizes));
    }
    preparation.need_local(gates_.spare_bytes());
  }

  /// The left operand of every product, and the result of one.
  Operand operand() const { return matrix(kOperand, hidden_); }
  Operand sums(const Phase& phase) const { return matrix(kSums, phase.gates * hidden_); }
  void add_phase(const Phase& phase, Action product) {
    phases_.emplace_back(phase, std::move(product));
  }

  void operator()(const Machine& machine) const {
    const std::span lengths(operands_[kLengths].address<const int64_t>(machine), batch_);
    const auto [shortest, longest] = std::ranges::minmax(lengths);
    if (shortest < 0 || longest > steps_) {
      *machine.fault = fault_;
      return;
    }
    for (int64_t sequence = 0; sequence < batch_; ++sequence) begin(machine, sequence);
    for (int64_t turn = 0; turn < longest; ++turn) {
      for (const auto& [phase, product] : phases_) {
        product(machine);
        split_work(threads_, batch_, [&](int thread, int64_t first, int64_t end) {
          for (int64_t sequence = first; sequence < end; ++sequence) {
            advance(machine, thread, phase, sequence, turn);
          }
        });
      }
    }
  }

 private:
  /// In the workspace, in units of [B, H].
  enum Array : uint8_t { kOperand, kHidden, kMemory, kSums };

  Operand matrix(Array array, int64_t width) const {
    return {workspace_,
            compute_type(out_.dtype),
            start_ + array * batch_ * hidden_,
            {batch_, width},
            {width, 1}};
  }

  Row<Real> row_of(const Machine& machine, int64_t sequence, int64_t gates) const {
    Real* const base = reinterpret_cast<Real*>(machine.buffer(workspace_)) + start_;
    const auto at = [&](Array array, int64_t row) {
      return base + (array * batch_ + row) * hidden_;
    };
    return {at(kOperand, sequence), at(kSums, sequence * gates), at(kHidden, sequence),
            at(kMemory, sequence)};
  }

  int64_t length_of(const Machine& machine, int64_t sequence) const {
    return operands_[kLengths].address<const int64_t>(machine)[sequence];
  }

  /// Where `sequence` lies in the `outer`th [D, B, H] of an array.
  int64_t place(int64_t outer, int64_t sequence) const {
    return ((outer * directions_ + direction_) * batch_ + sequence) * hidden_;
  }

  template <class From, class To>
  void convert(const From* from, To* to) const {
    std::transform(from, from + hidden_, to, [](From x) { return To(x); });
  }

  /// Loads the initial states, and clears the result beyond the sequence's end.
  void begin(const Machine& machine, int64_t sequence) const {
    const Row<Real> row = row_of(machine, sequence, 0);
    const T* initial = operands_[kInitial].address<const T>(machine);
    convert(initial + place(0, sequence), row.hidden);
    convert(row.hidden, row.operand);
    if (rnn_.cell == Cell::Lstm) convert(initial + place(1, sequence), row.memory);
    if (rnn_.cell == Cell::Gru) {
      convert(operands_[kBias].address<const T>(machine) + direction_ * hidden_, row.memory);
    }
    for (int64_t state = 0; state < out_.shape[0]; ++state) {
      for (int64_t time = length_of(machine, sequence); time < steps_; ++time) {
        std::fill_n(out_.address<T>(machine) + place(state * steps_ + time, sequence), hidden_,
                    T(0));
      }
    }
  }

  void advance(const Machine& machine, int thread, const Phase& phase, int64_t sequence,
               int64_t turn) const {
    const int64_t length = length_of(machine, sequence);
    if (turn >= length) return;
    const int64_t time = rnn_.reverses && direction_ == directions_ - 1 ? length - 1 - turn : turn;
    const int64_t gates = gate_count(rnn_.cell);
    const T* inputs = operands_[kGates].address<const T>(machine) +
                      ((time * batch_ + sequence) * directions_ + direction_) * gates * hidden_;
    const Row<Real> row = row_of(machine, sequence, phase.gates);
    gates_.advance(phase, inputs, row, reinterpret_cast<Real*>(machine.local[thread]));
    if (phase.first_gate + phase.gates < gates) return;
    T* const out = out_.address<T>(machine);
    convert(row.hidden, out + place(time, sequence));
    if (rnn_.cell == Cell::Lstm) convert(row.memory, out + place(steps_ + time, sequence));
  }

  op::Rnn rnn_;
  int fault_;
  std::vector<Operand> operands_;
  Operand out_;
  int64_t steps_;
  int64_t directions_;
  int64_t batch_;
  int64_t hidden_;
  int64_t direction_;
  Gates<T> gates_;
  int threads_;
  BufferId workspace_;
  int64_t start_;
  std::vector<std::pair<Phase, Action>> phases_;
};

class Recurrence : public CompiledTask {
 public:
  Recurrence(const RoutineTask& task, const Program& program)
      : task_(task), phases_(phases_of(std::get<op::Rnn>(task.operation).cell)) {
    for (int64_t direction = 0; direction < task.out.shape[2].value(); ++direction) {
      for (const Phase& phase : phases_) {
        products_.emplace_back(phase_weights(task.operands[kWeights], direction, phase), program);
      }
    }
  }

  std::vector<StepInfo> describe() const override { return {{"rnn", "tenon stepwise"}}; }

  std::vector<Step> prepare(Preparation& preparation) const override {
    Step step;
    if (preparation.sizes.evaluate(product(task_.out.shape)) == 0) return {step};
    with_float_type(task_.out.dtype, [&]<class T>(T) {
      auto next = products_.begin();
      for (int64_t direction = 0; next != products_.end(); ++direction) {
        Sweep<T> sweep(task_, direction, preparation);
        for (const Phase& phase : phases_) {
          sweep.add_phase(phase,
                          next++->prepare(sweep.operand(), sweep.sums(phase), preparation, step));
        }
        step.emplace_back(std::move(sweep));
      }
    });
    return {step};
  }

 private:
  const RoutineTask& task_;
  std::vector<Phase> phases_;
  /// Per direction and phase.
  std::vector<RecurrentProduct> products_;
};

}  // namespace

std::unique_ptr<CompiledTask> compile_rnn(const RoutineTask& task, const Program& program) {
  return std::make_unique<Recurrence>(task, program);
}

}  // namespace tenon::cpu
