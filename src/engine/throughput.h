// Timing as a server sees it: with the copies to and from the host, and with several runs at once.
#pragma once

#include "engine/timing.h"

namespace tenon {

struct Workload {
  std::shared_ptr<const Engine> engine;
  std::optional<size_t> profile;
  std::vector<NamedTensor> inputs;
};

/// By the host's clock, from inputs in ordinary host memory to outputs there.
Timings time_from_host(const Workload& workload, const TimingOptions& options);

/// Runs per second of `streams` contexts, each on a thread of its own.
double measure_throughput(const Workload& workload, int streams, bool from_host,
                          const TimingOptions& options);

}  // namespace tenon
