#include "command/labels.h"

#include <algorithm>

#include "command/measurement.h"
#include "command/subject.h"
#include "engine/engine_file.h"
#include "verify/trials.h"

namespace tenon::command {
namespace {

Tally tally(const std::shared_ptr<const Engine>& engine, std::optional<size_t> profile,
            const Options& options, const NamedShapes& sizes, Reporter& notes, Console& console) {
  const Samples samples({options.inputs, options.lowering.data.images}, engine->inputs(), sizes,
                        notes);
  const Labels labels = read_labels(options.labels, options.inputs, samples);
  Context context(engine, profile);
  Tally result;
  for (size_t index = 0; index < samples.size(); ++index) {
    console.progress("classifying", index, samples.size());
    const auto [inputs, count] = samples[index];
    const Ints& shape = inputs.front().tensor.shape();
    result.add(context.run(inputs).front(), shape.size() < 2 ? 1 : shape.front(),
               std::span(labels.classes).subspan(result.classes.size(), count));
    if (index == 0) labels.check_count(result.class_count, notes);
  }
  console.end_progress();
  return result;
}

std::string failure_of(const Tally& own, std::optional<double> least) {
  if (const auto broken = std::ranges::count(own.classes, -1); broken != 0) {
    return text("the scores of {} are NaN or infinite", counted(broken, "sample"));
  }
  const double top1 = own.share(own.top1);
  if (least) return 100 * top1 < *least ? text("top-1 is below {}%", *least) : "";
  return top1 * static_cast<double>(own.class_count) > 1
             ? ""
             : "top-1 is no better than chance: check the labels and the image options";
}

void print_accuracy(const Accuracy& accuracy, const Options& options) {
  const auto row = [](const std::string& who, const Tally& tally) -> std::vector<std::string> {
    return {who, text("top-1 {:.2f}%", 100 * tally.share(tally.top1)),
            text("top-5 {:.2f}%", 100 * tally.share(tally.top5))};
  };
  Table table{row(options.path, accuracy.own)};
  if (accuracy.reference) {
    table.push_back(row(options.against, *accuracy.reference));
    table.back().push_back(text("the same class for {:.2f}%", 100 * accuracy.agreement));
  }
  print_line("on {}:", counted(accuracy.own.classes.size(), "labelled sample"));
  print_table(table);
  accuracy.failure.empty() ? print_line("PASSED") : print_line("FAILED: {}", accuracy.failure);
}

}  // namespace

Status verify_labels(const Options& options, Console& console) {
  if (options.inputs.empty()) {
    throw Error("--labels needs the samples that they belong to", "give those with --inputs");
  }
  warn_of_idle_seed(options, console);
  const auto engine = Subject(options, console).engine(/*tune=*/true);
  NamedShapes sizes;
  if (!options.shapes.empty() || !engine->contents().portable.profiles.empty()) {
    sizes =
        shapes_by_name(*engine, engine->profiles().complete(options.shapes, options.use_profile));
  }
  Accuracy accuracy{tally(engine, options.use_profile, options, sizes, console, console)};
  if (!options.against.empty()) {
    const Options plain{
        .path = options.against,
        .allowed_folder = names_an_engine(options.against) ? "" : options.allowed_folder,
        .device = options.device,
        .threads = options.threads,
        .plugins = options.plugins,
        .allow_override = options.allow_override,
        .trust_embedded = options.trust_embedded};
    const auto reference = Subject(plain, console).engine(/*tune=*/false);
    const Ints& classes =
        accuracy.reference
            .emplace(tally(reference, {}, options, sizes, Reporter::silent(), console))
            .classes;
    size_t same = 0;
    for (size_t i = 0; i < classes.size(); ++i)
      same += classes[i] == accuracy.own.classes.at(i) ? 1 : 0;
    accuracy.agreement = accuracy.own.share(same);
  }
  accuracy.failure = failure_of(accuracy.own, options.min_top1);
  options.json ? print_accuracy_json(accuracy) : print_accuracy(accuracy, options);
  return accuracy.failure.empty() ? Status::Success : Status::Negative;
}

}  // namespace tenon::command
