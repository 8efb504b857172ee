#include "backends/cuda/tuner.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/cuda/codegen/device_files.h"
#include "backends/cuda/problems.h"

namespace tenon::cuda {
namespace {

/// The relative L2 difference that rounding and the order of summation explain.
double tolerance_for(const Problem& problem) {
  // Integer sums are exact, so only a fused multiply-add here and there tips a rounding.
  if (problem.task.precision == Precision::Int8) return 5e-3;
  if (has_steps(problem)) return 0.1;
  if (problem.task.precision == Precision::Tf32) return 2e-3;
  if (std::ranges::count(problem.buffers, DType::BF16, &Buffer::dtype) != 0) return 2e-2;
  return std::ranges::any_of(problem.buffers, is_half, &Buffer::dtype) ? 5e-3 : 1e-4;
}

size_t bytes_of(const Buffer& buffer) { return buffer.elements.value() * byte_size(buffer.dtype); }

}  // namespace

struct Tuner::Bench {
  struct Result {
    Buffer buffer;
    void* address;
    std::shared_ptr<void> expected;
  };

  std::vector<std::shared_ptr<void>> memory;
  std::vector<Result> results;
  Frame frame;
};

void Tuner::run_utility(const char* name, DType dtype, std::vector<void*> arguments) {
  constexpr int kBlocks = 1024;
  constexpr int kThreads = 256;
  const auto module = toolkit_.module(text("using Element = {};\n{}", short_name(dtype),
                                           device_files({"reduce.cuh", "tuning.cuh"})),
                                      false);
  check(
      cudaLaunchKernel(module->kernel(name), kBlocks, kThreads, arguments.data(), 0, stream_.get()),
      "preparing to time tactics");
}

Tuner::Bench Tuner::prepare(const Problem& problem, const std::vector<void*>& constants) {
  Bench bench{
      .frame = {stream_.get(), &libraries_, constants, nullptr, static_cast<int*>(fault_.get())}};
  for (size_t id = 0; id < constants.size(); ++id) {
    if (constants[id] != nullptr) continue;
    const Buffer& buffer = problem.buffers[id];
    void* address = bench.memory.emplace_back(allocate_device(bytes_of(buffer))).get();
    bench.frame.addresses[id] = address;
    check(cudaMemsetAsync(address, 0, bytes_of(buffer), stream_.get()), "clearing a buffer");
  }
  for (const BufferId id : results_of(problem)) {
    bench.results.push_back({problem.buffers[id], bench.frame.addresses[id]});
  }
  return bench;
}

void Tuner::fill_randomly(const Problem& problem, const std::vector<void*>& constants,
                          Bench& bench) {
  for (size_t id = 0; id < constants.size(); ++id) {
    const Buffer& buffer = problem.buffers[id];
    const bool quantized = problem.task.precision == Precision::Int8 && is_integer(buffer.dtype) &&
                           byte_size(buffer.dtype) == 1;
    // Other integers may be indices, and 0 is the one that is always in range.
    if (constants[id] != nullptr || !(is_float(buffer.dtype) || quantized)) continue;
    int64_t count = buffer.elements.value();
    run_utility("fill_randomly", buffer.dtype,
                {static_cast<void*>(&bench.frame.addresses[id]), &count, &id});
  }
}

double Tuner::difference(const Bench& bench) {
  std::array<double, 2> sums{};
  void* on_device = sums_.get();
  check(cudaMemsetAsync(on_device, 0, sizeof sums, stream_.get()), "comparing tactics");
  for (const Bench::Result& result : bench.results) {
    void* got = result.address;
    void* want = result.expected.get();
    int64_t count = result.buffer.elements.value();
    run_utility("measure_difference", result.buffer.dtype,
                {static_cast<void*>(&got), static_cast<void*>(&want), &count,
                 static_cast<void*>(&on_device)});
  }
  check(cudaMemcpyAsync(sums.data(), on_device, sizeof sums, cudaMemcpyDeviceToHost, stream_.get()),
        "comparing tactics");
  check(cudaStreamSynchronize(stream_.get()), "comparing tactics");
  return sums[0] == 0 ? 0 : std::sqrt(sums[0] / sums[1]);
}

/// In a CUDA graph, as it will run in an engine, and repeated until the timer's own cost is small.
double Tuner::time(const std::function<void()>& run) {
  constexpr double kBatchMilliseconds = 0.5;
  constexpr int kSamples = 5;
  // On a busy host, any one launch may seem to take far longer than its kernel.
  const double once = std::min({stopwatch_.time(run), stopwatch_.time(run), stopwatch_.time(run)});
  const int repeats = std::clamp(static_cast<int>(kBatchMilliseconds / once), 1, 20);
  const CapturedGraph graph = capture(stream_.get(), [&] {
    for (int i = 0; i < repeats; ++i) run();
  });
  double best = HUGE_VAL;
  for (int sample = 0; sample < kSamples; ++sample) {
    best = std::min(best, stopwatch_.time([&] {
      check(cudaGraphLaunch(graph.get(), stream_.get()), "timing a tactic");
    }));
  }
  return best / repeats;
}

std::function<void()> Tuner::run_once(Bench& bench, const Tactic& tactic) {
  std::vector<Launch> launches;
  size_t workspace_bytes = 0;
  for (const auto& call : tactic.calls) {
    launches.push_back(call->bind({}, libraries_));
    workspace_bytes = std::max(workspace_bytes, launches.back().workspace_bytes);
  }
  const std::array memory{allocate_device(workspace_bytes),
                          allocate_device(tactic.scratch_bytes.value())};
  Frame frame = bench.frame;
  frame.workspace = memory[0].get();
  frame.addresses.push_back(memory[1].get());
  for (const Bench::Result& result : bench.results) {
    // All ones is NaN, so an element that is left unwritten shows.
    check(cudaMemsetAsync(result.address, -1, bytes_of(result.buffer), stream_.get()), "timing");
  }
  auto run = [launches, frame, memory] {
    for (const Launch& launch : launches) launch.enqueue(frame);
  };
  run();
  return run;
}

void Tuner::rehearse(const Problem& problem, const std::vector<void*>& constants,
                     const Tactic& tactic) {
  try {
    Bench bench = prepare(problem, constants);
    const std::function<void()> holds_memory = run_once(bench, tactic);
    check(cudaStreamSynchronize(stream_.get()), "loading a library's kernel");
  } catch (const Error& refusal) {
    // The engine may never run at these sizes. If it does, that run meets the same refusal.
    check(cudaStreamSynchronize(stream_.get()), "loading a library's kernel");
    reporter_.detail(text("a library's kernel is not loaded ahead: {}", refusal.what()));
  }
}

size_t Tuner::fastest(const Problem& problem, const std::vector<void*>& constants,
                      const std::vector<Contender>& contenders, std::string_view label) {
  Bench bench = prepare(problem, constants);
  fill_randomly(problem, constants, bench);
  for (Bench::Result& result : bench.results) {
    result.expected = allocate_device(bytes_of(result.buffer));
  }
  std::vector<double> times(contenders.size(), HUGE_VAL);
  const Contender* reference = nullptr;
  for (size_t i = 0; i < contenders.size(); ++i) {
    const auto& [name, tactic] = contenders[i];
    try {
      const std::function<void()> run = run_once(bench, tactic);
      if (reference == nullptr) {
        for (const Bench::Result& result : bench.results) {
          check(cudaMemcpyAsync(result.expected.get(), result.address, bytes_of(result.buffer),
                                cudaMemcpyDeviceToDevice, stream_.get()),
                "keeping a tactic's result");
        }
        reference = &contenders[i];
      }
      if (const double apart = difference(bench); !(apart <= tolerance_for(problem))) {
        reporter_.warning(
            text("{}: tactic \"{}\" is not used: on random data it differs from \"{}\" by {:.2g}",
                 label, name, reference->name, apart));
        continue;
      }
      times[i] = time(run);
      reporter_.detail(text("{}: {}: {:.2f} us", label, name, times[i] * 1000));
    } catch (const Error& refusal) {
      // A refusal costs one contender, but a kernel that faulted has taken the GPU with it.
      check(cudaStreamSynchronize(stream_.get()), text("trying \"{}\" for {}", name, label));
      if (i + 1 == contenders.size() && std::ranges::min(times) == HUGE_VAL) throw;
      reporter_.detail(text("{}: {}: {}", label, name, refusal.what()));
    }
  }
  return std::ranges::min_element(times) - times.begin();
}

}  // namespace tenon::cuda
