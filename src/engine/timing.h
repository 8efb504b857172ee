// Timing repeated runs, with the data already on the device.
#pragma once

#include <vector>

#include "engine/context.h"

namespace tenon {

struct TimingOptions {
  double warm_up_seconds = 0.2;
  /// Runs go on until both of these are reached.
  int64_t iterations = 10;
  double seconds = 1;
};

/// The milliseconds that each of a series of runs took. There is at least one.
class Timings {
 public:
  explicit Timings(std::vector<double> milliseconds);

  size_t count() const { return sorted_.size(); }
  double min() const { return sorted_.front(); }
  double max() const { return sorted_.back(); }
  double mean() const;
  double median() const;
  /// The least time that `percent` of the runs stayed within.
  double percentile(double percent) const;

 private:
  std::vector<double> sorted_;
};

/// Both call `run` for as long as the options say, and give the number of calls.
int64_t warm_up(const TimingOptions& options, const std::function<void()>& run);
int64_t repeat(const TimingOptions& options, const std::function<void()>& run);

/// These warm up first. The context must have its inputs.
Timings time_runs(Context& context, const TimingOptions& options);
std::vector<Timings> time_each_step(Context& context, const TimingOptions& options);

}  // namespace tenon
