#include <algorithm>

#include "base/file.h"
#include "command/commands.h"
#include "command/measurement.h"
#include "command/steps.h"
#include "engine/engine_file.h"
#include "engine/throughput.h"
#include "io/shape_spec.h"
#include "verify/trials.h"

namespace tenon::command {
namespace {

void declare(Grammar& grammar, Options& options) {
  declare_runnable(grammar, options);
  declare_timing(grammar, options);
  grammar.number<int>("--streams", "Also give the throughput of this many runs at once", 1,
                      options.streams);
  grammar.flag("--per-step", "Also time each step on its own", options.per_step);
  grammar.word("--trace", "FILE", "Write the steps' times as a Chrome trace", options.trace);
  grammar.word("--against", "ENGINE|MODEL", "Time this one too, and show both side by side",
               options.against);
  declare_json(grammar, options);
}

/// With an engine and a model, each takes the options that are for its kind.
Options options_for(const std::string& path, const std::string& other, Options options) {
  options.path = path;
  if (other.empty() || names_an_engine(path) == names_an_engine(other)) return options;
  if (names_an_engine(path)) {
    options.build_flags.clear();
  } else {
    options.strict = false;
  }
  return options;
}

/// Random inputs get the shapes that those of their names have in `first`.
Job job_like(const Job& first, Options options, Console& console) {
  Subject subject(options, console);
  if (options.inputs.empty()) {
    const NamedShapes shapes = shapes_by_name(*first.engine, sizes_of(first));
    for (const PortInfo& port : subject.model() != nullptr
                                    ? declared_inputs(*subject.model())
                                    : input_ports(subject.stored()->portable)) {
      if (shapes.contains(port.name)) options.shapes.insert(*shapes.find(port.name));
    }
  }
  try {
    return subject.job(options.inputs, /*tune=*/true);
  } catch (const Error& error) {
    throw error.within(text("\"{}\"", options.path));
  }
}

/// By the host's clock.
double median_time(const std::function<void()>& work) {
  constexpr size_t kRuns = 9;
  std::vector<double> milliseconds;
  while (milliseconds.size() < kRuns) {
    const Stopwatch clock;
    work();
    milliseconds.push_back(1000 * clock.seconds());
  }
  return Timings(std::move(milliseconds)).median();
}

/// After the other figures, so that the memory of their context is free again.
void measure_serving(Measurement& measurement, const Options& options) {
  const Job& job = measurement.job;
  const Workload workload{job.engine, job.profile, job.inputs};
  TimingOptions briefly = options.timing;
  briefly.warm_up_seconds = 0;
  briefly.seconds /= 4;
  measurement.from_host = time_from_host(workload, briefly);
  if (options.streams == 0) return;
  measurement.throughput = {options.streams,
                            measure_throughput(workload, options.streams, false, options.timing),
                            measure_throughput(workload, options.streams, true, options.timing)};
}

Measurement measure(const std::string& path, const Job& job, const Options& options) {
  Context context(job.engine, job.profile);
  context.set_inputs(job.inputs);
  Measurement measurement{path, job, time_runs(context, options.timing)};
  if (!options.per_step && options.trace.empty()) return measurement;
  measurement.step_times = time_each_step(context, options.timing);
  measurement.download_ms = median_time([&] { context.outputs(); });
  measurement.upload_ms = median_time([&] { context.set_inputs(job.inputs); });
  return measurement;
}

void print_summary(const Measurement& measurement, bool per_step) {
  const auto& [path, job, whole, step_times, upload_ms, download_ms, from_host, throughput] =
      measurement;
  print_line("{} on {}{}", path, job.engine->contents().cache.device_description,
             describe_profile(job));
  if (!job.inputs.empty()) print_line("  shapes {}", describe_shapes(job.inputs));
  print_line("  median {:.4f} ms, min {:.4f} ms, p99 {:.4f} ms ({}, {}, data on the device)",
             whole.median(), whole.min(), whole.percentile(99), counted(whole.count(), "run"),
             counted(measurement.steps().size(), "step"));
  print_line("  median {:.4f} ms end to end, from and to the host's memory", from_host->median());
  if (throughput.streams != 0) {
    print_line("  {}: {:.1f} runs a second with the data on the device, {:.1f} end to end",
               counted(throughput.streams, "stream"), throughput.on_device, throughput.from_host);
  }
  if (!per_step) return;
  print_line("  {:.4f} ms to copy the inputs in, {:.4f} ms to copy the outputs out", upload_ms,
             download_ms);
}

void print_side_by_side(const Measurement& first, const Measurement& second, bool in_full) {
  Table table{{"first ms", "steps", "second ms", "steps", "change ms", "nodes"}};
  const auto add = [&](const StepGroup& group, std::string label) {
    const double before = first.time_of(group.steps[0]);
    const double after = second.time_of(group.steps[1]);
    table.push_back({text("{:8.4f}", before), text("{:5}", group.steps[0].size()),
                     text("{:9.4f}", after), text("{:5}", group.steps[1].size()),
                     text("{:+9.4f}", after - before), std::move(label)});
  };
  for (const StepGroup& group : align_steps(first.steps(), second.steps())) {
    add(group, group.nodes.empty() ? "(boundary copies)" : abridged(group.nodes, in_full));
  }
  print_line("steps timed one by one, grouped by the nodes that they share:");
  print_table(table);
}

void print_text(const std::vector<Measurement>& measurements, const Options& options) {
  for (const Measurement& measurement : measurements) print_summary(measurement, options.per_step);
  const Measurement& first = measurements.front();
  const Measurement& second = measurements.back();
  if (measurements.size() == 1) {
    if (options.per_step) print_steps(first.steps(), first.step_times, options.verbose);
    return;
  }
  if (options.per_step) print_side_by_side(first, second, options.verbose);
  print_line("{} takes {:.3f} times as long as {}", second.path,
             second.whole.median() / first.whole.median(), first.path);
}

Status bench(const Options& options, Console& console) {
  std::optional<AtomicFile> trace;
  if (!options.trace.empty()) {
    refuse_overwriting(options, options.trace, "--trace");
    trace.emplace(options.trace);
  }
  // Both are built before either is timed, so that their runs are close in time.
  const Options own = options_for(options.path, options.against, options);
  std::vector<Job> jobs{Subject(own, console).job(options.inputs, /*tune=*/true)};
  if (!options.against.empty()) {
    jobs.push_back(job_like(jobs[0], options_for(options.against, options.path, options), console));
  }
  if (std::ranges::none_of(jobs, &Job::has_random_inputs)) warn_of_idle_seed(options, console);
  std::vector<Measurement> measurements{measure(options.path, jobs[0], options)};
  if (jobs.size() > 1) measurements.push_back(measure(options.against, jobs[1], options));
  for (Measurement& measurement : measurements) measure_serving(measurement, options);

  if (trace) {
    trace->write(chrome_trace(measurements));
    trace->commit();
  }
  options.json ? print_bench_json(measurements, options.per_step)
               : print_text(measurements, options);
  return Status::Success;
}

}  // namespace

Subcommand bench_command() {
  return {"bench", "Time an engine or model", "model.tenon --shapes x:8x3x224x224 --per-step",
          declare, bench};
}

}  // namespace tenon::command
