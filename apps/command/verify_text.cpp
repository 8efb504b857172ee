// What `tenon verify` prints for people.
#include <algorithm>
#include <array>

#include "command/verification.h"

namespace tenon::command {
namespace {

/// The bins from the first that is not empty to the last.
std::pair<size_t, size_t> used_bins(const Histogram& histogram, size_t first = 0) {
  size_t end = Histogram::kBins;
  while (end > first && histogram.counts[end - 1] == 0) --end;
  while (first < end && histogram.counts[first] == 0) ++first;
  return {first, end};
}

/// Rounded up, so that a single outlier shows.
size_t scaled(int64_t count, int64_t most, size_t width) {
  return static_cast<size_t>((count * static_cast<int64_t>(width) + most - 1) / most);
}

std::string spell_limit(size_t bin) {
  return bin == 0 ? "0" : text("{:.0e}", Histogram::limit(bin));
}

/// A bar per order of magnitude, leaving out the values that are exact.
std::string sparkline(const Histogram& histogram) {
  constexpr std::array kBars{" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  const auto [first, end] = used_bins(histogram, 1);
  if (first == end) return "all exact";
  const int64_t most = std::ranges::max(std::span(histogram.counts).subspan(first));
  std::string bars;
  for (size_t bin = first; bin < end; ++bin) {
    bars += kBars[scaled(histogram.counts[bin], most, kBars.size() - 1)];
  }
  return text("{} {} {}", spell_limit(first - 1), bars, spell_limit(end - 1));
}

void print_histogram(const Comparison& output) {
  constexpr size_t kWidth = 32;
  const Histogram& histogram = output.histogram;
  const int64_t most = std::ranges::max(histogram.counts);
  const auto [first, end] = used_bins(histogram, 1);
  Table table;
  for (size_t bin = 0; bin < end; bin = std::max(bin + 1, first)) {
    const int64_t count = histogram.counts[bin];
    if (bin == 0 && count == 0) continue;
    table.push_back({bin == 0 ? "exact" : "up to " + spell_limit(bin), text("{:9}", count),
                     std::string(scaled(count, most, kWidth), '#')});
  }
  print_line("absolute errors of \"{}\":", output.name);
  print_table(table);
}

void print_non_finite(const Comparison& output, std::string_view where) {
  const NonFinite& got = output.actual;
  const NonFinite& wanted = output.expected;
  if (got == NonFinite{} && wanted == NonFinite{}) return;
  print_line("\"{}\" has {} NaN and {} infinite values{}; the expected one has {} and {}",
             output.name, got.nan, got.infinite, where, wanted.nan, wanted.infinite);
}

void print_outputs(const Verdict& verdict, bool in_full) {
  Table table{{"", "output", "type", "max abs", "max rel", "cosine", "atol", "rtol", "abs errors"}};
  for (const Comparison& output : verdict.outputs) {
    table.push_back({output.passed() ? "ok" : "FAIL", output.name, output.type});
    if (output.compared == 0) continue;
    table.back().insert(table.back().end(),
                        {text("{:.2e}", output.max_abs_error), text("{:.2e}", output.max_rel_error),
                         text("{:.7f}", output.cosine), text("{:.2g}", output.atol),
                         text("{:.2g}", output.rtol), sparkline(output.histogram)});
  }
  print_table(table);
  for (const Comparison& output : verdict.outputs) {
    if (!output.passed()) print_line("\"{}\": {}", output.name, output.failure);
    print_non_finite(output, "");
  }
  for (const Comparison& output : verdict.outputs) {
    if (output.compared == 0 || (output.passed() && !in_full)) continue;
    print_histogram(output);
    if (!in_full) break;
  }
}

std::string name_of(const Outcome& outcome, const VerifyResult& result) {
  const bool has_several = result.outcomes.front().profile != result.outcomes.back().profile;
  return has_several ? text("profile {} {}", outcome.profile, outcome.label) : outcome.label;
}

std::string spec_of(const NamedShapes& shapes) {
  std::vector<std::string> entries;
  for (const auto& [name, shape] : shapes)
    entries.push_back(text("{}:{}", name, shape_spec(shape)));
  return join(entries, ",");
}

void print_outcomes(const VerifyResult& result) {
  Table table{{"", "at", "shapes", "max abs"}};
  for (const Outcome& outcome : result.outcomes) {
    const Verdict& verdict = outcome.verification.verdict;
    const bool passed = outcome.passed();
    double worst = 0;
    for (const Comparison& output : verdict.outputs) worst = std::max(worst, output.max_abs_error);
    table.push_back({passed             ? "ok"
                     : outcome.is_wrong ? "FAIL"
                                        : "-",
                     name_of(outcome, result), spec_of(outcome.shapes),
                     verdict.outputs.empty() ? "" : text("{:.2e}", worst),
                     outcome.skipped.empty() ? verdict.failure : "skipped: " + outcome.skipped});
  }
  print_line("shapes tried:");
  print_table(table);
  for (const Outcome& outcome : result.outcomes) {
    if (&outcome == &result.main()) continue;
    for (const Comparison& output : outcome.verification.verdict.outputs) {
      print_non_finite(output, " at " + spec_of(outcome.shapes));
    }
  }
}

void print_layers(const std::vector<Layer>& layers, bool in_full) {
  Table table{{"", "tensor", "added", "built up", "max abs", "cosine", "step"}};
  for (const Layer& layer : layers) {
    table.push_back(
        {layer.own.passed() ? "" : "!", layer.tensor, text("{:.2e}", layer.own.overall_error()),
         text("{:.2e}", layer.total.overall_error()), text("{:.2e}", layer.total.max_abs_error),
         text("{:.7f}", layer.total.cosine), abridged(layer.step, in_full)});
  }
  print_line("relative errors of {}:", counted(layers.size(), "layer"));
  print_table(table);
}

void print_diagnosis(const Verification& verification, const Options& options) {
  const Diagnosis& diagnosis = verification.diagnosis.value();
  print_line("first divergence: {}", place_of(diagnosis));
  print_line("  {}", meaning_of(diagnosis.cause));
  if (diagnosis.cause == Cause::Unknown && options.against.empty()) {
    print_line(
        "  To find the node, give the model that the golden outputs came from with --against.");
  }
  if (diagnosis.candidates.size() > 1) {
    print_line("  The engine's graph has merged these nodes, and any may be the one: {}",
               abridged(diagnosis.candidates, options.verbose));
  }
  if (!diagnosis.witness) return;
  const Layer& witness = *diagnosis.witness;
  if (witness.step.size() > 1) {
    print_line("  It runs in one step with: {}", abridged(witness.step, options.verbose));
  }
  const bool builds_up = diagnosis.cause == Cause::Rounding;
  const Comparison& shown = builds_up ? witness.total : witness.own;
  print_line("  In \"{}\", {}", witness.tensor,
             shown.passed() ? text("the relative error is {:.2e}", shown.l2_error) : shown.failure);
  if (!builds_up) return;
  const Layer& worst = *std::ranges::max_element(
      verification.layers, {}, [](const Layer& layer) { return layer.own.l2_error; });
  print_line("  The step that adds most, {:.2e}, is that of \"{}\". --layers shows them all.",
             worst.own.l2_error, worst.tensor);
}

}  // namespace

void print_verify_text(const VerifyResult& result, const Options& options) {
  const Outcome& main = result.main();
  const Verification& verification = main.verification;
  const Verdict& verdict = verification.verdict;
  const bool has_several = result.outcomes.size() > 1;
  const std::string where = has_several ? " at " + spec_of(main.shapes) : "";
  if (has_several) print_outcomes(result);
  if (!verification.reference.empty()) {
    print_line("compared{} with {}:", where, verification.reference);
    print_outputs(verdict, options.verbose);
  }
  if (options.layers) print_layers(result.layers(), options.verbose);
  if (verification.diagnosis) print_diagnosis(verification, options);
  if (const std::optional<Reproducer>& files = result.reproducer) {
    print_line("reduced to {} in {}: {}", counted(files->nodes.size(), "node"), files->model,
               abridged(files->nodes, options.verbose));
    print_line("  {}", files->command);
  }
  if (!verdict.passed()) return print_line("FAILED{}: {}", where, verdict.failure);
  const auto passes = std::ranges::count_if(result.outcomes, &Outcome::passed);
  print_line("PASSED: {}{}", counted(verdict.outputs.size(), "output"),
             has_several ? text(" at {} of {} shapes", passes, result.outcomes.size()) : "");
}

}  // namespace tenon::command
