#include "engine/engine.h"

#include <algorithm>
#include <set>

#include "backends/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/parallel.h"
#include "engine/plugins.h"
#include "engine/timing_cache.h"
#include "ir/scopes.h"
#include "plan/bind_plugins.h"

namespace tenon {
namespace {

constexpr std::string_view kRetune = "`tenon build ENGINE -o NEW` makes one for this device";

constexpr size_t kFewTactics = 3;

bool same_tactics(const PlanSummary& a, const PlanSummary& b) {
  return std::ranges::equal(a.steps, b.steps, {}, &StepInfo::tactic, &StepInfo::tactic);
}

/// Why `now` is not simply what was `stored` with that many artifacts, or nothing if it is.
std::string shortfall(const EngineCache& stored, size_t artifacts, const EngineCache& now) {
  if (now.artifacts.size() > artifacts) {
    return text("the engine's cache, made for {}, lacks {} of the artifacts needed here on {}",
                stored.device_description, now.artifacts.size() - artifacts,
                now.device_description);
  }
  if (stored.tuned && !std::ranges::equal(stored.plans, now.plans, same_tactics)) {
    return text(
        "the tactics that were timed on {} do not apply to {} with this Tenon and its "
        "libraries",
        stored.device_description, now.device_description);
  }
  return {};
}

void collect_weights(const Graph& graph, std::set<std::pair<const void*, size_t>>& weights) {
  for (const Value value : graph.values()) {
    if (const Tensor* constant = graph.constant(value)) {
      weights.emplace(constant->data(), constant->bytes());
    }
    for (const Graph* inner : subgraphs_of(graph.node(value).operation)) {
      collect_weights(*inner, weights);
    }
  }
}

}  // namespace

Engine::Engine(EngineContents contents, Device device, const EngineOptions& options,
               Reporter& reporter)
    : contents_(std::move(contents)),
      device_(std::move(device)),
      inputs_(input_ports(contents_.portable)),
      profiles_(contents_.portable),
      host_(make_cpu_backend()),
      threads_(options.threads > 0 ? options.threads : available_cores()) {
  auto& [portable, cache] = contents_;
  const PluginRegistry none;
  const PluginRegistry& plugins = options.plugins != nullptr ? *options.plugins : none;
  require_plugins(portable, plugins);
  std::vector<Bindings> opt_sizes;
  for (size_t profile = 0; profile < profiles_.size(); ++profile) {
    opt_sizes.push_back(profiles_.bind(profiles_.corner(profile)));
  }
  SavedStates states{opt_sizes.front()};
  const Graph bound =
      bind_plugins(without_shape_reads(portable), plugins, backend().is_gpu(), states, reporter);
  if (!states.by_instance.empty()) portable.graph = states.kept_in(portable.graph);
  cache.plans.clear();
  // A choice that was not timed here would not be stored, and the engine would load without it.
  const bool shares = !options.timing_cache.empty() && (options.tune || !device_.present);
  const Artifacts shared = shares ? read_timing_cache(options.timing_cache) : Artifacts();
  const CompileOptions compile{.tune = options.tune,
                               .threads = threads_,
                               .tf32 = portable.precision == Precision::Tf32,
                               .workspace_limit = static_cast<size_t>(portable.workspace_limit),
                               .most_tactics = options.level < kFullTuning ? kFewTactics : SIZE_MAX,
                               .shared = &shared};
  for (CompiledScript& compiled : compile_scripts(bound, backend(), host(), portable.fusion,
                                                  opt_sizes, compile, cache.artifacts, reporter)) {
    scripts_.push_back(std::move(compiled.script));
    cache.plans.push_back(std::move(compiled.summary));
  }
  if (shares && options.level == kFullTuning)
    extend_timing_cache(options.timing_cache, cache.artifacts);
  cache.device = device_.kind;
  cache.device_description = backend().description();
  cache.tuned = options.tune && backend().is_gpu();
}

std::shared_ptr<const Engine> Engine::build(PortableEngine portable, Device device,
                                            const EngineOptions& options, Reporter& reporter) {
  EngineOptions compile = options;
  const bool knows_shapes = !portable.profiles.empty() || portable.graph.symbols().empty();
  compile.tune = options.tune && options.level > 0 && knows_shapes && device.present;
  return std::shared_ptr<const Engine>(
      new Engine({std::move(portable), {}}, std::move(device), compile, reporter));
}

std::shared_ptr<const Engine> Engine::load(EngineContents contents, Device device,
                                           const EngineOptions& options, Reporter& reporter) {
  const auto refusal = [](const std::string& reason) {
    return Error(reason + ", and a strict load rebuilds nothing",
                 text("{}; or load it without --strict", kRetune));
  };
  const EngineCache& given = contents.cache;
  const EngineCache stored{given.device, given.device_description, given.tuned, given.plans};
  const size_t artifacts = given.artifacts.size();
  const bool is_foreign = stored.device != device.kind;
  if (is_foreign && options.strict) {
    throw refusal(text("the engine was built for {}, not for {}", stored.device_description,
                       device.backend->description()));
  }

  EngineOptions compile = options;
  compile.tune = false;
  const std::shared_ptr<Engine> engine(
      new Engine(std::move(contents), std::move(device), compile, reporter));
  EngineCache& cache = engine->contents_.cache;
  if (is_foreign) {
    reporter.warning(text("the engine was built for {}; its plan was rebuilt for {}, untuned. {}",
                          stored.device_description, cache.device_description, kRetune));
  } else if (const std::string reason = shortfall(stored, artifacts, cache); !reason.empty()) {
    if (options.strict) throw refusal(reason);
    reporter.warning(text("{}; its plan was rebuilt, untuned. {}", reason, kRetune));
  } else {
    cache.tuned = stored.tuned;
  }
  return engine;
}

size_t weight_bytes(const Graph& graph) {
  std::set<std::pair<const void*, size_t>> weights;
  collect_weights(graph, weights);
  size_t total = 0;
  for (const auto& [address, bytes] : weights) total += bytes;
  return total;
}

Device open_device_for(const EngineCache& cache, const DeviceRequest& request, Reporter& reporter) {
  if (request.kind != DeviceKind::Auto || cache.device != DeviceKind::Cpu) {
    return open_device(request, reporter);
  }
  reporter.note("device auto took cpu, because the engine was built for it");
  return open_device({DeviceKind::Cpu}, reporter);
}

}  // namespace tenon
