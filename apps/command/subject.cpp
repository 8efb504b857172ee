#include "command/subject.h"

#include <algorithm>

#include "calibration/planning.h"
#include "engine/engine_file.h"
#include "engine/timing_cache.h"
#include "io/random_inputs.h"
#include "io/shape_spec.h"
#include "io/tensor_files.h"
#include "onnx/plugin_file.h"

namespace tenon::command {
namespace {

/// Checked against the ports, and in their order, which is that of saved input_N.pb files. A raw
/// file that `shapes` leaves out may have its shape in `raw`.
std::vector<NamedTensor> read_inputs(const std::vector<std::string>& sources,
                                     const std::vector<PortInfo>& ports, const NamedShapes& shapes,
                                     Reporter& reporter, NamedShapes raw = {}) {
  for (const auto& [name, shape] : shapes) {
    if (!ports[find_port(ports, name, "input")].holds_shape) raw[name] = shape;
  }
  std::vector<NamedTensor> inputs;
  for (Tensor& tensor :
       match_inputs(ports, read_tensors(sources, Side::Input, ports, raw, reporter))) {
    inputs.push_back({ports[inputs.size()].name, std::move(tensor)});
  }
  for (const auto& [name, shape] : shapes) {
    const size_t input = find_port(ports, name, "input");
    const Tensor& tensor = inputs[input].tensor;
    const bool of_values = ports[input].holds_shape && std::ssize(shape) == tensor.size();
    const Ints actual = of_values ? tensor.to_integers() : tensor.shape();
    if (actual == shape) continue;
    throw Error(text("input \"{}\" has {} {}, but --shapes says {}", name,
                     of_values ? "the values" : "shape", actual, shape),
                "leave out --shapes: the inputs have shapes of their own");
  }
  return inputs;
}

/// The size of a raw file settles only one dynamic axis. With more, trtexec takes the opt shape.
NamedShapes assumed_shapes(const Engine& engine, const Options& options) {
  NamedShapes assumed;
  if (engine.contents().portable.profiles.empty()) return assumed;
  const InputSizes sizes = engine.profiles().complete(options.shapes, options.use_profile);
  for (size_t input = 0; input < sizes.shapes.size(); ++input) {
    const auto& axes = engine.inputs()[input].axes;
    if (std::ssize(axes) - std::ranges::count_if(axes, &PortAxis::is_fixed) > 1) {
      assumed[engine.inputs()[input].name] = sizes.shapes[input];
    }
  }
  return assumed;
}

}  // namespace

Subject::Subject(const Options& options, Console& console) : options_(options), console_(console) {
  const bool is_engine = names_an_engine(options.path);
  if (is_engine) {
    stored_ = read_engine(options.path, &embedded_);
    refuse_build_flags();
  }
  for (const std::string& library : options.plugins) load_plugin_file(library, plugins_);
  if (options.allow_override) plugins_.allow_overrides();
  if (is_engine && options.trust_embedded) load_embedded(embedded_, stored_->portable, plugins_);
  if (!is_engine) {
    if (options.strict) {
      throw Error(text("--strict is for loading an engine, but \"{}\" is a model", options.path),
                  "leave it out");
    }
    console.progress("reading the model", 0, 0);
    model_.emplace(options.path, options.allowed_folder);
    if (!options.constants.empty()) fix_constants();
  }
}

void Subject::fix_constants() {
  const std::vector<PortInfo> ports = declared_inputs(*model_);
  const std::vector<NamedTensor> given =
      read_tensors(options_.constants, Side::Input, ports, {}, console_);
  for (const NamedTensor& constant : given) {
    const PortInfo& port = ports[find_port(ports, constant.name, "input")];
    if (std::ranges::count(given, constant.name, &NamedTensor::name) > 1) {
      throw Error(text("--constant gives input \"{}\" more than one value", constant.name),
                  "give it one");
    }
    model_->fix_input(constant.name, match_inputs({port}, {constant}).front());
  }
}

void Subject::refuse_build_flags() const {
  if (!options_.allowed_folder.empty() && options_.against.empty()) {
    throw Error(text("--allow-external-data is for models, but \"{}\" is an engine", options_.path),
                "leave it out: an engine holds its own weights");
  }
  for (const std::string& flag : options_.build_flags) {
    if (flag == "--plugin" || flag == "--cuda-arch") continue;
    if ((flag == "--opt-level" || flag == "--timing-cache") && options_.retunes) continue;
    if (flag == "--allow-override" && !options_.against.empty()) continue;
    throw Error(text("{} is a build option, but \"{}\" is an engine, which is already built", flag,
                     options_.path),
                "leave it out, or name the ONNX model instead");
  }
}

void Subject::refuse_untrusted() const {
  if (options_.trust_embedded) return;
  const std::vector<PluginRecord> missing = missing_plugins(stored_->portable, plugins_);
  std::vector<std::string> names;
  for (const EmbeddedLibrary& library : embedded_) {
    if (std::ranges::count(missing, library.name, &PluginRecord::library) != 0)
      names.push_back(library.name);
  }
  if (names.empty()) return;
  throw Error(text("engine \"{}\" carries native code that it needs to run: {}", options_.path,
                   join(names)),
              "if you trust it as you would a program, pass --trust-embedded\n"
              "  or load a copy of your own with --plugin LIB");
}

void Subject::save(const Engine& engine) const {
  const EngineContents& contents = engine.contents();
  if (!options_.embed_plugins) return write_engine(options_.output, contents, embedded_);
  const std::vector<EmbeddedLibrary> libraries = libraries_to_embed(contents.portable, plugins_);
  if (libraries.empty()) console_.note("nothing is embedded: the engine runs without any plugin");
  write_engine(options_.output, contents, libraries);
}

const OnnxModel& Subject::require_model(std::string_view command) const {
  if (model_) return *model_;
  throw Error(
      text("\"{}\" is an engine, but `tenon {}` takes an ONNX model", options_.path, command),
      "name the model; `tenon inspect` shows what is in an engine");
}

std::vector<Profile> Subject::requested_profiles() const {
  if (!options_.profiles.empty()) {
    return make_profiles(declared_inputs(*model()), options_.profiles, console_);
  }
  if (options_.shapes.empty()) return {};
  return {exact_profile(declared_inputs(*model()), options_.shapes)};
}

/// As the model declares them, but in the types that are asked for.
std::vector<PortInfo> Subject::model_ports() const {
  std::vector<PortInfo> ports = declared_inputs(*model());
  const auto types = requested_input_types(*model(), options_.lowering);
  for (PortInfo& port : ports) {
    if (types.contains(port.name)) port.dtype = types.at(port.name);
  }
  return ports;
}

PortableEngine Subject::portable() const {
  return stored_ ? stored_->portable : portable(requested_profiles());
}

PortableEngine Subject::portable(std::vector<Profile> profiles,
                                 const std::function<void()>& release) const {
  PortableEngine portable =
      make_requested(workbench(std::move(profiles)), options_.lowering, plan_, release);
  portable.workspace_limit = options_.workspace_limit;
  return portable;
}

Workbench Subject::workbench(std::vector<Profile> profiles) const {
  const bool uses_device = !options_.lowering.data.paths.empty() && requested_device().present;
  return {*model(),
          {std::move(profiles), &plugins_, options_.precision, options_.fusion,
           plan_ ? &*plan_ : nullptr},
          uses_device ? requested_device() : open_device({DeviceKind::Cpu}),
          options_.threads,
          console_};
}

SampleError Subject::measure_error(const std::shared_ptr<const Engine>& engine) const {
  return tenon::measure_error(workbench({}), options_.lowering, engine, requested_device().present);
}

const Device& Subject::requested_device() const {
  if (device_) return *device_;
  return device_.emplace(options_.cuda_architecture
                             ? open_offline_cuda(*options_.cuda_architecture)
                             : open_device(options_.device.value_or(DeviceRequest{}), console_));
}

std::shared_ptr<const Engine> Subject::engine(bool tune) const {
  if (!stored_) return build([&] { return portable(); }, tune);
  refuse_untrusted();
  if (!options_.plugins.empty() && options_.against.empty() &&
      missing_plugins(stored_->portable, {}).empty()) {
    console_.note(
        "the engine runs without any plugin: it holds the formulas that it was built with");
  }
  Device device =
      options_.cuda_architecture
          ? requested_device()
          : open_device_for(stored_->cache, options_.device.value_or(DeviceRequest{}), console_);
  const Stopwatch clock;
  auto engine = Engine::load(
      *stored_, std::move(device),
      {.threads = options_.threads, .plugins = &plugins_, .strict = options_.strict}, console_);
  console_.detail(text("loaded the engine onto the device in {:.3f} s", clock.seconds()));
  console_.end_progress();
  return engine;
}

std::shared_ptr<const Engine> Subject::fresh_engine() {
  if (stored_) refuse_untrusted();
  const auto let_go = [&] { model_.reset(); };
  return build([&] { return stored_ ? portable() : portable(requested_profiles(), let_go); },
               /*tune=*/true);
}

/// The device is opened first, so that its absence does not show only after the long work.
std::shared_ptr<const Engine> Subject::build(const std::function<PortableEngine()>& make,
                                             bool tune) const {
  Device device = requested_device();
  if (!options_.timing_cache.empty())
    check_timing_cache(options_.timing_cache, device.kind, console_);
  auto engine = Engine::build(make(), std::move(device),
                              {.threads = options_.threads,
                               .tune = tune,
                               .plugins = &plugins_,
                               .level = options_.tuning_level,
                               .timing_cache = options_.timing_cache},
                              console_);
  console_.end_progress();
  return engine;
}

Job Subject::job(const std::vector<std::string>& sources, bool tune) {
  Job job;
  if (sources.empty()) {
    job.engine = engine(tune);
    job.inputs = job.given = inputs_for(*job.engine, sources);
    job.has_random_inputs = !job.inputs.empty();
  } else {
    const auto ports = stored_ ? input_ports(stored_->portable) : model_ports();
    job.inputs = job.given = read_inputs(sources, ports, options_.shapes, console_);
    const bool exact = model_ && options_.profiles.empty();
    if (exact) fix_structural_inputs(*model_, job.inputs, &plugins_, console_);
    const auto for_inputs = [&] { return portable({profile_for(model_ports(), job.inputs)}); };
    job.engine = exact ? build(for_inputs, tune) : engine(tune);
  }
  if (options_.threads != 0 && job.engine->contents().cache.device != DeviceKind::Cpu) {
    console_.warning("--threads has no effect: it is for the CPU, and this runs on a GPU");
  }
  return with_profile(std::move(job));
}

Job Subject::next_job(const Job& last, const std::vector<std::string>& sources, bool tune) {
  if (last.given.size() != last.inputs.size()) {
    throw Error("an input decides the graph's structure, so each iteration needs its own engine",
                "pick one iteration, as in FILE.json#0");
  }
  const auto ports = stored_ ? last.engine->inputs() : model_ports();
  const std::vector<NamedTensor> inputs = read_inputs(sources, ports, options_.shapes, console_);
  const bool fits = stored_ || !options_.profiles.empty() ||
                    describe_shapes(inputs) == describe_shapes(last.inputs);
  return fits ? with_profile({last.engine, inputs, inputs}) : job(sources, tune);
}

Job Subject::with_profile(Job job) const {
  const Profiles& profiles = job.engine->profiles();
  job.profile = profiles.choose(profiles.sizes_of(match_inputs(job.engine->inputs(), job.inputs)),
                                options_.use_profile);
  return job;
}

std::vector<NamedTensor> Subject::inputs_for(const Engine& engine,
                                             const std::vector<std::string>& sources) const {
  if (!sources.empty()) {
    return read_inputs(sources, engine.inputs(), options_.shapes, console_,
                       assumed_shapes(engine, options_));
  }
  const auto [shapes, values] = engine.profiles().complete(options_.shapes, options_.use_profile);
  std::vector<NamedTensor> inputs = random_inputs(engine.graph(), shapes, options_.seed);
  if (!inputs.empty()) {
    console_.note(text("no inputs were given, so they are random (seed {}): {}", options_.seed,
                       describe_shapes(inputs)));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!engine.inputs()[i].holds_shape) continue;
    inputs[i].tensor = Tensor::from_integers(inputs[i].tensor.dtype(), shapes[i], values[i]);
    console_.note(text("input \"{}\" holds a shape, so it is {}", inputs[i].name, values[i]));
  }
  return inputs;
}

std::string describe_profile(const Job& job) {
  return job.engine->profile_count() == 1 ? "" : text(" with profile {}", job.profile);
}

void warn_of_idle_seed(const Options& options, Console& console) {
  if (!options.seed_was_given) return;
  console.warning("--seed has no effect: it is for random inputs, and this run has none");
}

}  // namespace tenon::command
