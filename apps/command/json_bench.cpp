#include "command/json_values.h"
#include "command/measurement.h"
#include "command/steps.h"

namespace tenon::command {
namespace {

Json measurement_json(const Measurement& measurement, bool per_step) {
  const Job& job = measurement.job;
  const Timings& whole = measurement.whole;
  const auto& [portable, cache] = job.engine->contents();
  Json shapes = Json::object();
  for (const auto& [name, tensor] : job.inputs) shapes[name] = tensor.shape();
  Json object{{"median_ms", whole.median()},
              {"min_ms", whole.min()},
              {"p99_ms", whole.percentile(99)},
              {"mean_ms", whole.mean()},
              {"max_ms", whole.max()},
              {"iterations", whole.count()},
              {"device", to_string(cache.device)},
              {"device_name", cache.device_description},
              {"precision", to_string(portable.precision)},
              {"profile", job.profile},
              {"shapes", shapes}};
  object["end_to_end_ms"] = measurement.from_host->median();
  if (const auto& [streams, on_device, from_host] = measurement.throughput; streams != 0) {
    object.update({{"streams", streams},
                   {"runs_per_second", on_device},
                   {"end_to_end_runs_per_second", from_host}});
  }
  if (!per_step) return object;
  const StepTotals totals = total_times(measurement.steps(), measurement.step_times);
  object.update({{"work_ms", totals.work},
                 {"boundary_copies_ms", totals.copies},
                 {"upload_ms", measurement.upload_ms},
                 {"download_ms", measurement.download_ms}});
  Json& listed = object["steps"] = steps_json(cache, job.profile);
  for (size_t step = 0; step < listed.size(); ++step) {
    listed[step].update({{"median_ms", measurement.step_times[step].median()},
                         {"min_ms", measurement.step_times[step].min()},
                         {"boundary_copy", is_boundary_copy(measurement.steps()[step])}});
  }
  return object;
}

/// An If or a Loop spans the steps within it, which come right after it.
void add_events(const Measurement& measurement, size_t process, Json& events) {
  constexpr int kWork = 1;
  constexpr int kCopies = 2;
  const auto name = [&](const char* what, int thread, const std::string& label) {
    events.push_back({{"ph", "M"},
                      {"name", what},
                      {"pid", process},
                      {"tid", thread},
                      {"args", {{"name", label}}}});
  };
  const EngineCache& cache = measurement.job.engine->contents().cache;
  name("process_name", 0, text("{} on {}", measurement.path, cache.device_description));
  name("thread_name", kWork, "steps");
  name("thread_name", kCopies, "boundary copies");

  const std::vector<StepInfo>& steps = measurement.steps();
  std::vector<double> starts{0};
  for (const Timings& time : measurement.step_times) {
    starts.push_back(starts.back() + 1000 * time.median());
  }
  for (size_t at = 0; at < steps.size(); ++at) {
    const StepInfo& step = steps[at];
    size_t end = at + 1;
    while (end < steps.size() && steps[end].depth > step.depth) ++end;
    events.push_back({{"ph", "X"},
                      {"name", step.origins.empty() ? "copy" : abridged(step.origins, false)},
                      {"cat", step.kind},
                      {"pid", process},
                      {"tid", is_boundary_copy(step) ? kCopies : kWork},
                      {"ts", starts[at]},
                      {"dur", starts[end] - starts[at]},
                      {"args",
                       {{"step", at},
                        {"precision", to_string(step.precision)},
                        {"tactic", step.tactic},
                        {"nodes", step.origins}}}});
  }
}

}  // namespace

void print_bench_json(const std::vector<Measurement>& measurements, bool per_step) {
  const Measurement& first = measurements.front();
  const Measurement& second = measurements.back();
  Json object = measurement_json(first, per_step);
  if (measurements.size() > 1) object["against"] = measurement_json(second, per_step);
  if (measurements.size() > 1 && per_step) {
    object["groups"] =
        array_of(align_steps(first.steps(), second.steps()), [&](const StepGroup& group) -> Json {
          return {{"nodes", group.nodes},
                  {"steps", group.steps[0]},
                  {"median_ms", first.time_of(group.steps[0])},
                  {"against_steps", group.steps[1]},
                  {"against_median_ms", second.time_of(group.steps[1])}};
        });
  }
  print(object);
}

std::string chrome_trace(const std::vector<Measurement>& measurements) {
  Json events = Json::array();
  for (size_t i = 0; i < measurements.size(); ++i) add_events(measurements[i], i + 1, events);
  return spell_json({{"displayTimeUnit", "ms"}, {"traceEvents", events}});
}

}  // namespace tenon::command
