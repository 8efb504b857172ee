#include "base/extension.h"
#include "base/file.h"
#include "calibration/cache.h"
#include "calibration/explicit_model.h"
#include "command/commands.h"
#include "command/subject.h"
#include "surgeon/files.h"

namespace tenon::command {
namespace {

constexpr const char* kTensorRtVersion = "101600";

void declare(Grammar& grammar, Options& options) {
  declare_subject(grammar, options, "MODEL", "An ONNX file");
  grammar
      .list("--data,--calibration-data", "SRC",
            "Sample inputs: arrays, or a folder of them or of images", options.lowering.data.paths)
      .required();
  grammar.word("-o,--output", "FILE", "Where the result goes", options.output).required();
  grammar.value("--format", "F",
                "tenon (the default), tensorrt, or onnx (for FILE.onnx): the model, quantized",
                [&](const std::string& word) {
                  if (word != "tenon" && word != "tensorrt" && word != "onnx") {
                    throw Error(text("unknown format \"{}\"", word), "use tenon, tensorrt or onnx");
                  }
                  options.cache_format = word;
                });
  grammar.value("--tensorrt-version", "N", "For the header of that format (default: 101600)",
                [&](const std::string& word) {
                  options.tensorrt_version = text("{}", parse_number(word, 1));
                });
  declare_method_options(grammar, options, "--method,--calibration-method", "Options");
  declare_image_options(grammar, options);
  declare_import_options(grammar, options);
  declare_profile_options(grammar, options);
}

std::string format_of(const Options& options) {
  const bool has_version = !options.tensorrt_version.empty();
  std::string format = !options.cache_format.empty()            ? options.cache_format
                       : has_version                            ? "tensorrt"
                       : has_extension(options.output, ".onnx") ? "onnx"
                                                                : "tenon";
  if (has_version && format != "tensorrt") {
    throw Error(text("--tensorrt-version is not for the format {}", format), "leave it out");
  }
  refuse_overwriting(options, options.output, "-o");
  const AtomicFile probe(options.output);
  return format;
}

Status run_calibration(const Options& options, Console& console) {
  const std::string format = format_of(options);
  console.show_every_stage();
  const Subject subject(options, console);
  const OnnxModel& model = subject.require_model("calibrate");
  const Workbench bench = subject.workbench(subject.requested_profiles());
  const Samples samples = bench.read(options.lowering.data);
  const CalibrationMethod method = options.lowering.method.value_or(CalibrationMethod{});
  const Coverage coverage = format == "tensorrt" ? Coverage::Everything : Coverage::Factors;
  const Calibration calibration{calibrate(bench, samples, method, coverage), method,
                                samples.sample_count()};
  console.end_progress();

  std::string contents = text("the ranges of {}", counted(calibration.ranges.size(), "tensor"));
  if (format == "onnx") {
    surgeon::Model edited = surgeon::load(options.path, options.allowed_folder);
    const auto changes = insert_quantizers(edited, calibration.ranges, &subject.plugins());
    for (const std::string& warning : changes.warnings) console.warning(warning);
    surgeon::save(edited, options.output);
    contents = text("the model with {} in int8", counted(changes.made.at(0).names.size(), "layer"));
  } else if (format == "tensorrt") {
    write_tensorrt_cache(
        options.output, calibration,
        options.tensorrt_version.empty() ? kTensorRtVersion : options.tensorrt_version);
  } else {
    write_cache(options.output, calibration, model);
  }
  print_line("wrote {}: {}, by {} from {}", options.output, contents, method,
             counted(calibration.samples, "sample"));
  return Status::Success;
}

}  // namespace

Subcommand calibrate_command() {
  return {"calibrate", "Measure a model's ranges on sample data, for int8",
          "model.onnx --data images/ -o model.cache", declare, run_calibration};
}

}  // namespace tenon::command
