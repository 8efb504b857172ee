#include <algorithm>

#include "command/commands.h"
#include "command/labels.h"
#include "command/reproducer.h"
#include "command/verification.h"
#include "io/tensor_files.h"
#include "verify/trials.h"

namespace tenon::command {
namespace {

void declare(Grammar& grammar, Options& options) {
  declare_runnable(grammar, options);
  declare_expectations(grammar, options);
  grammar
      .value("--sweep", "N", "Try N more shapes, spread between min and max",
             [&](const std::string& word) {
               constexpr size_t kMostShapes = 100'000;
               options.sweep = parse_number<size_t>(word, 1);
               if (options.sweep > kMostShapes) fail("the most is {}", kMostShapes);
             })
      .excludes("--inputs")
      .excludes("--shapes")
      .excludes("--golden");
  grammar.flag("--layers", "Also show the error of each tensor between steps", options.layers);
  grammar.word("--reduce", "DIR",
               "On a mismatch, write the smallest failing part of the model here", options.reduce);
  grammar
      .word("--labels", "SRC", "Give top-1 and top-5 on --inputs: names, folders, or a file",
            options.labels)
      .excludes("--golden")
      .excludes("--atol")
      .excludes("--rtol")
      .excludes("--sweep")
      .excludes("--layers")
      .excludes("--reduce");
  grammar.number<double>("--min-top1", "With --labels, fail below this percentage", 0,
                         options.min_top1);
  declare_json(grammar, options);
}

class Trials {
 public:
  Trials(const Options& options, const Subject& subject, Verifier& verifier, const Job& job,
         Console& console)
      : options_(options), subject_(subject), verifier_(verifier), job_(job), console_(console) {}

  /// The job's own inputs. What goes wrong with them is an error.
  void run_job(std::string label) {
    Run run{job_.engine, job_.profile, job_.inputs};
    record(run, verifier_.try_inputs(run, std::move(label), depth()));
  }

  void run(const ShapeTrial& trial) {
    Run run{job_.engine};
    record(run, verifier_.try_sizes(run, trial, options_.seed, depth()));
  }

  VerifyResult result;

 private:
  /// Only the first mismatch is explained.
  Verifier::Depth depth() const {
    using enum Verifier::Depth;
    if (options_.layers && result.outcomes.empty()) return Layers;
    return std::ranges::any_of(result.outcomes, &Outcome::is_wrong) ? Outputs : Mismatch;
  }

  void record(const Run& run, Outcome outcome) {
    console_.end_progress();
    const std::optional<Diagnosis>& diagnosis = outcome.verification.diagnosis;
    if (diagnosis && !options_.reduce.empty()) {
      result.reproducer =
          write_reproducer(options_, subject_, verifier_, job_, run, *diagnosis, console_);
    }
    result.outcomes.push_back(std::move(outcome));
  }

  const Options& options_;
  const Subject& subject_;
  Verifier& verifier_;
  const Job& job_;
  Console& console_;
};

/// The sources of inputs and of golden outputs, for each iteration of a Polygraphy file. That has
/// outputs from each of its runners in turn.
std::vector<std::pair<Words, Words>> iterations_of(const Options& options, Console& console) {
  const auto inputs = split_iterations(input_sources(options, console), Side::Input);
  const auto golden = split_iterations(options.golden, Side::Output);
  const size_t count = options.golden.empty() ? inputs.size() : golden.size();
  if (count % inputs.size() != 0) {
    throw Error(text("there are {} iterations of inputs, and {} of golden outputs", inputs.size(),
                     golden.size()),
                "give files of one run, or pick an iteration of each as in FILE.json#0");
  }
  std::vector<std::pair<Words, Words>> pairs;
  for (size_t i = 0; i < count; ++i) {
    pairs.emplace_back(inputs[i % inputs.size()], golden[i % golden.size()]);
  }
  return pairs;
}

Status verify(const Options& given, Console& console) {
  if (!given.labels.empty()) return verify_labels(given, console);
  if (given.min_top1) throw Error("--min-top1 needs --labels", "add them, or leave it out");
  Options options = given;
  Subject subject(options, console);
  Verifier verifier = make_verifier(options, subject, console);
  if (!options.reduce.empty()) check_reduction(options, verifier);
  const auto iterations = iterations_of(options, console);
  const Words& sources = iterations.front().first;
  Job job = subject.job(sources, /*tune=*/true);
  if (!job.has_random_inputs) warn_of_idle_seed(options, console);
  share_constants(job, verifier);

  Trials trials(options, subject, verifier, job, console);
  if (!sources.empty() || !options.shapes.empty() || !options.golden.empty()) {
    for (size_t i = 0; i < iterations.size(); ++i) {
      if (i != 0 && !sources.empty())
        job = subject.next_job(job, iterations[i].first, /*tune=*/true);
      options.golden = iterations[i].second;
      trials.run_job(iterations.size() == 1 ? "given" : text("iteration {}", i));
    }
  } else {
    const std::vector<ShapeTrial> planned =
        plan_trials(*job.engine, options.use_profile, options.sweep, options.seed);
    // The job has the first one's sizes.
    trials.run_job(planned.front().label);
    for (size_t next = 1; next < planned.size(); ++next) {
      console.progress("trying shapes", next, planned.size());
      trials.run(planned[next]);
    }
  }
  console.end_progress();
  const VerifyResult& result = trials.result;
  if (result.passed() && !options.reduce.empty())
    console.note("nothing fails, so nothing is reduced");
  options.json ? print_verify_json(result, options) : print_verify_text(result, options);
  return result.passed() ? Status::Success : Status::Negative;
}

}  // namespace

Subcommand verify_command() {
  return {"verify", "Compare outputs with expected ones, and find the first node that differs",
          "model.tenon --against model.onnx", declare, verify};
}

}  // namespace tenon::command
