#include "exec/exports.h"

#include "command/common_options.h"
#include "command/json_values.h"
#include "io/shape_spec.h"

namespace tenon::command {
namespace {

void finish(AtomicFile& file, const Json& contents) {
  file.write(spell_json(contents));
  file.commit();
}

std::string name_of(const StepInfo& step) {
  return step.origins.empty() ? "copy" : join(step.origins, " + ");
}

}  // namespace

Exports::Exports(const ExecOptions& options) {
  const auto open = [&](std::optional<AtomicFile>& file, const std::string& path,
                        const char* flag) {
    if (path.empty()) return;
    refuse_overwriting(options, path, flag);
    file.emplace(path);
  };
  open(layers_, options.exports.layers, "--exportLayerInfo");
  open(times_, options.exports.times, "--exportTimes");
  open(output_, options.exports.output, "--exportOutput");
  open(profile_, options.exports.profile, "--exportProfile");
}

void Exports::write_layers(const Engine& engine, size_t profile) {
  if (!layers_) return;
  const Json layers = array_of(engine.steps(profile), [](const StepInfo& step) -> Json {
    return {{"Name", name_of(step)},
            {"LayerType", step.kind},
            {"Precision", to_string(step.precision)},
            {"TacticName", step.tactic}};
  });
  Json bindings = array_of(engine.inputs(), [](const PortInfo& port) { return port.name; });
  for (const PortInfo& port : output_ports(engine.graph())) bindings.push_back(port.name);
  finish(*layers_, {{"Layers", layers}, {"Bindings", bindings}});
}

void Exports::write_times(const std::vector<RunTimes>& runs) {
  if (!times_) return;
  finish(*times_, array_of(runs, [](const RunTimes& run) -> Json {
    const double launch = run.start + run.upload;
    return {{"startEnqMs", launch},
            {"endEnqMs", launch + run.call},
            {"startH2dMs", run.start},
            {"endH2dMs", launch},
            {"startComputeMs", launch},
            {"endComputeMs", launch + run.compute},
            {"startD2hMs", launch + run.call},
            {"endD2hMs", run.end()},
            {"h2dMs", run.upload},
            {"computeMs", run.compute},
            {"d2hMs", run.download},
            {"latencyMs", run.latency()}};
  }));
}

void Exports::write_outputs(const std::vector<NamedTensor>& outputs) {
  if (!output_) return;
  // JSON has no NaN or infinity, and null would hide which it was.
  const auto real = [](double value) {
    return std::isfinite(value) ? Json(value) : Json(text("{}", value));
  };
  finish(*output_, array_of(outputs, [&](const NamedTensor& output) -> Json {
    const Tensor& tensor = output.tensor;
    return {{"name", output.name},
            {"dimensions", shape_spec(tensor.shape())},
            {"values", is_float(tensor.dtype()) ? array_of(tensor.to_doubles(), real)
                                                : Json(tensor.to_integers())}};
  }));
}

void Exports::write_profile(const std::vector<StepInfo>& steps, const std::vector<Timings>& times) {
  if (!profile_) return;
  const size_t count = times.empty() ? 0 : times.front().count();
  double total = 0;
  for (const Timings& time : times) total += time.mean();
  Json rows = Json::array({Json::object({{"count", count}})});
  for (size_t i = 0; i < steps.size(); ++i) {
    rows.push_back({{"name", name_of(steps[i])},
                    {"timeMs", times[i].mean() * static_cast<double>(count)},
                    {"averageMs", times[i].mean()},
                    {"medianMs", times[i].median()},
                    {"percentage", total == 0 ? 0 : 100 * times[i].mean() / total}});
  }
  finish(*profile_, rows);
}

}  // namespace tenon::command
