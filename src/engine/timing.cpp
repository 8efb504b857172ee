#include "engine/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"

namespace tenon {
namespace {

/// Enough for what a backend leaves to its first runs, such as capturing a CUDA graph.
constexpr int64_t kWarmUpRuns = 3;

}  // namespace

int64_t repeat(const TimingOptions& options, const std::function<void()>& run) {
  using Clock = std::chrono::steady_clock;
  const auto deadline = Clock::now() + std::chrono::duration<double>(options.seconds);
  int64_t done = 0;
  for (; done < options.iterations || Clock::now() < deadline; ++done) run();
  return done;
}

int64_t warm_up(const TimingOptions& options, const std::function<void()>& run) {
  return repeat({.iterations = kWarmUpRuns, .seconds = options.warm_up_seconds}, run);
}

Timings::Timings(std::vector<double> milliseconds) : sorted_(std::move(milliseconds)) {
  TENON_ASSERT(!sorted_.empty());
  std::ranges::sort(sorted_);
}

double Timings::mean() const {
  return std::accumulate(sorted_.begin(), sorted_.end(), 0.0) / static_cast<double>(count());
}

double Timings::median() const { return (sorted_[(count() - 1) / 2] + sorted_[count() / 2]) / 2; }

double Timings::percentile(double percent) const {
  const auto within = static_cast<size_t>(std::ceil(static_cast<double>(count()) * percent / 100));
  return sorted_[std::clamp<size_t>(within, 1, count()) - 1];
}

Timings time_runs(Context& context, const TimingOptions& options) {
  std::vector<double> samples;
  warm_up(options, [&] { context.time(); });
  repeat(options, [&] { samples.push_back(context.time()); });
  return Timings(std::move(samples));
}

std::vector<Timings> time_each_step(Context& context, const TimingOptions& options) {
  std::vector<std::vector<double>> samples(context.time_steps().size());
  warm_up(options, [&] { context.time_steps(); });
  repeat(options, [&] {
    const std::vector<double> times = context.time_steps();
    TENON_ASSERT(times.size() == samples.size());
    for (size_t step = 0; step < times.size(); ++step) samples[step].push_back(times[step]);
  });
  return {samples.begin(), samples.end()};
}

}  // namespace tenon
