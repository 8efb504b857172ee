#include "calibration/planning.h"

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/wildcard.h"
#include "builder/profile.h"
#include "calibration/cache.h"
#include "calibration/identity.h"
#include "calibration/search.h"
#include "passes/int8_layers.h"

namespace tenon {
namespace {

using Names = std::vector<std::string>;

Error matches_nothing(const std::string& pattern, std::string_view kind, const Names& names) {
  const Names near = near_misses(pattern, names);
  return Error(text("\"{}\" matches no {} of the model", pattern, kind),
               near.empty()
                   ? "`tenon inspect MODEL --verbose` shows the names; * stands for any text"
                   : text("did you mean \"{}\"?", near.front()));
}

void add_pins(const Workbench& bench, const ByPattern<Precision>& layers, PrecisionPlan& plan) {
  for (int priority = 0; const auto& [pattern, precision] : layers) {
    const Precision whole = bench.options.precision;
    if (precision == Precision::Tf32 ||
        (whole == Precision::Tf32 && precision == Precision::Fp32)) {
      throw Error("tf32 holds for all float32 layers of an engine, or for none",
                  "use it with --precision alone");
    }
    const Pin pin{precision, text("--layer-precision {}:{}", pattern, precision), ++priority};
    Names others;
    bool is_used = false;
    for_each_node(bench.model, [&](const importer::ModelNode& node) {
      if (!matches_wildcard(pattern, node.name) && node.op != pattern) {
        return others.push_back(node.name);
      }
      plan.pins[node.name] = pin;
      is_used = true;
    });
    if (!is_used) throw matches_nothing(pattern, "node or operator", others);
  }
}

std::map<std::string, DType> port_types(const std::vector<DeclaredPort>& ports,
                                        const ByPattern<DType>& wanted, std::string_view role) {
  std::map<std::string, DType> types;
  for (const auto& [pattern, type] : wanted) {
    Names others;
    for (const DeclaredPort& port : ports) {
      const bool is_alike = is_float(port.dtype.value_or(DType::F32)) == is_float(type);
      if (pattern.empty() ? is_alike : matches_wildcard(pattern, port.name)) {
        types[port.name] = type;
      } else {
        others.push_back(port.name);
      }
    }
    if (others.size() < ports.size()) continue;
    if (!pattern.empty()) throw matches_nothing(pattern, role, others);
    throw Error(text("the model has no {} of the same kind as {}", role, type),
                text("name the {}, as in NAME:{}", role, type));
  }
  return types;
}

bool is_quantized(const OnnxModel& model) {
  return std::ranges::any_of(model.summary().operators, [](const auto& counted) {
    const std::string& op = counted.first;
    return op.ends_with("uantizeLinear") || op.starts_with("QLinear") || op.ends_with("Integer");
  });
}

void check_request(const Workbench& bench, const PrecisionRequest& request,
                   const passes::Wishes& wishes) {
  const bool has_data = !request.data.paths.empty();
  const bool wants_int8 = wishes.mentions(Precision::Int8);
  if (wants_int8 && !has_data && request.cache.empty() && !is_quantized(bench.model)) {
    throw Error(
        "int8 needs the ranges of the model's tensors, and neither calibration data nor a "
        "calibration cache is given",
        "give sample inputs with --calibration-data, or --calibration-cache FILE");
  }
  if (request.max_error && !has_data) {
    throw Error("--max-error is measured on sample data, and none is given",
                "give it with --calibration-data");
  }
  if (request.max_error && wishes.precision() <= Precision::Tf32) {
    throw Error(text("--max-error has no layer to raise in {}", wishes.precision()),
                "add --precision fp16, bf16 or int8");
  }
  const bool uses_ranges = wants_int8 || wishes.mentions(Precision::Fp16);
  if (!request.cache.empty() && !uses_ranges) {
    throw Error(text("a calibration cache has no use in {}", wishes.precision()),
                "add --precision int8 or fp16, or leave it out");
  }
  if (has_data && wishes.precision() == Precision::Fp32 && request.layers.empty()) {
    throw Error("calibration data has no use in fp32", "add --precision, or leave it out");
  }
  if (!has_data && request.method) {
    throw Error("a calibration method is given, but no data",
                "give it with --calibration-data, or leave the method out");
  }
}

TensorRanges read_ranges(const Workbench& bench, const PrecisionRequest& request) {
  Calibration stored = read_cache(request.cache, bench.model, bench.reporter);
  if (request.method && stored.method != request.method) {
    throw Error(text("calibration cache \"{}\" was not made by {}", request.cache, *request.method),
                "delete it, name another file, or leave out the method");
  }
  if (!request.data.paths.empty()) {
    bench.reporter.note(
        text("the ranges come from \"{}\", and the data only measures the error; "
             "delete that file to calibrate again",
             request.cache));
  }
  return std::move(stored.ranges);
}

TensorRanges measure_ranges(const Workbench& bench, const PrecisionRequest& request,
                            const Samples& samples, bool wants_int8) {
  if (request.cache.empty()) {
    const CalibrationMethod peaks{CalibrationMethod::Kind::MinMax};
    return calibrate(bench, samples,
                     wants_int8 ? request.method.value_or(CalibrationMethod{}) : peaks);
  }
  {
    const AtomicFile probe(request.cache);
  }
  const CalibrationMethod method = request.method.value_or(CalibrationMethod{});
  Calibration calibration{calibrate(bench, samples, method), method, samples.sample_count()};
  write_cache(request.cache, calibration, bench.model);
  bench.reporter.note(text("wrote the calibration cache \"{}\"", request.cache));
  return std::move(calibration.ranges);
}

PrecisionPlan plan_precision(const Workbench& bench, const PrecisionRequest& request) {
  PrecisionPlan plan{
      .input_types = requested_input_types(bench.model, request),
      .output_types = port_types(bench.model.summary().outputs, request.output_types, "output")};
  add_pins(bench, request.layers, plan);
  const passes::Wishes wishes(bench.options.precision, &plan);
  check_request(bench, request, wishes);

  std::error_code absent;
  const bool has_data = !request.data.paths.empty();
  const bool is_cached =
      !request.cache.empty() && (!has_data || std::filesystem::exists(request.cache, absent));
  if (is_cached) plan.ranges = read_ranges(bench, request);
  if (!has_data) return plan;

  const Samples samples = bench.read(request.data);
  const bool wants_int8 = wishes.mentions(Precision::Int8);
  if (!is_cached && (wants_int8 || wishes.mentions(Precision::Fp16))) {
    plan.ranges = measure_ranges(bench, request, samples, wants_int8);
  }
  if (request.max_error) {
    Workbench with_pins = bench;
    with_pins.options.plan = &plan;
    bound_error(with_pins, samples, *request.max_error, plan);
  }
  return plan;
}

void warn_of_missing_ranges(const PortableEngine& engine, Reporter& reporter) {
  Names nodes;
  for (const auto& [node, precision, reason] : engine.precision_exceptions) {
    if (reason.find(passes::kNoRange) != std::string::npos) nodes.push_back(node);
  }
  if (nodes.empty()) return;
  reporter.warning(text("node \"{}\"{} not in int8: {}", nodes.front(),
                        nodes.size() == 1 ? " is" : text(" and {} more are", nodes.size() - 1),
                        passes::kNoRange));
}

}  // namespace

std::map<std::string, DType> requested_input_types(const OnnxModel& model,
                                                   const PrecisionRequest& request) {
  return port_types(model.summary().inputs, request.input_types, "input");
}

PortableEngine make_requested(Workbench bench, const PrecisionRequest& request,
                              std::optional<PrecisionPlan>& plan,
                              const std::function<void()>& release) {
  if (!plan) plan = plan_precision(bench, request);
  bench.options.plan = &*plan;
  PortableEngine portable = make_canonical(bench.model, bench.options, bench.reporter);
  if (release && request.data.paths.empty()) release();
  portable = with_precision(std::move(portable), bench.options, bench.reporter);
  warn_of_missing_ranges(portable, bench.reporter);
  return portable;
}

SampleError measure_error(const Workbench& bench, const PrecisionRequest& request,
                          const std::shared_ptr<const Engine>& engine, bool can_run) {
  std::vector<PortInfo> ports = declared_inputs(bench.model);
  NamedShapes typical;
  for (size_t i = 0; i < ports.size(); ++i) {
    const ShapeRange& range = engine->profiles()[0][i];
    typical[ports[i].name] = engine->contents().portable.inputs[i].typical;
    if (range.of_values || ports[i].axes.empty() || !can_run) continue;
    ports[i].axes.front().range = {range.min.front(), range.max.front()};
  }
  if (engine->contents().portable.profiles.empty()) typical.clear();
  Trial trial(bench, Samples(request.data, ports, typical, Reporter::silent()));
  bench.reporter.progress("measuring the error", 0, 0);
  SampleError error;
  if (can_run && trial.suits(*engine)) {
    error = trial.error_of(engine);
  } else {
    bench.reporter.note(text("the engine cannot run {}, so the error is that of one like it on {}",
                             can_run ? "at the shapes of the data" : "here", bench.device.kind));
    error = trial.error_with(*bench.options.plan);
  }
  if (request.max_error && error.worst() > *request.max_error) {
    bench.reporter.warning(
        text("once it is tuned, the engine errs by {:.3g}, more than "
             "--max-error: lower the bound to leave it room",
             error.worst()));
  }
  if (std::isinf(error.worst())) {
    bench.reporter.warning(
        "on the sample data an output has another shape than in float32, or NaN or Inf of its own; "
        "--max-error finds the layers at fault");
  }
  return error;
}

}  // namespace tenon
