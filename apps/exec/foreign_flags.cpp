#include "exec/foreign_flags.h"

#include <array>
#include <span>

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

}  // namespace tenon::command
