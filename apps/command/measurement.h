// What `tenon bench` measures, and the forms in which it is written.
#pragma once

#include "command/grammar.h"
#include "command/subject.h"

namespace tenon::command {

struct Measurement {
  std::string path;
  Job job;
  Timings whole;
  /// Empty unless the steps were timed. So are the copies to and from the caller's memory then.
  std::vector<Timings> step_times;
  double upload_ms = 0;
  double download_ms = 0;
  /// Only `bench` takes this one.
  std::optional<Timings> from_host;
  /// In runs per second, where streams were asked for.
  struct Throughput {
    int streams = 0;
    double on_device = 0;
    double from_host = 0;
  } throughput;

  const std::vector<StepInfo>& steps() const { return job.engine->steps(job.profile); }
  /// The sum of these steps' medians.
  double time_of(const std::vector<size_t>& positions) const {
    double sum = 0;
    for (const size_t step : positions) sum += step_times[step].median();
    return sum;
  }
};

/// `--duration`, `--iterations` and `--warm-up`.
void declare_timing(Grammar& grammar, Options& options);

InputSizes sizes_of(const Job& job);

/// There are one or two.
void print_bench_json(const std::vector<Measurement>& measurements, bool per_step);

/// In Chrome's Trace Event format: each engine is a process, with its steps' medians end to end.
std::string chrome_trace(const std::vector<Measurement>& measurements);

}  // namespace tenon::command
