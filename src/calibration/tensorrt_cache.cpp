// TensorRT's cache: a header, then `name: hex` with the bits of each tensor's scale.
#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "base/file.h"
#include "base/parsing.h"
#include "calibration/cache.h"
#include "calibration/identity.h"
#include "passes/int8_layers.h"

namespace tenon {
namespace {

constexpr float kLevels = 127;
constexpr std::string_view kBlanks = " \t\r";

std::optional<float> scale_of(std::string_view digits) {
  digits.remove_prefix(std::min(digits.size(), digits.find_first_not_of(kBlanks)));
  const std::optional<uint32_t> bits = number_in<uint32_t>(digits, 16);
  // TensorRT leaves out leading zeros, but a short number other than 0 is a file cut short.
  if (!bits || (*bits != 0 && digits.size() < 7)) return std::nullopt;
  const auto scale = std::bit_cast<float>(*bits);
  return scale >= 0 ? std::optional(scale) : std::nullopt;
}

}  // namespace

TensorRanges parse_tensorrt_cache(std::string_view contents, const OnnxModel& model,
                                  Reporter& reporter) {
  const std::set<std::string> known = tensor_names(model);
  TensorRanges ranges;
  std::vector<std::string> strangers;
  size_t end = contents.find('\n', contents.find("TRT-"));
  for (auto number = 2 + std::ranges::count(contents.substr(0, end), '\n');
       end != std::string_view::npos; ++number) {
    contents.remove_prefix(end + 1);
    end = contents.find('\n');
    std::string_view line = contents.substr(0, end);
    line = line.substr(0, line.find_last_not_of(kBlanks) + 1);
    if (line.empty()) continue;
    const size_t colon = line.rfind(':');
    const auto scale =
        colon == std::string_view::npos ? std::nullopt : scale_of(line.substr(colon + 1));
    if (!scale) {
      throw Error(text("line {} is not a tensor's name, a colon and its scale in hex", number),
                  "the file is damaged: make it again");
    }
    const std::string name(line.substr(0, colon));
    const float threshold = *scale * kLevels;
    if (known.contains(name)) {
      ranges[name] = {threshold, threshold, true, std::isfinite(threshold)};
    } else if (name.find("Unnamed Layer") == std::string::npos) {
      strangers.push_back(name);
    }
  }
  // It says nothing of weights, so names are all that there is to go by.
  if (ranges.size() <= strangers.size()) {
    throw Error(ranges.empty() && strangers.empty()
                    ? "it holds no tensor of the model"
                    : text("it does not match the model, which lacks {} of its {} tensors, such as "
                           "\"{}\"",
                           strangers.size(), strangers.size() + ranges.size(), strangers.front()),
                "use the cache that was made for this model, or calibrate it");
  }
  if (!strangers.empty()) {
    reporter.warning(text("the model lacks {} of the cache's tensors, such as \"{}\"",
                          strangers.size(), strangers.front()));
  }
  return ranges;
}

void write_tensorrt_cache(const std::string& path, const Calibration& calibration,
                          const std::string& version) {
  const bool is_minmax = calibration.method.value().kind == CalibrationMethod::Kind::MinMax;
  AtomicFile file(path);
  file.write(text("TRT-{}-{}\n", version, is_minmax ? "MinMaxCalibration" : "EntropyCalibration2"));
  for (const auto& [name, range] : calibration.ranges) {
    if (passes::is_made_up(name)) continue;
    if (name.find('\n') != std::string::npos) {
      throw Error(text("TensorRT's format cannot hold the name \"{}\"", name), "use Tenon's own");
    }
    const float scale = (range.threshold > 0 ? range.threshold : 1) / kLevels;
    file.write(text("{}: {:08x}\n", name, std::bit_cast<uint32_t>(scale)));
  }
  file.commit();
}

}  // namespace tenon
