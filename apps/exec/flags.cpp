#include "exec/flags.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "command/common_options.h"
#include "command/console.h"
#include "exec/foreign_flags.h"
#include "exec/values.h"
#include "io/shape_spec.h"

namespace tenon::command {
namespace {

struct Ranges {
  Words min;
  Words opt;
  Words max;
};

/// What the flags say, before the parts that depend on each other are settled.
struct Line : ExecOptions {
  std::string model;
  std::string engine;
  /// By the profile's number.
  std::map<size_t, Ranges> ranges;
  size_t open_profile = 0;
  Words exact;
  bool is_best = false;
  bool is_strongly_typed = false;
};

void set_once(std::string& place, const std::string& value) {
  if (!place.empty()) throw Error("it is given more than once", "keep one");
  place = value;
}

std::vector<ShapeRequest> requests_of(const Line& line) {
  std::vector<ShapeRequest> requests;
  for (const auto& [number, ranges] : line.ranges) {
    if (number != requests.size()) {
      throw Error(text("--profile={} is given, but no profile {}", number, requests.size()),
                  "number the profiles from 0, without gaps");
    }
    requests.push_back(
        {parse_shapes(ranges.min), parse_shapes(ranges.opt), parse_shapes(ranges.max)});
  }
  // Scripts write --profile=0 also for a model that has no dynamic shapes.
  if (requests.size() == 1 && requests.front().empty()) return {};
  return requests;
}

/// trtexec's flags add up, and its tuner picks. Here the lowest precision among them is taken.
void allow(Line& line, Precision precision) {
  if (line.precision != Precision::Int8 &&
      (line.precision != Precision::Fp16 || precision == Precision::Int8)) {
    line.precision = precision;
  }
}

struct ExecFlag {
  /// Its spellings, the usual one first.
  std::array<std::string_view, 3> names;
  /// Empty for a flag that takes no value.
  std::string_view value;
  std::string_view help;
  void (*apply)(Line&, const std::string&);
  bool is_for_building = false;
};

using Word = const std::string&;

constexpr auto kFlags = std::to_array<ExecFlag>({
    {{"--onnx"},
     "FILE",
     "The model to build",
     [](Line& line, Word value) { set_once(line.model, value); }},
    {{"--loadEngine"},
     "FILE",
     "The engine to run",
     [](Line& line, Word value) { set_once(line.engine, value); }},
    {{"--saveEngine"},
     "FILE",
     "Where to save the engine",
     [](Line& line, Word value) { set_once(line.output, value); }},
    {{"--fp16"},
     "",
     "Build in half precision",
     [](Line& line, Word) { allow(line, Precision::Fp16); },
     true},
    {{"--bf16"},
     "",
     "Build in bfloat16",
     [](Line& line, Word) { allow(line, Precision::Bf16); },
     true},
    {{"--int8"},
     "",
     "Build in int8, with fp16 for the rest",
     [](Line& line, Word) { allow(line, Precision::Int8); },
     true},
    {{"--best"},
     "",
     "--int8 if there is a --calib, and else --fp16",
     [](Line& line, Word) { line.is_best = true; },
     true},
    {{"--stronglyTyped"},
     "",
     "Keep the model's own types, which is the default",
     [](Line& line, Word) { line.is_strongly_typed = true; }},
    {{"--inputIOFormats"},
     "TYPE:chw,...",
     "The inputs' types, in order or one for all",
     [](Line& line, Word value) { line.input_formats = parse_formats(value); },
     true},
    {{"--outputIOFormats"},
     "TYPE:chw,...",
     "The same for the outputs",
     [](Line& line, Word value) { line.output_formats = parse_formats(value); },
     true},
    {{"--memPoolSize"},
     "workspace:SIZE",
     "The most scratch memory for a step, in MiB or with B, K, M or G",
     [](Line& line, Word value) {
       for (const std::string& pool : split(value)) {
         constexpr std::string_view kWorkspace = "workspace:";
         if (pool.starts_with(kWorkspace)) {
           line.workspace_limit = parse_bytes(pool.substr(kWorkspace.size()));
         } else {
           line.ignored.push_back(
               text("--memPoolSize={} is ignored: the one pool is workspace", pool));
         }
       }
     }},
    {{"--workspace"},
     "SIZE",
     "The same",
     [](Line& line, Word value) { line.workspace_limit = parse_bytes(value); }},
    {{"--sparsity"},
     "disable|enable",
     "Has no effect: the kernels are dense",
     [](Line& line, Word value) {
       if (value != "disable" && value != "enable") fail("Tenon never prunes weights");
       if (value == "enable")
         line.ignored.emplace_back("--sparsity=enable is ignored: the kernels are dense");
     }},
    {{"--calib"},
     "FILE",
     "The calibration cache, TensorRT's or Tenon's",
     [](Line& line, Word value) { set_once(line.lowering.cache, value); },
     true},
    {{"--layerPrecisions"},
     "NAME:P,...",
     "The precisions of single nodes",
     [](Line& line, Word value) {
       for (const auto& layer : parse_layer_precisions({value}))
         line.lowering.layers.push_back(layer);
     },
     true},
    {{"--precisionConstraints"},
     "obey|prefer",
     "Follow those, as Tenon always does",
     [](Line&, Word value) {
       if (value != "obey" && value != "prefer") fail("Tenon always follows --layerPrecisions");
     }},
    {{"--timingCacheFile"},
     "FILE",
     "Reuse the tuning of earlier builds, and add to it",
     [](Line& line, Word value) { set_once(line.timing_cache, value); },
     true},
    {{"--builderOptimizationLevel"},
     "N",
     "0 times no tactic, 1 and 2 a few for each step, 3 (the default) to 5 all",
     [](Line& line, Word value) {
       const int level = parse_number(value, 0);
       if (level > 5) fail("the highest is 5");
       line.tuning_level = level >= 3 ? kFullTuning : std::min(level, 1);
     },
     true},
    {{"--noTF32"}, "", "Keep float32 exact, as Tenon always does", [](Line&, Word) {}},
    {{"--minShapes"},
     "SPEC",
     "The smallest shapes",
     [](Line& line, Word value) { line.ranges[line.open_profile].min.push_back(value); },
     true},
    {{"--optShapes"},
     "SPEC",
     "The shapes to tune for",
     [](Line& line, Word value) { line.ranges[line.open_profile].opt.push_back(value); },
     true},
    {{"--maxShapes"},
     "SPEC",
     "The largest shapes",
     [](Line& line, Word value) { line.ranges[line.open_profile].max.push_back(value); },
     true},
    {{"--shapes"},
     "SPEC",
     "The shapes to run",
     [](Line& line, Word value) { line.exact.push_back(value); }},
    {{"--profile"},
     "N",
     "The optimization profile that the shapes after it belong to",
     [](Line& line, Word value) {
       line.open_profile = parse_number<int64_t>(value, 0);
       line.ranges.try_emplace(line.open_profile);
     },
     true},
    {{"--useProfile"},
     "N",
     "The profile to run (default: the best that fits)",
     [](Line& line, Word value) { line.use_profile = parse_number<int64_t>(value, 0); }},
    {{"--staticPlugins", "--plugins", "--dynamicPlugins"},
     "LIB",
     "A Tenon plugin",
     [](Line& line, Word value) { line.plugins.push_back(value); }},
    {{"--setPluginsToSerialize"},
     "LIB",
     "The same, and embeds every library that the engine needs",
     [](Line& line, Word value) {
       line.plugins.push_back(value);
       line.embed_plugins = true;
     },
     true},
    {{"--trust-embedded"},
     "",
     "Run the libraries that the engine carries",
     [](Line& line, Word) { line.trust_embedded = true; }},
    {{"--allow-override"},
     "",
     "Let plugins replace built-in operators",
     [](Line& line, Word) { line.allow_override = true; },
     true},
    {{"--device"},
     "N",
     "The GPU's number, or cpu (default: a GPU if there is one)",
     [](Line& line, Word value) {
       line.device = parse_device(
           std::isdigit(static_cast<unsigned char>(value[0])) != 0 ? "cuda:" + value : value);
     }},
    {{"--loadInputs"},
     "NAME:FILE,...",
     "Inputs in .bin or .npy files (default: random)",
     [](Line& line, Word value) {
       for (const std::string& input : parse_input_files(value)) line.inputs.push_back(input);
     }},
    {{"--skipInference", "--buildOnly"},
     "",
     "Stop after building",
     [](Line& line, Word) { line.skip_inference = true; }},
    {{"--warmUp"},
     "MS",
     "Untimed runs first (default: 200)",
     [](Line& line, Word value) { line.timing.warm_up_seconds = parse_number(value, 0.0) / 1000; }},
    {{"--duration"},
     "SECONDS",
     "The least time to run for (default: 3)",
     [](Line& line, Word value) { line.timing.seconds = parse_number(value, 0.0); }},
    {{"--iterations"},
     "N",
     "The least number of runs (default: 10)",
     [](Line& line, Word value) { line.timing.iterations = parse_number<int64_t>(value, 1); }},
    {{"--infStreams", "--streams"},
     "N",
     "Give the throughput of this many runs at once; latencies are of one alone",
     [](Line& line, Word value) { line.streams = parse_number<int>(value, 1); }},
    {{"--percentile"},
     "P,...",
     "Those to print (default: 90,95,99)",
     [](Line& line, Word value) { line.percentiles = parse_percentiles(value); }},
    {{"--noDataTransfers"},
     "",
     "Time without copies, which is the default",
     [](Line& line, Word) { line.transfers = false; }},
    {{"--includeDataTransfers"},
     "",
     "Copy the inputs in and the outputs out in each run",
     [](Line& line, Word) { line.transfers = true; }},
    {{"--useCudaGraph"},
     "",
     "Launch through CUDA graphs, as Tenon always does",
     [](Line&, Word) {}},
    {{"--dumpProfile"}, "", "Time each step", [](Line& line, Word) { line.per_step = true; }},
    {{"--separateProfileRun"},
     "",
     "Time the steps apart, as Tenon always does",
     [](Line&, Word) {}},
    {{"--dumpLayerInfo"}, "", "List the steps", [](Line& line, Word) { line.list_steps = true; }},
    {{"--dumpOutput"},
     "",
     "Print the outputs",
     [](Line& line, Word) { line.print_outputs = true; }},
    {{"--exportTimes"},
     "FILE",
     "Write each run's times as JSON",
     [](Line& line, Word value) { set_once(line.exports.times, value); }},
    {{"--exportProfile"},
     "FILE",
     "Write each step's time as JSON",
     [](Line& line, Word value) { set_once(line.exports.profile, value); }},
    {{"--exportOutput"},
     "FILE",
     "Write the outputs as JSON",
     [](Line& line, Word value) { set_once(line.exports.output, value); }},
    {{"--exportLayerInfo"},
     "FILE",
     "Write the steps as JSON",
     [](Line& line, Word value) { set_once(line.exports.layers, value); }},
    {{"--verbose"}, "", "Say more", [](Line& line, Word) { line.verbose = true; }},
    {{"--help", "-h"}, "", "Print this", [](Line& line, Word) { line.help = true; }},
});

const ExecFlag& find_flag(const std::string& name) {
  Words known;
  for (const ExecFlag& flag : kFlags) {
    if (!name.empty() && std::ranges::count(flag.names, name) != 0) return flag;
    known.emplace_back(flag.names.front());
  }
  throw Error(text("tenon-exec does not support {}", name),
              remedy_for(name).value_or(guess(name, known) +
                                        "`tenon-exec --help` lists the flags that it does"));
}

void apply_word(Line& line, const std::string& word) {
  const size_t equals = word.find('=');
  const std::string name = word.substr(0, equals);
  const std::string value = equals == std::string::npos ? "" : word.substr(equals + 1);
  if (const std::optional<std::string_view> reason = reason_to_ignore(name)) {
    line.ignored.push_back(text("{} is ignored: {}", word, *reason));
    return;
  }
  const ExecFlag& flag = find_flag(name);
  try {
    if (flag.value.empty() && equals != std::string::npos) fail("it takes no value");
    if (!flag.value.empty() && value.empty()) fail("write {}={}", name, flag.value);
    flag.apply(line, value);
  } catch (const Error& error) {
    throw error.within(name);
  }
  if (flag.is_for_building) line.build_flags.push_back(name);
}

}  // namespace

ExecOptions translate_flags(const Words& words) {
  Line line;
  line.timing.seconds = 3;
  for (const std::string& word : words) apply_word(line, word);
  if (!line.help && line.model.empty() == line.engine.empty()) {
    throw Error("exactly one of --onnx and --loadEngine is needed", "see `tenon-exec --help`");
  }
  if (line.is_best) allow(line, line.lowering.cache.empty() ? Precision::Fp16 : Precision::Int8);
  if (line.is_strongly_typed && line.precision != Precision::Fp32) {
    throw Error(
        text("--stronglyTyped keeps the model's types, but {} is asked for", line.precision),
        "leave out one of them");
  }
  if (line.skip_inference && line.needs_runs()) {
    throw Error("--skipInference leaves no outputs or times to dump or export",
                "leave out one of them");
  }
  if (!line.engine.empty() && line.workspace_limit != INT64_MAX) {
    line.ignored.emplace_back("the workspace's size is ignored: an engine keeps that of its build");
  }
  line.path = line.model + line.engine;
  line.profiles = requests_of(line);
  line.shapes = parse_shapes(line.exact);
  return static_cast<ExecOptions&>(line);
}

void print_flags() {
  Table table;
  for (const ExecFlag& flag : kFlags) {
    table.push_back({text("{}{}{}", flag.names.front(), flag.value.empty() ? "" : "=", flag.value),
                     std::string(flag.help)});
  }
  print_line("tenon-exec builds and times Tenon engines, taking these of trtexec's flags:");
  print_table(table);
}

}  // namespace tenon::command
