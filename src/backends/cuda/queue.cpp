#include "backends/cuda/queue.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "backends/cuda/forks.h"
#include "backends/cuda/problems.h"
#include "backends/cuda/ranges.h"
#include "backends/cuda/staging.h"
#include "base/arithmetic.h"
#include "plan/workspace.h"

namespace tenon::cuda {
namespace {

/// Per set of sizes: how many sets of addresses keep their graph. A loop's body goes through four.
constexpr size_t kMostGraphs = 8;

size_t aligned(size_t bytes) { return round_up(bytes + 1, kBufferAlignment); }

struct PreparedSteps : Prepared {
  /// A graph is captured when its addresses come a second time: one run would not repay it.
  struct Replay {
    std::vector<void*> addresses;
    CapturedGraph graph;
  };

  const CudaPlan* plan = nullptr;
  const std::vector<Step>* steps = nullptr;
  Bindings sizes;
  int* fault = nullptr;
  /// Per task.
  std::vector<std::vector<Launch>> launches;
  /// A task's scratch buffer, and after it the libraries' workspace.
  std::shared_ptr<void> memory;
  /// Per task, where in `memory` the workspace starts.
  std::vector<size_t> workspace_offsets;
  std::deque<Replay> replays;
};

/// Steps that use the queue's scratch memory or any hidden state all write address 0.
std::vector<Access> accesses_of(const PreparedSteps& prepared, size_t position,
                                Addresses addresses) {
  const Weights& weights = *prepared.plan->weights;
  const Step& step = (*prepared.steps)[position];
  const std::vector<BufferId> written = written_by(weights.tasks()[position]);
  std::vector<Access> accesses;
  for (const BufferId id : step.buffers) {
    const Buffer& buffer = weights.buffers()[id];
    if (buffer.role == Buffer::Role::Constant) continue;
    const auto begin = reinterpret_cast<uintptr_t>(addresses[id]);
    const size_t bytes = prepared.sizes.evaluate(buffer.elements) * byte_size(buffer.dtype);
    accesses.push_back({begin, begin + bytes, std::ranges::count(written, id) != 0});
  }
  if (step.tactic.scratch_bytes != 0 ||
      !std::ranges::all_of(prepared.launches[position], &Launch::is_pure)) {
    accesses.push_back({0, 1, true});
  }
  return accesses;
}

class CudaQueue : public Queue {
 public:
  explicit CudaQueue(int ordinal) : ordinal_(ordinal), staging_(ordinal) {}

  ~CudaQueue() override {
    cudaEventSynchronize(guest_done_.get());
    cudaStreamSynchronize(stream_.get());
  }

  std::shared_ptr<void> allocate(size_t bytes) override {
    select();
    return allocate_device(bytes);
  }

  void upload(void* device, const void* host, size_t bytes) override {
    copy(device, host, bytes);
    wait();
  }

  void download(void* host, const void* device, size_t bytes) override {
    copy(host, device, bytes);
    wait();
  }

  void copy(void* to, const void* from, size_t bytes) override {
    select();
    if (bytes == 0) return;
    if (!is_captured()) return staging_.copy(to, from, bytes, current());
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, current()), "copying");
  }

  bool reaches(const void* address) override { return is_on_gpu(address, ordinal_); }

  void* stream() override {
    select();
    return current();
  }

  void on_stream(void* given, const std::function<void()>& work) override {
    select();
    auto* const stream = static_cast<cudaStream_t>(given);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(stream, &status), "asking for the state of the caller's stream");
    // Whoever launches a graph of their own orders it: a capture cannot wait for outside events.
    const bool is_captured = status != cudaStreamCaptureStatusNone;
    if (!is_captured) check(cudaStreamWaitEvent(stream, guest_done_.get(), 0), "ordering runs");
    guest_ = Guest{stream, is_captured};
    const auto leave = [&] {
      guest_.reset();
      if (is_captured) return cudaSuccess;
      is_behind_guest_ = true;
      return cudaEventRecord(guest_done_.get(), stream);
    };
    try {
      work();
    } catch (...) {
      if (leave() != cudaSuccess) cudaGetLastError();
      throw;
    }
    check(leave(), "ordering runs");
  }

  std::unique_ptr<Prepared> prepare(const Plan& given, const Bindings& sizes) override {
    select();
    const auto& plan = static_cast<const CudaPlan&>(given);
    const bool typical = std::ranges::all_of(plan.typical.entries(), [&](const auto& entry) {
      return sizes.find(entry.first) == entry.second;
    });
    auto prepared = std::make_unique<PreparedSteps>();
    prepared->plan = &plan;
    prepared->fault = flag_of(plan);
    prepared->steps = typical ? &plan.tasks.typical : &plan.tasks.general;
    prepared->sizes = sizes;
    size_t wanted = 0;
    for (const Step& step : *prepared->steps) {
      const Tactic& tactic = step.tactic;
      const size_t scratch_bytes = sizes.evaluate(tactic.scratch_bytes);
      size_t workspace_bytes = 0;
      std::vector<Launch>& launches = prepared->launches.emplace_back();
      for (const auto& call : tactic.calls) {
        launches.push_back(call->bind(sizes, libraries_));
        workspace_bytes = std::max(workspace_bytes, launches.back().workspace_bytes);
      }
      check_workspace(scratch_bytes + workspace_bytes, plan.workspace_limit, step.origins);
      prepared->workspace_offsets.push_back(aligned(scratch_bytes));
      wanted = std::max(wanted, aligned(scratch_bytes) + aligned(workspace_bytes));
    }
    if (wanted > memory_bytes_) {
      // What was prepared earlier keeps its block, so sizes that creep up must not each get one.
      const size_t bytes =
          std::max(wanted, std::min(memory_bytes_ + memory_bytes_ / 4, plan.workspace_limit));
      memory_ = allocate_device(bytes);
      memory_bytes_ = bytes;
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
    // A graph is one launch, in which a profiler's ranges could not tell the steps apart.
    if (is_captured() || is_profiled()) return launch_all(prepared, addresses, current());
    if (replay == prepared.replays.end()) {
      if (prepared.replays.size() == kMostGraphs) prepared.replays.pop_front();
      prepared.replays.push_back({{addresses.begin(), addresses.end()}, nullptr});
      return launch_all(prepared, addresses, current());
    }
    if (!replay->graph) replay->graph = try_capture(prepared, addresses);
    if (!replay->graph) return launch_all(prepared, addresses, current());
    check(cudaGraphLaunch(replay->graph.get(), current()), "launching a graph");
  }

  void finish() override {
    wait();
    const std::string* first = nullptr;
    for (const FaultFlag& flag : flags_) {
      const int number = std::exchange(*flag.number, 0);
      if (number != 0 && first == nullptr) first = &flag.plan->faults[number - 1];
    }
    if (first != nullptr) throw Error(*first, "check the input data");
  }

  double time(const std::function<void()>& work) override {
    select();
    TENON_ASSERT(current() == stream_.get());
    return stopwatch_.time(work);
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
      launch_all(prepared, addresses, stream_.get(), mark);
    });
    for (int run = 0; run < 2; ++run)
      check(cudaGraphLaunch(graph.get(), current()), "timing steps");
    finish();

    // The steps are listed as they run at the typical sizes, where a tactic may have more calls or
    // fewer. A prologue that has none there counts towards the next step.
    std::vector<double> times(prepared.plan->steps().size());
    size_t event = 0;
    size_t first = 0;
    for (size_t step = 0; step < prepared.launches.size(); ++step) {
      const size_t listed = prepared.plan->tasks.typical[step].tactic.calls.size();
      for (size_t call = 0; call < prepared.launches[step].size(); ++call, ++event) {
        const size_t place = first + std::min(call, std::max<size_t>(listed, 1) - 1);
        times[std::min(place, times.size() - 1)] +=
            milliseconds_between(events[event], events[event + 1]);
      }
      first += listed;
    }
    return times;
  }

 private:
  /// In mapped host memory, so that reading it needs no copy.
  struct FaultFlag {
    const CudaPlan* plan;
    Owned<int*, cudaFreeHost> number;
  };

  /// The caller's stream, during `on_stream`.
  struct Guest {
    cudaStream_t stream;
    bool is_captured;
  };

  void select() const { select_gpu(ordinal_); }
  bool is_captured() const { return guest_ && guest_->is_captured; }

  /// The stream for the next piece of work.
  cudaStream_t current() {
    if (guest_) return guest_->stream;
    if (std::exchange(is_behind_guest_, false)) {
      check(cudaStreamWaitEvent(stream_.get(), guest_done_.get(), 0), "ordering runs");
    }
    return stream_.get();
  }

  void wait() {
    if (is_captured()) {
      throw Error("the stream is being captured, and this run makes the host wait for the GPU",
                  "enqueue it on a stream that is not being captured");
    }
    select();
    check(cudaStreamSynchronize(current()), "running");
  }

  /// Always on the queue's own stream, since the caller's may be one that cannot be captured.
  /// Another thread spoils a capture by waiting for the whole GPU. Any other failure comes again
  /// when the steps are launched one by one.
  CapturedGraph try_capture(const PreparedSteps& prepared, Addresses addresses) {
    try {
      std::vector<size_t> steps;
      std::vector<std::vector<Access>> accesses;
      for (size_t step = 0; step < prepared.launches.size(); ++step) {
        if (prepared.launches[step].empty()) continue;
        steps.push_back(step);
        accesses.push_back(accesses_of(prepared, step, addresses));
      }
      return capture(stream_.get(), [&] {
        forks_.run(
            place_branches(accesses, Forks::kLanes), stream_.get(),
            [&](size_t i, cudaStream_t lane) { launch_step(prepared, steps[i], addresses, lane); });
      });
    } catch (const Error& error) {
      if (error.fault() != Fault::Device) throw;
      return nullptr;
    }
  }

  int* flag_of(const CudaPlan& plan) {
    if (plan.faults.empty()) return nullptr;
    const auto found = std::ranges::find(flags_, &plan, &FaultFlag::plan);
    if (found != flags_.end()) return found->number.get();
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, sizeof(int), cudaHostAllocMapped), "allocating a fault flag");
    flags_.push_back({&plan, Owned<int*, cudaFreeHost>(new (memory) int(0))});
    return flags_.back().number.get();
  }

  void launch_all(const PreparedSteps& prepared, Addresses addresses, cudaStream_t stream,
                  const std::function<void()>& after_each = {}) {
    for (size_t step = 0; step < prepared.steps->size(); ++step) {
      launch_step(prepared, step, addresses, stream, after_each);
    }
  }

  void launch_step(const PreparedSteps& prepared, size_t step, Addresses addresses,
                   cudaStream_t stream, const std::function<void()>& after_each = {}) {
    if (prepared.launches[step].empty()) return;
    Frame frame{stream,
                &libraries_,
                {},
                static_cast<char*>(prepared.memory.get()) + prepared.workspace_offsets[step],
                prepared.fault};
    for (const BufferId id : (*prepared.steps)[step].buffers) {
      void* const constant = prepared.plan->weights->address(id);
      frame.addresses.push_back(constant != nullptr ? constant : addresses[id]);
    }
    frame.addresses.push_back(prepared.memory.get());
    const StepRange range((*prepared.steps)[step].origins);
    for (const Launch& launch : prepared.launches[step]) {
      launch.enqueue(frame);
      if (after_each) after_each();
    }
  }

  int ordinal_;
  Stream stream_ = make_stream();
  Stopwatch stopwatch_{stream_.get()};
  std::optional<Guest> guest_;
  /// Follows the last work on a caller's stream, which may be gone by the next run.
  Event guest_done_ = make_event(cudaEventDisableTiming);
  /// Whether `stream_` has yet to wait for that event.
  bool is_behind_guest_ = false;
  Libraries libraries_;
  Staging staging_;
  Forks forks_;
  std::vector<FaultFlag> flags_;
  std::shared_ptr<void> memory_;
  size_t memory_bytes_ = 0;
};

}  // namespace

std::vector<StepInfo> CudaPlan::steps() const {
  std::vector<StepInfo> all;
  for (const Step& task : tasks.typical) {
    for (const auto& call : task.tactic.calls) {
      all.push_back({call->kind, call->tactic, task.precision, task.origins});
    }
  }
  return all;
}

std::unique_ptr<Queue> make_queue(const Gpu& gpu) {
  if (!gpu.is_present()) {
    throw Error(text("an engine that was only compiled for sm_{} cannot run in this process",
                     gpu.architecture),
                "save it, and load it on a machine with a GPU");
  }
  select_gpu(gpu.ordinal);
  return std::make_unique<CudaQueue>(gpu.ordinal);
}

}  // namespace tenon::cuda
