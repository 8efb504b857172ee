// `tenon plugin check`: a plugin's mistakes, and the record of what works.

#include "verify/plugin_check.h"

#include "base/file.h"
#include "command/commands.h"
#include "command/json.h"
#include "onnx/plugin_file.h"
#include "verify/model_cases.h"

namespace tenon::command {
namespace {

std::string describe(const OperatorRecord& record, const PluginFinding& finding) {
  std::string place = text("`{}`", record.name);
  if (!finding.kernel.empty()) place += text(", {} \"{}\"", finding.device, finding.kernel);
  if (!finding.inputs.empty()) place += text(", on `{}`", finding.inputs);
  return text("- **{}**: {}: {}\n  - {}\n", finding.check, place, finding.message, finding.remedy);
}

std::string row_of(const OperatorRecord& record, const KernelRecord& kernel) {
  const std::string start = text("| {} v{} | {} | {} | {} |", record.name, record.version,
                                 kernel.device, kernel.name, kernel.status);
  if (kernel.cases == 0) return start + " | | | | | |\n";
  const std::string accuracy =
      kernel.compared == 0 ? "held against nothing"
                           : text("{:.2g} from {}", kernel.max_abs_error, join(kernel.references));
  return text("{} {} | {} | {} | {} | {} | {:.3g} ms on `{}` |\n", start, join(kernel.types),
              join(kernel.layouts), kernel.cases, accuracy,
              kernel.same_bits ? "exactly" : "within tolerance", kernel.milliseconds,
              kernel.timed_inputs);
}

std::string markdown(const std::string& library, const PluginCheck& result) {
  std::string findings;
  std::string rows;
  for (const OperatorRecord& record : result.operators) {
    for (const PluginFinding& finding : record.findings) findings += describe(record, finding);
    for (const KernelRecord& kernel : record.kernels) rows += row_of(record, kernel);
  }
  return text(
      "# Check of {}\n\nBy Tenon {}, on {}.\n\n{}## Record\n\n"
      "| Operator | Device | Kernel | Status | Types | Layouts | Cases | Largest error | Repeats "
      "| Time |\n|---|---|---|---|---|---|---|---|---|---|\n{}\n{}: {} in {}.\n",
      library, version(), join(result.devices, " and "),
      findings.empty() ? "" : text("## Findings\n\n{}\n", findings), rows,
      result.passed() ? "Passed" : "Failed", counted(result.finding_count(), "finding"),
      counted(result.operators.size(), "operator"));
}

void declare(Grammar& grammar, Options& options) {
  declare_subject(grammar, options, "LIB",
                  "A plugin library, a file of ONNX functions, or `stock`");
  grammar.word("--model", "MODEL", "Try this model's nodes, and only the operators that it calls",
               options.example_model);
  grammar.word("-o,--output", "FILE.md", "Also save the record, as Markdown", options.output);
  declare_json(grammar, options);
}

Status plugin_check(const Options& options, Console& console) {
  if (!options.allowed_folder.empty() && options.example_model.empty()) {
    throw Error("--allow-external-data needs --model", "name a model, or leave it out");
  }
  refuse_overwriting(options, options.output, "-o");
  PluginRegistry registry;
  load_plugin_file(options.path, registry);
  // Opened first, so that a bad path is refused before the long work.
  std::optional<AtomicFile> file;
  if (!options.output.empty()) file.emplace(options.output);
  const Device device = open_device(options.device.value_or(DeviceRequest{}), console);
  const bool as_used = !options.example_model.empty();
  const std::vector<PluginOperator> operators =
      as_used
          ? operators_as_used(OnnxModel(options.example_model, options.allowed_folder), registry)
          : registry.operators();
  const PluginCheck result = check_plugins(registry, operators, as_used, device, console);
  console.end_progress();
  const std::string record = markdown(options.path, result);
  if (file) {
    file->write(record);
    file->commit();
  }
  if (options.json) {
    print_plugin_check_json(result);
  } else {
    write_output(record);
  }
  return result.passed() ? Status::Success : Status::Negative;
}

}  // namespace

Subcommand plugin_check_command() {
  return {"check", "Try a plugin's operators for mistakes, and record what works",
          "libhardswish.so -o record.md", declare, plugin_check};
}

}  // namespace tenon::command
