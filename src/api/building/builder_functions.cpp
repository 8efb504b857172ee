// The C API's functions on a TenonEngineBuilder.
#include "api/building/builder_handle.h"
#include "api/building/network.h"
#include "builder/profile.h"
#include "calibration/planning.h"
#include "engine/timing_cache.h"
#include "onnx/plugin_file.h"

using namespace tenon;
using namespace tenon::api;

namespace {

TenonEngine* build(const TenonEngineBuilder& builder, std::optional<OnnxModel> model) {
  const Settings& settings = *builder.settings;
  CallbackReporter reporter(settings);
  HeldEngine held{settings.plugins};
  PluginRegistry& plugins = held.plugins.registry;
  if (builder.allows_overrides) plugins.allow_overrides();

  const Device device = builder.cuda_architecture != 0
                            ? open_offline_cuda(builder.cuda_architecture)
                            : open_device(settings.device, reporter);
  if (device.kind == DeviceKind::Cuda && device.present) held.ordinal = settings.device.ordinal;

  if (!builder.timing_cache.empty())
    check_timing_cache(builder.timing_cache, device.kind, reporter);

  BuildOptions options = builder.options;
  options.plugins = &plugins;
  if (!builder.profiles.empty()) {
    options.profiles = make_profiles(declared_inputs(*model), builder.profiles, reporter);
  }
  Workbench bench{*model, options, device.present ? device : open_device({DeviceKind::Cpu}),
                  settings.threads, reporter};
  std::optional<PrecisionPlan> plan;
  PortableEngine portable = make_requested(bench, builder.lowering, plan, [&] { model.reset(); });
  portable.workspace_limit =
      static_cast<int64_t>(std::min<size_t>(builder.workspace_limit, INT64_MAX));
  held.engine = Engine::build(std::move(portable), device,
                              {.threads = settings.threads,
                               .tune = builder.tunes,
                               .plugins = &plugins,
                               .timing_cache = builder.timing_cache},
                              reporter);
  if (!builder.lowering.data.paths.empty()) {
    bench.options.plan = &plan.value();
    const SampleError error = measure_error(bench, builder.lowering, held.engine, device.present);
    reporter.note(text("against float32 on {} samples, the relative error is {:.3g}", error.samples,
                       error.worst()));
  }
  return new TenonEngine(std::move(held));
}

}  // namespace

TenonStatus tenon_builder_create(TenonRuntime* runtime, TenonEngineBuilder** builder) {
  return guarded([&] {
    TenonEngineBuilder*& result = need_result(builder, "builder");
    result = new TenonEngineBuilder{need(runtime, "runtime").settings};
  });
}

void tenon_builder_destroy(TenonEngineBuilder* builder) { delete builder; }

TenonStatus tenon_builder_load_plugin(TenonEngineBuilder* builder, const char* path) {
  return guarded([&] {
    load_plugin_file(std::string(need_text(path, "path")),
                     need(builder, "builder").settings->plugins.registry);
  });
}

TenonStatus tenon_builder_set_allow_override(TenonEngineBuilder* builder, int32_t allow) {
  return guarded([&] { need(builder, "builder").allows_overrides = allow != 0; });
}

TenonStatus tenon_builder_set_precision(TenonEngineBuilder* builder, const char* precision) {
  return guarded([&] {
    need(builder, "builder").options.precision = parse_precision(need_text(precision, "precision"));
  });
}

TenonStatus tenon_builder_set_layer_precision(TenonEngineBuilder* builder, const char* pattern,
                                              const char* precision) {
  return guarded([&] {
    need(builder, "builder")
        .lowering.layers.emplace_back(need_text(pattern, "pattern"),
                                      parse_precision(need_text(precision, "precision")));
  });
}

TenonStatus tenon_builder_add_calibration_data(TenonEngineBuilder* builder, const char* path) {
  return guarded(
      [&] { need(builder, "builder").lowering.data.paths.emplace_back(need_text(path, "path")); });
}

TenonStatus tenon_builder_set_calibration_cache(TenonEngineBuilder* builder, const char* path) {
  return guarded([&] { need(builder, "builder").lowering.cache = need_text(path, "path"); });
}

TenonStatus tenon_builder_set_calibration_method(TenonEngineBuilder* builder, const char* method,
                                                 double percentile) {
  return guarded([&] {
    CalibrationMethod chosen{parse_method(need_text(method, "method"))};
    if (chosen.kind == CalibrationMethod::Kind::Percentile) chosen.percentile = percentile;
    if (!(chosen.percentile >= 50) || chosen.percentile > 100) {
      fail("a percentile is from 50 to 100, and {} was given", percentile);
    }
    need(builder, "builder").lowering.method = chosen;
  });
}

TenonStatus tenon_builder_set_max_error(TenonEngineBuilder* builder, double error) {
  return guarded([&] {
    if (!(error >= 0)) fail("an error is 0 or more, and {} was given", error);
    need(builder, "builder").lowering.max_error = error;
  });
}

TenonStatus tenon_builder_set_fusion(TenonEngineBuilder* builder, int32_t fusion) {
  return guarded([&] { need(builder, "builder").options.fusion = fusion != 0; });
}

TenonStatus tenon_builder_set_tuning(TenonEngineBuilder* builder, int32_t tuning) {
  return guarded([&] { need(builder, "builder").tunes = tuning != 0; });
}

TenonStatus tenon_builder_set_timing_cache(TenonEngineBuilder* builder, const char* path) {
  return guarded([&] { need(builder, "builder").timing_cache = need_text(path, "path"); });
}

TenonStatus tenon_builder_set_workspace_limit(TenonEngineBuilder* builder, size_t bytes) {
  return guarded([&] { need(builder, "builder").workspace_limit = bytes; });
}

TenonStatus tenon_builder_set_cuda_architecture(TenonEngineBuilder* builder, int32_t architecture) {
  return guarded([&] {
    need(builder, "builder");
    if (architecture != 0) open_offline_cuda(architecture);
    builder->cuda_architecture = architecture;
  });
}

TenonStatus tenon_builder_set_input_range(TenonEngineBuilder* builder, size_t profile,
                                          const char* input, const TenonShapeRange* range) {
  return guarded([&] {
    std::vector<ShapeRequest>& profiles = need(builder, "builder").profiles;
    if (profile > profiles.size()) {
      misuse("profile {} cannot come before profile {}", profile, profiles.size());
    }
    const std::string name(need_text(input, "input"));
    const TenonShapeRange given = read_struct(range, "range");
    const auto sizes = [&](const int64_t* values, std::string_view field) {
      const std::span all = need_array(values, given.rank, field);
      return Ints(all.begin(), all.end());
    };
    const ShapeRange read{sizes(given.min, "min"), sizes(given.opt, "opt"),
                          sizes(given.max, "max")};
    ShapeRequest& request = profile < profiles.size() ? profiles[profile] : profiles.emplace_back();
    request.min[name] = read.min;
    request.opt[name] = read.opt;
    request.max[name] = read.max;
    request.of_values.erase(name);
    if (given.of_values != 0) request.of_values.insert(name);
  });
}

TenonStatus tenon_builder_build(const TenonEngineBuilder* builder, const TenonNetwork* network,
                                TenonEngine** engine) {
  return guarded([&] {
    TenonEngine*& result = need_result(engine, "engine");
    result = build(need(builder, "builder"), need(network, "network").finished());
  });
}

TenonStatus tenon_builder_build_and_clear(const TenonEngineBuilder* builder, TenonNetwork* network,
                                          TenonEngine** engine) {
  return guarded([&] {
    TenonEngine*& result = need_result(engine, "engine");
    need(builder, "builder");
    std::optional<OnnxModel> model = need(network, "network").finished();
    *network = TenonNetwork("network", {});
    result = build(*builder, std::move(model));
  });
}
