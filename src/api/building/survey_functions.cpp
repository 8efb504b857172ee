// The C API's functions that study a network without building it.
#include "api/building/builder_handle.h"
#include "api/building/network.h"
#include "base/file.h"
#include "calibration/cache.h"
#include "calibration/calibrate.h"

using namespace tenon;
using namespace tenon::api;

namespace {

/// A network, as a builder's plugins and profiles show it.
struct Survey {
  Survey(const TenonEngineBuilder* builder, const TenonNetwork* network)
      : reporter(*need(builder, "builder").settings),
        plugins(builder->settings->plugins),
        model(need(network, "network").finished()),
        options{.plugins = &plugins.registry} {
    if (builder->allows_overrides) plugins.registry.allow_overrides();
    if (builder->profiles.empty()) return;
    options.profiles = make_profiles(declared_inputs(model), builder->profiles, reporter);
  }

  CallbackReporter reporter;
  Plugins plugins;
  OnnxModel model;
  ImportOptions options;
};

}  // namespace

TenonStatus tenon_builder_check(const TenonEngineBuilder* builder, const TenonNetwork* network,
                                void (*found)(void*, const TenonUnsupported*), void* user_data) {
  return guarded([&] {
    need(found, "found");
    const Survey survey(builder, network);
    for (const Unsupported& finding : survey.model.check(survey.options)) {
      std::vector<const char*> nodes;
      for (const std::string& node : finding.nodes) nodes.push_back(node.c_str());
      const std::string description = describe({finding});
      const TenonUnsupported view{.struct_size = sizeof view,
                                  .op = finding.op.c_str(),
                                  .domain = finding.domain.c_str(),
                                  .node_count = nodes.size(),
                                  .nodes = nodes.data(),
                                  .reason = finding.reason.c_str(),
                                  .remedy = finding.remedy.c_str(),
                                  .description = description.c_str()};
      found(user_data, &view);
    }
  });
}

TenonStatus tenon_builder_find_structural_inputs(const TenonEngineBuilder* builder,
                                                 const TenonNetwork* network,
                                                 void (*found)(void*, const char*),
                                                 void* user_data) {
  return guarded([&] {
    need(found, "found");
    const Survey survey(builder, network);
    for (const std::string& input : survey.model.structural_inputs(survey.options)) {
      found(user_data, input.c_str());
    }
  });
}

TenonStatus tenon_builder_calibrate(const TenonEngineBuilder* builder, const TenonNetwork* network,
                                    const char* path) {
  return guarded([&] {
    Survey survey(builder, network);
    const std::string file(need_text(path, "path"));
    const PrecisionRequest& request = builder->lowering;
    if (request.data.paths.empty()) {
      throw Error("there is no data to calibrate on", "add calibration data to the builder");
    }
    {
      const AtomicFile probe(file);  // A bad path shows before the long work.
    }
    const Workbench bench{survey.model,
                          {survey.options.profiles, survey.options.plugins},
                          open_device(builder->settings->device, survey.reporter),
                          builder->settings->threads,
                          survey.reporter};
    const Samples samples = bench.read(request.data);
    const CalibrationMethod method = request.method.value_or(CalibrationMethod{});
    write_cache(file, {calibrate(bench, samples, method), method, samples.sample_count()},
                survey.model);
  });
}
