// The times of runs, and the lines that scripts read them from.
#pragma once

#include "exec/flags.h"

namespace tenon::command {

/// In milliseconds.
struct RunTimes {
  /// Since the first run's.
  double start = 0;
  double upload = 0;
  /// By the device's clock. The others are by the host's.
  double compute = 0;
  /// Launching the run, and waiting for it.
  double call = 0;
  double download = 0;

  double latency() const { return upload + compute + download; }
  double end() const { return start + upload + call + download; }
};

std::vector<RunTimes> time_each_run(Context& context, const std::vector<NamedTensor>& inputs,
                                    const ExecOptions& options);

/// After the date and `[I]`, since scripts count those fields.
void print_logged(const std::string& line);
/// Without a `throughput`, it is that of `runs`.
void print_summary(const std::vector<RunTimes>& runs, const std::vector<double>& percentiles,
                   std::optional<double> throughput);
void print_outputs(const std::vector<NamedTensor>& outputs);

}  // namespace tenon::command
