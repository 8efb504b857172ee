#include "command/measurement.h"

namespace tenon::command {

void declare_timing(Grammar& grammar, Options& options) {
  TimingOptions& timing = options.timing;
  const Flag duration = grammar.number<double>(
      "--duration", "Seconds to keep timing for (default: 1)", 0, timing.seconds);
  grammar.value("--iterations", "N", "Time exactly N runs; with --duration, at least N",
                [&timing, duration](const std::string& word) {
                  timing.iterations = parse_number<int64_t>(word, 1);
                  if (!duration.was_given()) timing.seconds = 0;
                });
  grammar.number<double>("--warm-up", "Seconds of untimed runs first (default: 0.2)", 0,
                         timing.warm_up_seconds);
}

InputSizes sizes_of(const Job& job) {
  return job.engine->profiles().sizes_of(match_inputs(job.engine->inputs(), job.inputs));
}

}  // namespace tenon::command
