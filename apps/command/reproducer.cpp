#include "command/reproducer.h"

#include <algorithm>
#include <filesystem>

#include "io/tensor_files.h"
#include "surgeon/files.h"
#include "surgeon/ports.h"
#include "verify/reduce.h"

namespace tenon::command {
namespace {

namespace fs = std::filesystem;

/// As a shell must be given it.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-+:=,").find(letter) != std::string::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char letter : word) letter == '\'' ? quoted += "'\\''" : quoted += letter;
  return quoted + "'";
}

std::string command_for(const Options& options, const Engine& engine, const Reduced& reduced,
                        const Reproducer& files) {
  const auto& [portable, cache] = engine.contents();
  std::string running = text(" --device {}", cache.device);
  for (const std::string& library : options.plugins) running += " --plugin " + shell_word(library);
  std::string building = options.allow_override ? " --allow-override" : "";
  if (portable.precision != Precision::Fp32)
    building += text(" --precision {}", portable.precision);
  if (!portable.fusion) building += " --no-fusion";
  std::string comparing = " --golden " + shell_word(files.data);
  if (options.tolerance.atol) comparing += text(" --atol {}", *options.tolerance.atol);
  if (options.tolerance.rtol) comparing += text(" --rtol {}", *options.tolerance.rtol);

  const std::string model = shell_word(files.model);
  if (!reduced.is_dynamic)
    return text("tenon verify {}{}{}{}", model, comparing, running, building);
  const std::string built = shell_word(fs::path(files.model).replace_extension(".tenon"));
  return text("tenon build {} -o {}{}{} && tenon verify {}{}{}", model, built, running, building,
              built, comparing, running);
}

surgeon::Model editable_source(const Options& options, const Subject& subject, const Job& job) {
  surgeon::Model model = surgeon::load(subject.model() != nullptr ? options.path : options.against,
                                       options.allowed_folder);
  for (const auto& [name, tensor] : job.given) {
    if (std::ranges::count(job.inputs, name, &NamedTensor::name) == 0) {
      surgeon::fix_input(model, name, tensor);
    }
  }
  return model;
}

}  // namespace

void check_reduction(const Options& options, const Verifier& verifier) {
  if (verifier.source() == nullptr) {
    throw Error(text("--reduce cuts an ONNX model, but \"{}\" is an engine", options.path),
                "name the model in its place, or give it with --against");
  }
  std::error_code error;
  if (fs::exists(options.reduce, error) &&
      !(fs::is_directory(options.reduce, error) && fs::is_empty(options.reduce, error))) {
    throw Error(text("--reduce would write into \"{}\", which is in use", options.reduce),
                "name a folder that is new or empty");
  }
}

std::optional<Reproducer> write_reproducer(const Options& options, const Subject& subject,
                                           Verifier& verifier, const Job& job, const Run& run,
                                           const Diagnosis& diagnosis, Console& console) {
  if (!diagnosis.witness) {
    console.warning("nothing is reduced, because no divergence was found inside the model");
    return std::nullopt;
  }
  const std::optional<Reduced> reduced =
      reduce({run, verifier.baseline(run), diagnosis, *verifier.source(),
              editable_source(options, subject, job)},
             options.tolerance, subject.plugins(), console);
  if (!reduced) {
    console.warning(text(
        "nothing is reduced, because no part of the model fails when it is built on its own{}",
        subject.model() != nullptr ? "; --verbose shows those that could not be built"
                                   : "; in place of the engine, name the model that it came from"));
    return std::nullopt;
  }
  const fs::path folder = options.reduce;
  Reproducer files{folder / "model.onnx", folder / "test_data_set_0" / ""};
  write_tensors({files.data}, Side::Input, reduced->inputs);
  write_tensors({files.data}, Side::Output, {reduced->expected});
  surgeon::save(reduced->model, files.model);
  for (const surgeon::Node& node : reduced->model.graph.nodes) files.nodes.push_back(node.label());
  files.command = command_for(options, *run.engine, *reduced, files);
  return files;
}

}  // namespace tenon::command
