#include <filesystem>

#include "base/file.h"
#include "builder/precision_survey.h"
#include "command/commands.h"
#include "command/subject.h"
#include "engine/engine_file.h"

namespace tenon::command {

void check_engine_destination(const Options& options) {
  std::error_code absent;
  if (std::filesystem::equivalent(options.path, options.output, absent) &&
      !names_an_engine(options.path)) {
    throw Error(text("the engine would overwrite \"{}\", which it is made from", options.output),
                "give the engine a path of its own");
  }
  // It is gone at once, so that a build that is killed leaves nothing behind.
  const AtomicFile probe(options.output);
}

namespace {

void declare(Grammar& grammar, Options& options) {
  declare_subject(grammar, options, "MODEL|ENGINE", "An ONNX file, or an engine to tune anew");
  grammar.word("-o,--output", "ENGINE", "Where the engine goes", options.output).required();
  grammar.flag("--trust-embedded", "Run the plugin libraries that the engine carries",
               options.trust_embedded);
  declare_build_options(grammar, options);
  grammar
      .flag("--embed-plugins", "Put the libraries that the engine needs into it",
            options.embed_plugins)
      .under(kBuildGroup);
  declare_offline_options(grammar, options);
}

void print_sample_error(const SampleError& error) {
  Table table;
  for (const auto& [name, relative, cosine, largest] : error.outputs) {
    table.push_back({name, text("relative error {:.3g}", relative), text("cosine {:.6f}", cosine),
                     text("largest difference {:.3g}", largest)});
  }
  print_line("against float32 on {}:", counted(error.samples, "sample"));
  print_table(table);
}

Status build(const Options& options, Console& console) {
  const Stopwatch clock;
  check_engine_destination(options);
  console.show_every_stage();
  Options retuning = options;
  retuning.retunes = true;
  Subject subject(retuning, console);
  const std::shared_ptr<const Engine> engine = subject.fresh_engine();
  const auto& [portable, cache] = engine->contents();
  if (portable.profiles.empty() && !portable.graph.symbols().empty()) {
    console.note(
        "no shapes were given, so the engine takes any size and is not tuned; --min-shapes, "
        "--opt-shapes and --max-shapes can make it faster");
  }

  const bool has_data = !options.lowering.data.paths.empty();
  const SampleError error = has_data ? subject.measure_error(engine) : SampleError{};
  console.progress("writing the engine", 0, 0);
  subject.save(*engine);
  console.end_progress();
  print_line("built {} in {:.1f} s: {}, {} in {} for {}", options.output, clock.seconds(),
             describe_bytes(std::filesystem::file_size(options.output)),
             counted(engine->steps().size(), "step"), portable.precision, cache.device_description);
  if (const double share = int8_share(portable);
      share > 0 || portable.precision == Precision::Int8) {
    print_line("{:.1f}% of its multiply-adds are in int8", 100 * share);
  }
  if (has_data) print_sample_error(error);
  return Status::Success;
}

}  // namespace

Subcommand build_command() {
  return {"build", "Compile an ONNX model to an engine, or an engine for this device",
          "model.onnx -o model.tenon --precision fp16 \\\n    --min-shapes x:1x3x224x224 "
          "--opt-shapes x:8x3x224x224 --max-shapes x:32x3x224x224",
          declare, build};
}

}  // namespace tenon::command
