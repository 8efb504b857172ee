#include <filesystem>

#include "base/file.h"
#include "command/commands.h"
#include "command/measurement.h"
#include "command/verification.h"
#include "report/page.h"

namespace tenon::command {
namespace {

void declare(Grammar& grammar, Options& options) {
  declare_runnable(grammar, options);
  grammar.word("-o,--output", "FILE", "The HTML file to write", options.output).required();
  declare_timing(grammar, options);
  grammar.flag("--no-timing", "Leave the times out", [&] { options.timed = false; })
      .excludes("--duration")
      .excludes("--iterations")
      .excludes("--warm-up");
  grammar.flag("--verify", "Add the error per layer; so do the four options below", options.layers);
  declare_expectations(grammar, options);
}

bool verifies(const Options& options) {
  return options.layers || !options.against.empty() || !options.golden.empty() ||
         options.tolerance.atol || options.tolerance.rtol;
}

/// Random inputs may not suit the model, and the rest of the page does not need them.
void add_times(const Job& job, const Options& options, report::Contents& contents,
               Console& console) {
  console.progress("timing", 0, 0);
  try {
    Context context(job.engine, job.profile);
    context.set_inputs(job.inputs);
    contents.steps = time_each_step(context, options.timing);
    contents.whole = time_runs(context, options.timing);
  } catch (const Error& error) {
    if (error.fault() != Fault::Input || !options.inputs.empty()) throw;
    console.warning(text("nothing is timed, since the run fails: {}; give --inputs", error.what()));
    contents.remarks.push_back(text("Nothing is timed, since the run fails: {}", error.what()));
  }
}

Status write_report(const Options& options, Console& console) {
  refuse_overwriting(options, options.output, "-o");
  AtomicFile file(options.output);
  Subject subject(options, console);
  Verifier verifier = make_verifier(options, subject, console);
  const Job job = subject.job(input_sources(options, console), /*tune=*/true);
  if (!job.has_random_inputs) warn_of_idle_seed(options, console);
  const Engine& engine = *job.engine;
  report::Contents contents{std::filesystem::path(options.path).filename(), job.engine, job.profile,
                            sizes_of(job)};
  if (const EngineContents* stored = subject.stored();
      stored != nullptr && stored->cache.device != engine.contents().cache.device) {
    contents.remarks.push_back(text("The engine was built for {}. These are its steps on {}.",
                                    stored->cache.device_description,
                                    engine.contents().cache.device_description));
  }
  if (options.timed) add_times(job, options, contents, console);
  if (verifies(options)) {
    share_constants(job, verifier);
    Run run{job.engine, job.profile, job.inputs};
    contents.verification = verifier.try_inputs(run, "given", Verifier::Depth::Layers).verification;
  }
  file.write(report::make_page(contents));
  file.commit();

  console.end_progress();
  print_line("wrote {}: {}", options.output, counted(engine.steps(job.profile).size(), "step"));
  if (!contents.verification || contents.verification->verdict.passed()) return Status::Success;
  print_line("FAILED: {}", contents.verification->verdict.failure);
  return Status::Negative;
}

}  // namespace

Subcommand report_command() {
  return {"report", "Write an HTML page on an engine's steps, memory and errors",
          "model.tenon -o report.html --against model.onnx", declare, write_report};
}

}  // namespace tenon::command
