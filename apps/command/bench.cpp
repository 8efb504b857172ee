#include "command/commands.h"
#include "command/json.h"
#include "command/steps.h"
#include "command/subject.h"

namespace tenon::command {

Status bench(const Options& options, Console& console) {
  const Job job = Subject(options, console).job(options.inputs, /*tune=*/true);
  const EngineCache& cache = job.engine->contents().cache;
  Context context(job.engine);
  context.set_inputs(job.inputs);
  const Timings whole = time_runs(context, options.timing);
  const std::vector<Timings> steps =
      options.per_step ? time_each_step(context, options.timing) : std::vector<Timings>{};

  if (options.json) {
    print_bench_json(job, whole, options.per_step ? &steps : nullptr);
    return Status::Success;
  }
  print_line("{} on {}", options.path, cache.device_description);
  if (!job.inputs.empty()) print_line("  shapes {}", describe_shapes(job.inputs));
  print_line("  median {:.4f} ms, min {:.4f} ms, p99 {:.4f} ms ({}, {}, data on the device)",
             whole.median(), whole.min(), whole.percentile(99), counted(whole.count(), "run"),
             counted(cache.steps.size(), "step"));
  if (options.per_step) print_steps(cache.steps, steps, options.verbose);
  return Status::Success;
}

}  // namespace tenon::command
