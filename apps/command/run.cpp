#include <algorithm>
#include <cmath>
#include <limits>

#include "command/commands.h"
#include "command/subject.h"
#include "io/tensor_files.h"

namespace tenon::command {
namespace {

/// The values of a small tensor, and the statistics of a larger one.
std::string summarize(const Tensor& tensor) {
  constexpr int64_t kMostListed = 8;
  if (tensor.size() <= kMostListed) {
    std::vector<std::string> values;
    for (int64_t i = 0; i < tensor.size(); ++i) values.push_back(spelled(tensor.at(i)));
    return text("{}", values);
  }
  double min = std::numeric_limits<double>::infinity();
  double max = -min;
  double sum = 0;
  int64_t finite = 0;
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.at(i).to_double();
    if (!std::isfinite(value)) continue;
    min = std::min(min, value);
    max = std::max(max, value);
    sum += value;
    ++finite;
  }
  if (finite == 0) return "every value is NaN or infinite";
  return text("min {:.6g}, max {:.6g}, mean {:.6g}{}", min, max, sum / static_cast<double>(finite),
              finite == tensor.size() ? "" : text(", {} NaN or infinite", tensor.size() - finite));
}

void declare(Grammar& grammar, Options& options) {
  declare_runnable(grammar, options);
  grammar.list("--save-outputs", "DST", "Where to save the outputs", options.save_outputs);
  grammar.list("--save-inputs", "DST", "Where to save the inputs", options.save_inputs);
}

Status run(const Options& options, Console& console) {
  Subject subject(options, console);
  Job job;
  Iterations all_inputs;
  Iterations all_outputs;
  for (const auto& sources : split_iterations(options.inputs, Side::Input)) {
    job = job.engine ? subject.next_job(job, sources, /*tune=*/false)
                     : subject.job(sources, /*tune=*/false);
    all_inputs.push_back(job.given);
    // Before the run, so that inputs which make it fail can be looked at.
    write_iterations(options.save_inputs, Side::Input, all_inputs);
    all_outputs.push_back(Context(job.engine, job.profile).run(job.inputs));
  }
  if (!job.has_random_inputs) warn_of_idle_seed(options, console);
  write_iterations(options.save_outputs, Side::Output, all_outputs);

  const std::vector<NamedTensor>& outputs = all_outputs.back();
  if (all_outputs.size() > 1) print_line("ran {} iterations; of the last,", all_outputs.size());
  Table table;
  for (const auto& [name, tensor] : outputs) {
    table.push_back({name, describe_type(tensor), summarize(tensor)});
  }
  print_line("outputs on {}{}:", job.engine->contents().cache.device_description,
             describe_profile(job));
  print_table(table);
  return Status::Success;
}

}  // namespace

Subcommand run_command() {
  return {"run", "Run an engine or model once",
          "model.tenon --inputs x=x.npy --save-outputs out.npz", declare, run};
}

}  // namespace tenon::command
