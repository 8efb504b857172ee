#include "command/json_values.h"
#include "command/labels.h"
#include "command/surgery.h"
#include "command/verification.h"

namespace tenon::command {
namespace {

/// The last bin's limit is infinite, which JSON has as null.
Json histogram_json(const Histogram& histogram) {
  Json bins = Json::array();
  for (size_t bin = 0; bin < Histogram::kBins; ++bin) {
    if (histogram.counts[bin] == 0) continue;
    bins.push_back({{"up_to", Histogram::limit(bin)}, {"count", histogram.counts[bin]}});
  }
  return bins;
}

Json comparison_json(const Comparison& output) {
  const auto error = [&](double value) { return output.compared != 0 ? Json(value) : Json(); };
  Json object{{"name", output.name},
              {"passed", output.passed()},
              {"type", output.type},
              {"atol", output.atol},
              {"rtol", output.rtol},
              {"compared", output.compared},
              {"mismatches", output.mismatches},
              {"max_abs_error", error(output.max_abs_error)},
              {"mean_abs_error", error(output.mean_abs_error)},
              {"max_rel_error", error(output.max_rel_error)},
              {"l2_error", error(output.l2_error)},
              {"cosine", error(output.cosine)},
              {"histogram", histogram_json(output.histogram)},
              {"nan", output.actual.nan},
              {"inf", output.actual.infinite},
              {"expected_nan", output.expected.nan},
              {"expected_inf", output.expected.infinite}};
  if (!output.passed()) object["reason"] = output.failure;
  return object;
}

Json outcome_json(const Outcome& outcome) {
  const Verdict& verdict = outcome.verification.verdict;
  const bool passed = outcome.passed();
  Json object{{"at", outcome.label},
              {"profile", outcome.profile},
              {"shapes", outcome.shapes},
              {"status", passed             ? "passed"
                         : outcome.is_wrong ? "failed"
                                            : "skipped"},
              {"outputs", array_of(verdict.outputs, comparison_json)}};
  if (!passed) object["reason"] = outcome.skipped.empty() ? verdict.failure : outcome.skipped;
  return object;
}

Json layer_json(const Layer& layer) {
  return {{"tensor", layer.tensor},
          {"nodes", layer.step},
          {"added_error", layer.own.overall_error()},
          {"l2_error", layer.total.overall_error()},
          {"max_abs_error", layer.total.max_abs_error},
          {"cosine", layer.total.cosine}};
}

Json diagnosis_json(const Diagnosis& diagnosis) {
  return {{"node", diagnosis.node},
          {"tensor", diagnosis.tensor},
          {"cause", to_string(diagnosis.cause)},
          {"candidates", diagnosis.candidates},
          {"step", diagnosis.witness ? diagnosis.witness->step : Origins()}};
}

Json reproducer_json(const Reproducer& files) {
  return {{"model", files.model},
          {"data", files.data},
          {"nodes", files.nodes},
          {"command", files.command}};
}

}  // namespace

void print_surgery_json(const surgeon::Changes& changes, const EditCheck& check) {
  const auto change_json = [](const surgeon::Change& change) -> Json {
    return {{"what", change.what}, {"names", change.names}};
  };
  const bool is_compared = check.obstacle.empty();
  Json object{{"changes", array_of(changes.made, change_json)},
              {"outputs_changed", is_compared ? Json(!check.verdict.passed()) : Json()},
              {"outputs", array_of(check.verdict.outputs, comparison_json)}};
  if (!is_compared) object["reason"] = check.obstacle;
  print(object);
}

void print_accuracy_json(const Accuracy& accuracy) {
  const auto tally_json = [](const Tally& tally) -> Json {
    return {{"top1", tally.share(tally.top1)},
            {"top5", tally.share(tally.top5)},
            {"classes", tally.classes}};
  };
  Json object{{"passed", accuracy.failure.empty()}, {"samples", accuracy.own.classes.size()}};
  object.update(tally_json(accuracy.own));
  if (accuracy.reference) {
    object["reference"] = tally_json(*accuracy.reference);
    object["agreement"] = accuracy.agreement;
  }
  if (!accuracy.failure.empty()) object["reason"] = accuracy.failure;
  print(object);
}

void print_verify_json(const VerifyResult& result, const Options& options) {
  const Verification& verification = result.main().verification;
  const Verdict& verdict = verification.verdict;
  Json object{{"passed", verdict.passed()},
              {"reference", result.outcomes.front().verification.reference},
              {"shapes", result.main().shapes},
              {"outputs", array_of(verdict.outputs, comparison_json)},
              {"unchecked", verdict.unchecked},
              {"trials", array_of(result.outcomes, outcome_json)}};
  if (options.layers) object["layers"] = array_of(result.layers(), layer_json);
  if (!verdict.passed()) {
    object["reason"] = verdict.failure;
    object["first_divergence"] =
        verification.diagnosis ? diagnosis_json(*verification.diagnosis) : Json();
  }
  if (!options.reduce.empty()) {
    object["reduced"] = result.reproducer ? reproducer_json(*result.reproducer) : Json();
  }
  print(object);
}

}  // namespace tenon::command
