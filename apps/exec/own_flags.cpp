#include "exec/own_flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <vector>

#include "base/format.h"

namespace tenon::command {
namespace {

struct Wording {
  std::string_view of_tenon;
  /// Empty if there is none.
  std::string_view own;
};

/// The first that fits is taken. tests/e2e/test_exec.py checks that both sides of each still exist.
constexpr auto kWordings = std::to_array<Wording>({
    {"sample inputs with --calibration-data, or --calibration-cache FILE",
     "a cache with --calib=FILE; `tenon calibrate` makes one from sample inputs"},
    {"--precision int8 or fp16", "--int8 or --fp16"},
    {"--precision fp16", "--fp16"},
    {"--device cpu", "--device=cpu"},
    {"--device cuda", "--device=0"},
    {"--min-shapes", "--minShapes"},
    {"--opt-shapes", "--optShapes"},
    {"--max-shapes", "--maxShapes"},
    {"--shapes", "--shapes"},
    {"--use-profile", "--useProfile"},
    {"--plugin", "--staticPlugins"},
    {"--embed-plugins", "--setPluginsToSerialize=LIB"},
    {"--calibration-cache", "--calib"},
    {"--layer-precision", "--layerPrecisions"},
    {"--input-type", "--inputIOFormats"},
    {"--output-type", "--outputIOFormats"},
    {"--timing-cache", "--timingCacheFile"},
    {"--allow-external-data", ""},
    {"--calibration-data", ""},
    {"--constant", ""},
    {"--golden", ""},
    {"--inputs", ""},
    {"--max-error", ""},
    {"--min-values", ""},
    {"--opt-values", ""},
    {"--precision", ""},
    {"--max-values", ""},
});

bool starts_with_words(std::string_view message, std::string_view words) {
  if (!message.starts_with(words)) return false;
  const auto next =
      static_cast<unsigned char>(message.size() > words.size() ? message[words.size()] : ' ');
  return std::isalnum(next) == 0 && next != '-';
}

bool ends_within_quotes(std::string_view words) {
  return std::ranges::count(words, '`') % 2 == 1 || std::ranges::count(words, '"') % 2 == 1;
}

/// Whether a flag's value comes next, as LIB, x:1x3 or libmine.so, and not more of the sentence.
bool starts_with_value(std::string_view rest) {
  if (!rest.starts_with(' ')) return false;
  const std::string_view word = rest.substr(1, rest.find_first_of(" ,;\n", 1) - 1);
  return word.find_first_not_of("abcdefghijklmnopqrstuvwxyz") != std::string_view::npos;
}

}  // namespace

std::string in_own_flags(std::string_view message) {
  std::string result;
  std::vector<std::string> lacking;
  while (!message.empty()) {
    const bool starts_word = result.empty() || result.back() == ' ' || result.back() == '(';
    const auto* const found = std::ranges::find_if(
        kWordings, [&](const Wording& it) { return starts_with_words(message, it.of_tenon); });
    const bool is_option = starts_word && found != kWordings.end() && !ends_within_quotes(result);
    if (is_option && !found->own.empty()) {
      result += found->own;
      message.remove_prefix(found->of_tenon.size());
      if (!starts_with_value(message)) continue;
      result += '=';
    } else {
      if (is_option && std::ranges::count(lacking, found->of_tenon) == 0) {
        lacking.emplace_back(found->of_tenon);
      }
      result += message.front();
    }
    message.remove_prefix(1);
  }
  if (lacking.empty()) return result;
  return text("{}\n  only `tenon` takes {}; --loadEngine runs what `tenon build` makes", result,
              join(lacking));
}

}  // namespace tenon::command
