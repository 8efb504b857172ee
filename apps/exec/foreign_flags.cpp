#include "exec/foreign_flags.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "base/format.h"

namespace tenon::command {
namespace {

struct Group {
  /// Separated by spaces.
  std::string_view flags;
  std::string_view words;
};

constexpr auto kIgnored = std::to_array<Group>({
    {"--explicitBatch", "a model's batch is always explicit"},
    {"--tacticSources --avgTiming --minTiming --heuristic --maxTactics --preview --maxAuxStreams "
     "--tilingOptimizationLevel --l2LimitForTiling --noCompilationCache --noBuilderCache "
     "--errorOnTimingCacheMiss --tempdir --tempfileControls --monitorMemory --directIO",
     "it steers TensorRT's builder"},
    {"--versionCompatible --vc --hardwareCompatibilityLevel --excludeLeanRuntime --useRuntime "
     "--leanDLLPath",
     "every engine opens on other GPUs and in later releases"},
    {"--profilingVerbosity --nvtxMode", "steps always have their full description"},
    {"--avgRuns", "no running averages are printed"},
    {"--threads --exposeDMA", "each stream has a thread, which waits for its own copies"},
    {"--useSpinWait --noSpinWait --sleepTime --idleTime --useManagedMemory --persistentCacheRatio "
     "--allocationStrategy --noCudaGraph",
     "Tenon has one way to allocate, launch and wait"},
    {"--allowGPUFallback", "no layer runs on a DLA"},
    {"--pluginInstanceNorm --nativeInstanceNorm", "InstanceNormalization is built in"},
});

constexpr auto kRefused = std::to_array<Group>({
    {"--fp8 --int4", "quantize the model, whose own types are kept, or use --int8 or --fp16"},
    {"--layerOutputTypes", "use --layerPrecisions, which holds for a node's outputs too"},
    {"--useDLACore --layerDeviceTypes --buildDLAStandalone --safe",
     "leave it out: Tenon runs on GPUs and CPUs"},
    {"--refit --stripWeights --stripAllWeights --dumpRefit",
     "build anew for other weights; --timingCacheFile makes that quick"},
    {"--batch --maxBatch", "give whole shapes, with --shapes"},
    {"--deploy --model --uff --uffInput --output",
     "convert the model to ONNX, and name it with --onnx"},
});

struct Wording {
  std::string_view of_tenon;
  /// Empty if there is none.
  std::string_view own;
};

/// The first that fits is taken.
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

std::optional<std::string_view> look_up(std::span<const Group> groups, const std::string& flag) {
  for (const Group& group : groups) {
    if ((' ' + std::string(group.flags) + ' ').find(' ' + flag + ' ') != std::string::npos) {
      return group.words;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string_view> reason_to_ignore(const std::string& flag) {
  return look_up(kIgnored, flag);
}

std::optional<std::string> remedy_for(const std::string& flag) {
  return std::optional<std::string>(look_up(kRefused, flag));
}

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
