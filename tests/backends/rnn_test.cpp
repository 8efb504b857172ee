// Recurrent networks, at hidden sizes and batches that reach each of a device's ways to run them.
#include <thread>

#include "backends/model.h"
#include "base/error.h"

namespace tenon::test {
namespace {

struct Network {
  Cell cell = Cell::Lstm;
  int64_t hidden = 1;
  DType dtype = DType::F32;
  int64_t directions = 1;
  bool reverses = false;
  bool constant_weights = true;

  /// Small enough that rounding errors die away.
  Tensor weights() const {
    Tensor result = random_tensor(dtype, {directions, gate_count(cell) * hidden, hidden}, 7);
    const double scale = 1 / std::sqrt(static_cast<double>(hidden));
    for (int64_t i = 0; i < result.size(); ++i) {
      result.set(i, Scalar::of(dtype, result.at(i).real * scale));
    }
    return result;
  }

  Graph graph(Expr steps = Expr::symbol("t"), Expr batch = Expr::symbol("b")) const {
    Graph result;
    const auto input = [&](const char* name, DType type, Dims shape) {
      return result.add_input(name, {type, std::move(shape)});
    };
    const int64_t width = gate_count(cell) * hidden;
    const Value lengths = input("lengths", DType::I64, {batch});
    Values operands{
        input("gates", dtype, {steps, batch, directions, width}), Value{},
        input("initial", dtype, {cell == Cell::Lstm ? 2 : 1, directions, batch, hidden}), lengths};
    if (cell == Cell::Gru) operands.push_back(input("bias", dtype, {directions, hidden}));
    operands[1] = constant_weights ? result.add(op::Constant{weights()}, {})
                                   : input("weights", dtype, {directions, width, hidden});
    result.add_output("states", result.add(op::Rnn{cell, reverses}, operands));
    return result;
  }

  /// The lengths fall from `steps` to 0, and start again.
  std::vector<Tensor> inputs(const Model& model, int64_t steps, int64_t batch) const {
    std::vector<Tensor> result = model.inputs({{"t", steps}, {"b", batch}});
    Ints lengths;
    for (int64_t i = 0; i < batch; ++i) lengths.push_back(steps - i % (steps + 1));
    result.front() = Tensor::from_integers(DType::I64, {batch}, lengths);
    if (!constant_weights) result.back() = weights();
    return result;
  }

  /// A few roundings of a result near 1.
  Tolerance tolerance() const {
    const double error = dtype == DType::F64    ? 1e-13
                         : dtype == DType::F32  ? 1e-5
                         : dtype == DType::BF16 ? 8e-3
                                                : 2e-3;
    return {error, error};
  }

  /// Compiles for the first pair of steps and batch, and runs at each.
  void check(const std::vector<std::pair<int64_t, int64_t>>& sizes) const {
    SCOPED_TRACE(text("cell {}, hidden {}, {}", static_cast<int>(cell), hidden, dtype));
    const Model model(graph(),
                      {.typical = {{"t", sizes[0].first}, {"b", sizes[0].second}}, .tune = false});
    for (const auto& [steps, batch] : sizes) {
      EXPECT_TRUE(model.agrees(inputs(model, steps, batch), tolerance()));
    }
  }
};

class EveryCell : public ::testing::TestWithParam<Cell> {};

INSTANTIATE_TEST_SUITE_P(Rnn, EveryCell,
                         ::testing::Values(Cell::Tanh, Cell::Relu, Cell::Gru, Cell::GruResetBefore,
                                           Cell::Lstm));

TEST_P(EveryCell, TakesEveryTypeAndEmptySizes) {
  for (const DType dtype : {DType::F32, DType::F16, DType::BF16, DType::F64}) {
    Network{GetParam(), 13, dtype, 2, true}.check({{5, 7}, {1, 1}, {0, 3}, {4, 0}, {3, 300}});
  }
}

TEST_P(EveryCell, RunsBackwardsWithWeightsThatAreAnInput) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    Network{GetParam(), 150, dtype, 1, true, false}.check({{6, 1}, {3, 35}});
  }
}

TEST_P(EveryCell, SpreadsOverManyBlocks) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    Network{GetParam(), 520, dtype, 2, true}.check({{5, 2}, {2, 9}});
  }
}

TEST(Rnn, TakesLargeBatches) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    Network{Cell::Lstm, 64, dtype}.check({{2, 1100}, {3, 1}});
    Network{Cell::Gru, 256, dtype, 2, true}.check({{2, 130}});
    Network{Cell::Tanh, 600, dtype, 2, true}.check({{2, 250}, {4, 3}});
  }
}

TEST(Rnn, TakesWeightsThatFillAGpuOrExceedIt) {
  Network{Cell::Lstm, 1024, DType::F32, 2, true}.check({{3, 2}});
  Network{Cell::Gru, 1301, DType::F32}.check({{3, 9}});
  Network{Cell::Tanh, 2600, DType::F16}.check({{2, 35}});
  Network{Cell::Lstm, 1288, DType::F16, 1, true}.check({{3, 3}});
}

TEST(Rnn, TakesStaticSizes) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Network network{Cell::Lstm, 100, dtype};
    const Model model(network.graph(9, 2));

    EXPECT_TRUE(model.agrees(network.inputs(model, 9, 2), network.tolerance()));
  }
}

TEST(Rnn, KeepsNaNToItsSequence) {
  for (const DType dtype : {DType::F32, DType::F16}) {
    const Network network{Cell::Lstm, 90, dtype};
    const Model model(network.graph(4, 3));
    std::vector<Tensor> inputs = network.inputs(model, 4, 3);
    inputs[1].set(5, Scalar::of(dtype, std::nan("")));
    EXPECT_TRUE(model.agrees(inputs, network.tolerance()));
  }
}

TEST(Rnn, RefusesALengthOutOfRange) {
  for (const DType dtype : {DType::F32, DType::F64}) {
    const Network network{Cell::Gru, 80, dtype, 2, true};
    const Model model(network.graph(4, 2));
    std::vector<Tensor> inputs = network.inputs(model, 4, 2);
    for (const int64_t length : Ints{5, -1, INT64_MAX, int64_t{1} << 32}) {
      inputs[0].set(1, Scalar::of_integer(DType::I64, length));
      EXPECT_THROW(model.run(inputs), Error);
    }
    EXPECT_TRUE(model.agrees(network.inputs(model, 4, 2), network.tolerance()));
  }
}

/// On a GPU, each run wants more than half of the multiprocessors at once.
void expect_same_in_several_queues(int64_t steps, int runs) {
  const Network network{Cell::Tanh, 800};
  const Model model(network.graph(steps, 4), {.threads = 1});
  const std::vector<Tensor> inputs = network.inputs(model, steps, 4);
  const std::vector<Tensor> alone = model.run(inputs);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      const std::unique_ptr<Queue> queue = device_under_test().backend->create_queue();
      for (int run = 0; run < runs; ++run) {
        EXPECT_TRUE(model.run(inputs, queue.get()) == alone);
      }
    });
  }
}

/// Short enough for racecheck.
TEST(Rnn, RunsInSeveralQueues) { expect_same_in_several_queues(4, 2); }

/// Long enough that the runs meet on a GPU.
TEST(Rnn, RunsInSeveralQueuesAtOnce) { expect_same_in_several_queues(on_cpu() ? 4 : 300, 10); }

}  // namespace
}  // namespace tenon::test
