#include "calibration/cache.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "base/parsing.h"
#include "calibration/identity.h"
#include "passes/int8_layers.h"

namespace tenon {
namespace {

/// With floats, so that each number is written as briefly as it can be read back.
using Json =
    nlohmann::basic_json<std::map, std::vector, std::string, bool, int64_t, uint64_t, float>;

constexpr const char* kFormat = "tenon-calibration";
constexpr int64_t kVersion = 1;
constexpr const char* kAgain = "calibrate this model: tenon calibrate MODEL --data SRC -o CACHE";

Json json_of(const TensorRange& range) {
  Json entry{{"peak", range.peak},
             {"threshold", range.threshold},
             {"signed", range.has_negatives},
             {"finite", range.is_finite}};
  if (!range.thresholds.empty()) {
    entry["channels"] = {
        {"axis", range.axis}, {"thresholds", range.thresholds}, {"means", range.means}};
  }
  return entry;
}

/// The library would cast any number, whether or not it fits.
int64_t count_at(const Json& object, const char* key) {
  const Json& value = object.at(key);
  if (!value.is_number_integer()) throw Error(text("its \"{}\" is no whole number", key), kAgain);
  return value;
}

TensorRange range_of(const std::string& name, const Json& entry) {
  TensorRange range{entry.at("peak"), entry.at("threshold"), entry.at("signed"),
                    entry.at("finite")};
  if (entry.contains("channels")) {
    const Json& channels = entry.at("channels");
    range.axis = count_at(channels, "axis");
    channels.at("thresholds").get_to(range.thresholds);
    channels.at("means").get_to(range.means);
  }
  const auto is_magnitude = [](float value) { return std::isfinite(value) && value >= 0; };
  if (!is_magnitude(range.peak) || !is_magnitude(range.threshold) || range.axis < 0 ||
      !std::ranges::all_of(range.thresholds, is_magnitude) ||
      range.means.size() != range.thresholds.size()) {
    throw Error(text("the range of tensor \"{}\" is damaged", name), kAgain);
  }
  return range;
}

void require_same_model(const Json& file, const TensorRanges& ranges, const OnnxModel& model) {
  const ModelDigests own = digests_of(model);
  if (file.at("structure") != own.structure) {
    const std::set<std::string> names = tensor_names(model);
    for (const auto& [name, range] : ranges) {
      if (names.contains(name) || passes::is_made_up(name)) continue;
      throw Error(text("it does not match the model, which has no tensor \"{}\": it was made for "
                       "another, or tensors have been renamed",
                       name),
                  kAgain);
    }
    throw Error("it does not match the model: it was made for one with other nodes or names",
                kAgain);
  }
  if (file.at("weights") != own.weights) {
    throw Error("it does not match the model: it was made for other weights", kAgain);
  }
}

Calibration parse_own(std::string_view contents, const OnnxModel& model) {
  const Json file = Json::parse(contents);
  if (file.at("format") != kFormat) throw Error("it is JSON of another kind", kAgain);
  if (const int64_t version = count_at(file, "version"); version != kVersion) {
    throw Error(text("it has format version {}, and this Tenon reads {}", version, kVersion),
                "use a newer Tenon, or calibrate again");
  }
  const CalibrationMethod method{parse_method(file.at("method").get<std::string>()),
                                 std::stod(file.at("percentile").dump())};
  Calibration calibration{{}, method, static_cast<size_t>(count_at(file, "samples"))};
  for (const auto& [name, entry] : file.at("tensors").get_ref<const Json::object_t&>()) {
    calibration.ranges[name] = range_of(name, entry);
  }
  require_same_model(file, calibration.ranges, model);
  return calibration;
}

}  // namespace

Calibration read_cache(const std::string& path, const OnnxModel& model, Reporter& reporter) {
  const MappedFile file = map_text(path, "calibration cache");
  const std::string_view contents = without_byte_order_mark(file.contents());
  const std::string_view start =
      contents.substr(std::min(contents.size(), contents.find_first_not_of(" \t\r\n")));
  const std::string place = text("calibration cache \"{}\"", path);
  try {
    if (start.starts_with("TRT-")) return {parse_tensorrt_cache(contents, model, reporter)};
    if (start.starts_with('{')) return parse_own(contents, model);
    throw Error(start.empty() ? "it is empty" : "it is neither Tenon's nor TensorRT's", kAgain);
  } catch (const Error& error) {
    throw error.within(place);
  } catch (const std::invalid_argument&) {
    throw Error(text("{}: its percentile is no number", place), kAgain);
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();  // Its first word is the library's code.
    throw Error(text("{} is damaged or cut short: {}", place, cause.substr(cause.find(' ') + 1)),
                kAgain);
  }
}

void write_cache(const std::string& path, const Calibration& calibration, const OnnxModel& model) {
  const auto spelled = [](const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
  };
  const ModelDigests digests = digests_of(model);
  const CalibrationMethod& method = calibration.method.value();
  // A line for each tensor, so that two caches can be compared.
  std::vector<std::string> lines;
  for (const auto& [name, range] : calibration.ranges) {
    lines.push_back(text("\n  {}: {}", spelled(name), spelled(json_of(range))));
  }
  AtomicFile file(path);
  file.write(text(R"({{"format": "{}", "version": {}, "method": "{}", "percentile": {}, )"
                  R"("samples": {},{} "weights": "{}", "structure": "{}", "tensors": {{{}{}}}}}{})",
                  kFormat, kVersion, method.kind, method.percentile, calibration.samples, "\n",
                  digests.weights, digests.structure, join(lines, ","), "\n", "\n"));
  file.commit();
}

}  // namespace tenon
