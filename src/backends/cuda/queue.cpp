#include "backends/cuda/queue.h"

#include <algorithm>
#include <deque>

namespace tenon::cuda {
namespace {

/// Per set of sizes: how many sets of addresses keep their graph.
constexpr size_t kMostGraphs = 4;

size_t aligned(size_t bytes) { return (bytes / kBufferAlignment + 1) * kBufferAlignment; }

struct PreparedSteps : Prepared {
  /// A graph is captured when its addresses come a second time: one run would not repay it.
  struct Replay {
    std::vector<void*> addresses;
    CapturedGraph graph;
  };

  /// Per step.
  std::vector<std::vector<Launch>> launches;
  /// The scratch buffer, and after it the libraries' workspace.
  std::shared_ptr<void> memory;
  size_t scratch_bytes = 0;
  std::deque<Replay> replays;
};

class CudaQueue : public Queue {
 public:
  explicit CudaQueue(const Compiled& compiled) : compiled_(compiled) {
    void* flag = nullptr;
    check(cudaHostAlloc(&flag, sizeof(int), cudaHostAllocMapped), "allocating the fault flag");
    fault_.reset(static_cast<int*>(flag));
    *fault_ = 0;
  }

  ~CudaQueue() override { cudaStreamSynchronize(stream_.get()); }

  std::shared_ptr<void> allocate(size_t bytes) override {
    select();
    return allocate_device(bytes);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    copy(device, host, bytes, cudaMemcpyHostToDevice);
  }

  void download(void* host, const void* device, size_t bytes) override {
    copy(host, device, bytes, cudaMemcpyDeviceToHost);
  }

  std::unique_ptr<Prepared> prepare(const Bindings& sizes) override {
    select();
    const bool typical = std::ranges::all_of(compiled_.typical.entries(), [&](const auto& entry) {
      return sizes.find(entry.first) == entry.second;
    });
    auto prepared = std::make_unique<PreparedSteps>();
    size_t workspace_bytes = 0;
    for (const Step& step : compiled_.steps) {
      const Tactic& tactic = typical ? step.typical : step.general;
      prepared->scratch_bytes =
          std::max(prepared->scratch_bytes, aligned(sizes.evaluate(tactic.scratch_bytes)));
      std::vector<Launch>& launches = prepared->launches.emplace_back();
      for (const auto& call : tactic.calls) {
        launches.push_back(call->bind(sizes, libraries_));
        workspace_bytes = std::max(workspace_bytes, launches.back().workspace_bytes);
      }
    }
    if (const size_t wanted = prepared->scratch_bytes + aligned(workspace_bytes);
        wanted > memory_bytes_) {
      memory_ = allocate_device(wanted);
      memory_bytes_ = wanted;
    }
    prepared->memory = memory_;
    return prepared;
  }

  void enqueue(Prepared& given, Addresses addresses) override {
    select();
    auto& prepared = static_cast<PreparedSteps&>(given);
    const auto replay = std::ranges::find_if(prepared.replays, [&](const auto& other) {
      return std::ranges::equal(other.addresses, addresses);
    });
    if (replay == prepared.replays.end()) {
      if (prepared.replays.size() == kMostGraphs) prepared.replays.pop_front();
      prepared.replays.push_back({{addresses.begin(), addresses.end()}, nullptr});
      launch_all(prepared, addresses);
      return;
    }
    if (!replay->graph)
      replay->graph = capture(stream_.get(), [&] { launch_all(prepared, addresses); });
    check(cudaGraphLaunch(replay->graph.get(), stream_.get()), "launching a graph");
  }

  void finish() override {
    check(cudaStreamSynchronize(stream_.get()), "running");
    if (const int fault = std::exchange(*fault_, 0); fault != 0) {
      throw Error(compiled_.faults[fault - 1], "check the input data");
    }
  }

  double time(Prepared& prepared, Addresses addresses) override {
    select();
    const double milliseconds = stopwatch_.time([&] { enqueue(prepared, addresses); });
    finish();
    return milliseconds;
  }

  /// The events between steps keep them from overlapping, so the sum exceeds a whole run's time.
  std::vector<double> time_steps(Prepared& given, Addresses addresses) override {
    select();
    std::vector<Event> events;
    const auto mark = [&] {
      check(cudaEventRecordWithFlags(events.emplace_back(make_event()).get(), stream_.get(),
                                     cudaEventRecordExternal),
            "timing a step");
    };
    const auto& prepared = static_cast<const PreparedSteps&>(given);
    const CapturedGraph graph = capture(stream_.get(), [&] {
      mark();
      launch_all(prepared, addresses, mark);
    });
    for (int run = 0; run < 2; ++run)
      check(cudaGraphLaunch(graph.get(), stream_.get()), "timing steps");
    finish();

    // The steps are listed as they run at the typical sizes, where a tactic may have more calls.
    std::vector<double> times;
    size_t event = 0;
    for (size_t step = 0; step < compiled_.steps.size(); ++step) {
      const size_t first = times.size();
      times.resize(first + compiled_.steps[step].typical.calls.size());
      for (size_t call = 0; call < prepared.launches[step].size(); ++call, ++event) {
        times[std::min(first + call, times.size() - 1)] +=
            milliseconds_between(events[event], events[event + 1]);
      }
    }
    return times;
  }

 private:
  void select() const { select_gpu(compiled_.gpu.ordinal); }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind direction) {
    select();
    if (bytes != 0) check(cudaMemcpyAsync(to, from, bytes, direction, stream_.get()), "copying");
    check(cudaStreamSynchronize(stream_.get()), "copying");
  }

  void launch_all(const PreparedSteps& prepared, Addresses addresses,
                  const std::function<void()>& after_each = {}) {
    Frame frame{stream_.get(),
                &libraries_,
                {},
                static_cast<char*>(prepared.memory.get()) + prepared.scratch_bytes,
                fault_.get()};
    for (size_t step = 0; step < compiled_.steps.size(); ++step) {
      frame.addresses.clear();
      for (const BufferId id : compiled_.steps[step].buffers) {
        void* const constant = compiled_.weights.address(id);
        frame.addresses.push_back(constant != nullptr ? constant : addresses[id]);
      }
      frame.addresses.push_back(prepared.memory.get());
      for (const Launch& launch : prepared.launches[step]) {
        launch.enqueue(frame);
        if (after_each) after_each();
      }
    }
  }

  const Compiled& compiled_;
  Stream stream_ = make_stream();
  Stopwatch stopwatch_{stream_.get()};
  Libraries libraries_;
  /// In mapped host memory, so that reading it needs no copy.
  Owned<int*, cudaFreeHost> fault_;
  std::shared_ptr<void> memory_;
  size_t memory_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Queue> make_queue(const Compiled& compiled) {
  if (!compiled.gpu.is_present()) {
    throw Error(text("an engine that was only compiled for sm_{} cannot run in this process",
                     compiled.gpu.architecture),
                "save it, and load it on a machine with a GPU");
  }
  select_gpu(compiled.gpu.ordinal);
  return std::make_unique<CudaQueue>(compiled);
}

}  // namespace tenon::cuda
