#include <link.h>

#include <filesystem>

#include "command/commands.h"
#include "command/json.h"
#include "engine/sections.h"

namespace tenon::command {
namespace {

/// Whether the device squares a 2 by 2 matrix and adds it to the result correctly.
bool computes_correctly(Device device) {
  PortableEngine portable{.inputs = {{{"", ""}, {2, 2}}}, .producers = {"sum"}};
  Graph& graph = portable.graph;
  const Value x = graph.add_input("x", {DType::F32, {2, 2}});
  const Value square = graph.add(op::MatMul{}, {x, x}, {"square"});
  graph.add_output("y", graph.add(op::Map{Function::Add}, {square, x}, {"sum"}));

  Context context(Engine::build(std::move(portable), std::move(device), {.tune = false}));
  const auto outputs = context.run({{"x", Tensor::from_doubles(DType::F32, {2, 2}, {1, 2, 3, 4})}});
  return outputs.front().tensor == Tensor::from_doubles(DType::F32, {2, 2}, {8, 12, 18, 26});
}

/// Adds to a report's facts where one of NVIDIA's libraries was found. It suits dl_iterate_phdr.
int note_origin(dl_phdr_info* loaded, size_t /*bytes*/, void* report) {
  const std::filesystem::path path = std::filesystem::path(loaded->dlpi_name).lexically_normal();
  const std::string name = path.filename();
  for (const char* library : {"libcudart.so", "libnvrtc.so", "libcublasLt.so", "libcudnn.so"}) {
    if (!name.starts_with(library)) continue;
    const bool is_wheel = path.native().find("-packages/nvidia/") != std::string::npos;
    static_cast<DeviceReport*>(report)->facts.emplace_back(
        name,
        text("from {}, in {}", is_wheel ? "NVIDIA's wheel" : "a toolkit", path.parent_path()));
  }
  return 0;
}

DeviceReport examine(DeviceKind kind) {
  DeviceReport report{.kind = kind};
  try {
    if (kind == DeviceKind::Cuda) {
      report.facts = cuda_module().facts();
      ::dl_iterate_phdr(note_origin, &report);
    }
    Device device = open_device({kind});
    report.present = true;
    report.facts.insert(report.facts.begin(), {"device", device.backend->description()});
    if (!computes_correctly(std::move(device))) {
      throw Error("a test run gave wrong results", "please report it", Fault::Device);
    }
  } catch (const Error& error) {
    report.problem = error.what();
    report.remedy = error.remedy();
  }
  return report;
}

void print_report(const DeviceReport& report) {
  print_line("{}: {}", report.kind,
             report.works()   ? "works (a test run gave the right results)"
             : report.present ? "BROKEN"
                              : "not available");
  Table table;
  for (const auto& [name, value] : report.facts) table.push_back({name, value});
  if (!report.works()) table.push_back({"cause", report.problem});
  if (!report.remedy.empty()) table.push_back({"remedy", report.remedy});
  print_table(table);
}

void declare(Grammar& grammar, Options& options) { declare_json(grammar, options); }

Status doctor(const Options& options, Console& /*console*/) {
  const DeviceReport cpu = examine(DeviceKind::Cpu);
  const DeviceReport cuda = examine(DeviceKind::Cuda);
  const DeviceKind automatic = cuda.present ? DeviceKind::Cuda : DeviceKind::Cpu;
  if (options.json) {
    print_doctor_json({cpu, cuda}, automatic);
  } else {
    print_line("tenon {}, engine format {}", version(), kEngineFormatVersion);
    print_report(cpu);
    print_report(cuda);
    print_line("--device auto takes {}", automatic);
  }
  // Having no GPU is no fault; having one that does not work is.
  return cpu.works() && (cuda.works() || !cuda.present) ? Status::Success : Status::Negative;
}

}  // namespace

Subcommand doctor_command() {
  return {"doctor", "Show which devices work on this machine, and how to get the rest", "--json",
          declare, doctor};
}

}  // namespace tenon::command
