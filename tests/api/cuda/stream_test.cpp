// Running on the caller's CUDA streams and memory.
#include <cuda_runtime_api.h>

#include <future>
#include <thread>

#include "api/fixture.h"

namespace tenon::test {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

using Stream = std::shared_ptr<CUstream_st>;

Stream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return {stream, cudaStreamDestroy};
}

enum class Place { Device, Managed, Pinned };

/// Floats, between two margins that must stay as they are.
class Memory {
 public:
  static constexpr size_t kMargin = 64;

  /// They start `offset` floats after a multiple of 256 bytes.
  explicit Memory(const Floats& values, Place place = Place::Device, size_t offset = 0)
      : count_(values.size()), start_(kMargin + offset) {
    void* address = nullptr;
    const size_t bytes = padded(values).size() * sizeof(float);
    check(place == Place::Device    ? cudaMalloc(&address, bytes)
          : place == Place::Managed ? cudaMallocManaged(&address, bytes)
                                    : cudaMallocHost(&address, bytes));
    block_.reset(address, place == Place::Pinned ? cudaFreeHost : cudaFree);
    set(values);
  }

  float* data() const { return static_cast<float*>(block_.get()) + start_; }

  void set(const Floats& values) const {
    const Floats all = padded(values);
    check(cudaMemcpy(block_.get(), all.data(), all.size() * sizeof(float), cudaMemcpyDefault));
    check(cudaStreamSynchronize(nullptr));
  }

  Floats values() const {
    Floats all(start_ + count_ + kMargin);
    check(cudaMemcpy(all.data(), block_.get(), all.size() * sizeof(float), cudaMemcpyDefault));
    Floats inner(all.begin() + start_, all.end() - kMargin);
    EXPECT_EQ(all, padded(inner)) << "a margin was written to";
    return inner;
  }

 private:
  Floats padded(Floats values) const {
    values.insert(values.begin(), start_, -77);
    values.insert(values.end(), kMargin, -77);
    return values;
  }

  size_t count_;
  size_t start_;
  std::shared_ptr<void> block_;
};

/// Keeps `stream` from starting anything during `work`, which must not wait for it.
void while_stalled(cudaStream_t stream, const std::function<void()>& work) {
  struct Gate {
    std::future<void> opened;
    bool timed_out = false;
  };
  std::promise<void> open;
  Gate gate{open.get_future()};
  const auto wait = [](void* erased) {
    Gate& it = *static_cast<Gate*>(erased);
    it.timed_out = it.opened.wait_for(std::chrono::seconds(5)) == std::future_status::timeout;
  };
  check(cudaLaunchHostFunc(stream, wait, &gate));
  EXPECT_NO_THROW(work());
  open.set_value();
  check(cudaStreamSynchronize(stream));
  EXPECT_FALSE(gate.timed_out) << "the host waited for the stream";
}

class OnStream : public ::testing::Test {
 protected:
  static constexpr int64_t kRows = 33;
  static constexpr size_t kCount = kRows * 4;

  void SetUp() override {
    if (device() == "cpu") GTEST_SKIP() << "this needs --device=cuda";
    stream = make_stream();
  }

  /// A context for `layer` that has run often enough to have loaded and captured all it needs.
  Context warm_layer(const Memory& x, const Memory& y) const {
    Context context(builder().build(layer()));
    context.set_input("x", x.data(), {kRows, 4});
    context.bind_output("y", y.data(), kCount);
    for (int turn = 0; turn < 3; ++turn) context.enqueue(stream.get());
    context.finish();
    return context;
  }

  const Floats input = layer_input(kRows);
  const Floats zeros = Floats(kCount);
  Stream stream;
};

TEST_F(OnStream, ARunTakesItsTurnWithoutTheHostWaiting) {
  const Memory x(zeros), y(zeros), source(input, Place::Pinned), sink(zeros, Place::Pinned);
  Context context = warm_layer(x, y);
  for (cudaStream_t given : {stream.get(), cudaStream_t{}, cudaStreamPerThread}) {
    x.set(zeros);
    sink.set(zeros);
    while_stalled(given, [&] {
      check(cudaMemcpyAsync(x.data(), source.data(), kCount * 4, cudaMemcpyDefault, given));
      context.enqueue(given);
      check(cudaMemcpyAsync(sink.data(), y.data(), kCount * 4, cudaMemcpyDefault, given));
    });
    EXPECT_EQ(sink.values(), layer_output(input));
  }
}

TEST_F(OnStream, MemoryOfEveryKindAndAlignmentServes) {
  Context context(builder().build(layer()));
  int seed = 0;
  for (const Place place : {Place::Device, Place::Managed, Place::Pinned}) {
    for (const size_t offset : {0, 1, 16}) {
      const Memory x(zeros, place, offset), y(zeros, place, offset);
      context.set_input("x", x.data(), {kRows, 4});
      context.bind_output("y", y.data(), kCount);
      // Launched step by step, then captured, then replayed.
      for (int turn = 0; turn < 3; ++turn) {
        x.set(layer_input(kRows, ++seed));
        context.enqueue(stream.get());
        check(cudaStreamSynchronize(stream.get()));
        EXPECT_EQ(y.values(), layer_output(layer_input(kRows, seed))) << offset;
      }
    }
  }
}

TEST_F(OnStream, AConvolutionWorksWithinTheCallersTensors) {
  constexpr int64_t kChannels = 16;
  constexpr int64_t kPixels = 7 * 9;
  // Each channel's filter is 2 at its own centre.
  Floats filters(kChannels * kChannels * 9);
  for (int64_t channel = 0; channel < kChannels; ++channel) {
    filters[channel * (kChannels + 1) * 9 + 4] = 2;
  }
  Network network(18);
  network.add_input("x", TENON_FLOAT32, {"n", kChannels, 7, 9})
      .add_constant("w", filters, {kChannels, kChannels, 3, 3})
      .add_node("Conv", {"x", "w"}, {"y"}, {{"pads", {1, 1, 1, 1}}})
      .add_output("y");
  Floats image = layer_input(3 * kChannels * kPixels / 4);
  const Memory x(image, Place::Device, 16);
  for (float& value : image) value *= 2;
  for (const char* precision : {"fp32", "fp16"}) {
    const Memory y(Floats(image.size()), Place::Device, 16);
    Context context(builder().set_precision(precision).set_workspace_limit(1 << 20).build(network));
    context.set_input("x", x.data(), {3, kChannels, 7, 9});
    context.bind_output("y", y.data(), image.size());
    context.enqueue(stream.get());
    context.finish();
    const Floats result = y.values();
    for (size_t i = 0; i < image.size(); ++i) ASSERT_NEAR(result[i], image[i], 1e-3) << precision;
  }
}

TEST_F(OnStream, RunsKeepTheirOrderAcrossStreams) {
  const Memory x(input), y(zeros), z(zeros);
  Context context = warm_layer(x, y);
  const Stream other = make_stream();
  y.set(zeros);
  while_stalled(stream.get(), [&] {
    context.enqueue(stream.get());
    context.set_input("x", y.data(), {kRows, 4});
    context.bind_output("y", z.data(), kCount);
    context.enqueue(other.get());
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    EXPECT_EQ(cudaStreamQuery(other.get()), cudaErrorNotReady);
  });
  context.finish();
  EXPECT_EQ(z.values(), layer_output(layer_output(input)));
}

TEST_F(OnStream, ARunJoinsTheCallersOwnGraph) {
  const Memory x(zeros), y(zeros);
  Context context = warm_layer(x, y);
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal));
  EXPECT_NO_THROW(context.enqueue(stream.get()));
  check(cudaStreamEndCapture(stream.get(), &graph));
  check(cudaGraphInstantiate(&runnable, graph, 0));
  for (int seed = 0; seed < 2; ++seed) {
    x.set(layer_input(kRows, seed));
    check(cudaGraphLaunch(runnable, stream.get()));
    check(cudaStreamSynchronize(stream.get()));
    EXPECT_EQ(y.values(), layer_output(layer_input(kRows, seed)));
  }
  check(cudaGraphExecDestroy(runnable));
  check(cudaGraphDestroy(graph));
}

TEST_F(OnStream, AnAllocatorGivesDeviceMemoryAndACaptureIsRefused) {
  Context context(builder().build(positives()));
  const Memory x({1, -2, 3, 4});
  std::optional<Memory> kept;
  context.set_input("x", x.data(), {4});
  context.set_output_allocator("kept", [&](const Integers& shape, size_t /*bytes*/) {
    return kept.emplace(Floats(shape.at(0))).data();
  });
  context.enqueue(stream.get());
  EXPECT_EQ(context.output_shape("kept"), Integers{3});
  check(cudaStreamSynchronize(stream.get()));
  EXPECT_EQ(kept->values(), (Floats{1, 3, 4}));

  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeRelaxed));
  EXPECT_TRUE(fails([&] { context.enqueue(stream.get()); }, "being captured"));
  check(cudaStreamEndCapture(stream.get(), &graph));
  check(cudaGraphDestroy(graph));
  x.set({-1, 2, -3, -4});
  context.run();
  EXPECT_EQ(kept->values(), Floats{2});
}

TEST_F(OnStream, BadDataShowsAtTheFinish) {
  Context context(builder().build(lookup()));
  Integers indices{2, 3};
  context.set_input("indices", indices.data(), {2});
  context.enqueue(stream.get());
  EXPECT_TRUE(fails([&] { context.finish(); }, "pick"));
  indices[1] = 1;
  context.enqueue(stream.get());
  stream.reset();
  EXPECT_EQ(context.read_output<float>("y"), (Floats{30, 20}));
}

TEST_F(OnStream, AShapeCannotLieOnTheDevice) {
  Context context(reshaper());
  const Memory x(zeros);
  context.set_input("x", x.data(), {6});
  context.bind_input("shape", TENON_INT64, x.data(), 16);
  EXPECT_TRUE(fails([&] { context.enqueue(stream.get()); }, "bind it to host memory"));
}

TEST_F(OnStream, AContextOutlivesRunningOutOfDeviceMemory) {
  Network network(18);
  network.add_input("x", TENON_FLOAT32, {"n", 1})
      .add_node("Transpose", {"x"}, {"row"})
      .add_node("Add", {"x", "row"}, {"y"})
      .add_output("y");
  Context context(builder().build(network));
  constexpr int64_t kMany = 3 << 17;  // Their table of sums has 576 GiB.
  const Floats many(kMany);
  const Floats few{1, 2};
  for (int turn = 0; turn < 2; ++turn) {
    const auto too_much = [&] {
      context.set_input("x", many.data(), {kMany, 1});
      context.run();
    };
    EXPECT_TRUE(fails(too_much, "out of memory", TENON_DEVICE_FAILURE));
    context.set_input("x", few.data(), {2, 1});
    context.run();
    EXPECT_EQ(context.read_output<float>("y"), (Floats{2, 3, 3, 4}));
  }
}

TEST_F(OnStream, EightThreadsHaveAStreamEach) {
  const Engine engine = builder().build(layer());
  const auto serve = [&](int seed) {
    const Stream own = make_stream();
    const Floats values = layer_input(kRows, seed);
    const Memory x(values);
    Context context(engine);
    for (int turn = 0; turn < 100; ++turn) {
      const int64_t rows = 1 + seed + turn % 3 * 8;
      context.set_input("x", x.data(), {rows, 4});
      context.enqueue(own.get());
      if (turn % 7 != 0) continue;
      EXPECT_EQ(context.read_output<float>("y"), layer_output(layer_input(rows, seed)));
    }
  };
  std::vector<std::future<void>> threads;
  for (int seed = 0; seed < 8; ++seed)
    threads.push_back(std::async(std::launch::async, serve, seed));
  for (std::future<void>& thread : threads) thread.get();
}

}  // namespace
}  // namespace tenon::test
