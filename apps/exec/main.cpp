// `tenon-exec`: building and timing for scripts that were written for trtexec.

#include <filesystem>

#include "command/commands.h"
#include "command/steps.h"
#include "command/subject.h"
#include "command/wording.h"
#include "engine/throughput.h"
#include "exec/exports.h"
#include "exec/own_flags.h"

namespace tenon::command {
namespace {

/// As the requests for ports of those names.
ByPattern<DType> by_name(const std::vector<DType>& formats, const std::vector<DeclaredPort>& ports,
                         std::string_view flag) {
  if (formats.size() > 1 && formats.size() != ports.size()) {
    throw Error(text("{} has {} for {}", flag, counted(formats.size(), "format"),
                     counted(ports.size(), "port")),
                "give one for each, or one for all");
  }
  ByPattern<DType> types;
  for (size_t i = 0; i < ports.size() && !formats.empty(); ++i) {
    types.emplace_back(ports[i].name, formats[formats.size() == 1 ? 0 : i]);
  }
  return types;
}

void execute(ExecOptions options) {
  Console console(options.verbose);
  for (const std::string& message : options.ignored) console.warning(message);
  reword = in_own_flags;
  const Stopwatch clock;
  if (!options.output.empty()) check_engine_destination(options);
  Exports exports(options);
  const Subject subject(options, console);
  if (subject.model() != nullptr) {
    const ModelSummary model = subject.model()->summary();
    options.lowering.input_types = by_name(options.input_formats, model.inputs, "--inputIOFormats");
    options.lowering.output_types =
        by_name(options.output_formats, model.outputs, "--outputIOFormats");
  }
  const std::shared_ptr<const Engine> engine = subject.engine(/*tune=*/true);
  print_logged(text("Engine {} in {:.3f} sec.", subject.model() != nullptr ? "built" : "loaded",
                    clock.seconds()));
  print_logged("Device: " + engine->contents().cache.device_description);
  const size_t listed = options.use_profile.value_or(0);
  engine->profiles().require(listed);
  if (!options.output.empty()) {
    subject.save(*engine);
    print_logged(text("Created engine with size: {:.6g} MiB",
                      static_cast<double>(std::filesystem::file_size(options.output)) / (1 << 20)));
  }
  if (options.list_steps) print_steps(engine->steps(listed), {}, options.verbose);
  exports.write_layers(*engine, listed);
  if (options.skip_inference) return;

  Context context(engine, options.use_profile);
  const std::vector<NamedTensor> inputs = subject.inputs_for(*engine, options.inputs);
  context.set_inputs(inputs);
  if (engine->profile_count() > 1) print_logged(text("Using profile {}", context.profile()));
  const std::vector<RunTimes> runs = time_each_run(context, inputs, options);
  std::optional<double> throughput;
  if (options.streams > 1) {
    throughput = measure_throughput({engine, options.use_profile, inputs}, options.streams,
                                    options.transfers, options.timing);
    print_logged(text("Throughput is of {} streams, and latencies of one", options.streams));
  }
  print_summary(runs, options.percentiles, throughput);
  exports.write_times(runs);
  if (options.print_outputs || !options.exports.output.empty()) {
    const std::vector<NamedTensor> outputs = context.outputs();
    if (options.print_outputs) print_outputs(outputs);
    exports.write_outputs(outputs);
  }
  if (options.per_step || !options.exports.profile.empty()) {
    const std::vector<StepInfo>& steps = engine->steps(context.profile());
    const std::vector<Timings> times = time_each_step(context, options.timing);
    if (options.per_step) print_steps(steps, times, options.verbose);
    exports.write_profile(steps, times);
  }
}

Status execute_line(const Words& words) {
  const ExecOptions options = translate_flags(words);
  if (options.help) {
    print_flags();
    return Status::Success;
  }
  const auto mark = [&](const char* state) {
    print_line("&&&& {} tenon-exec [Tenon v{}] # tenon-exec {}", state, version(),
               join(words, " "));
  };
  mark("RUNNING");
  flush_output();
  try {
    execute(options);
  } catch (...) {
    mark("FAILED");
    throw;
  }
  mark("PASSED");
  return Status::Success;
}

}  // namespace
}  // namespace tenon::command

int main(int count, char** words) {
  return static_cast<int>(tenon::command::run_guarded(
      [&] { return tenon::command::execute_line({words + 1, words + count}); }));
}
