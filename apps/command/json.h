// What `--json` prints: one object, and nothing else. docs/command.md lists the keys.
#pragma once

#include "command/subject.h"

namespace tenon::command {

/// What `tenon doctor` finds out about one kind of device.
struct DeviceReport {
  DeviceKind kind = DeviceKind::Cpu;
  bool present = false;
  std::vector<std::pair<std::string, std::string>> facts;
  std::string problem;
  std::string remedy;

  bool works() const { return problem.empty(); }
};

void print_check_json(const std::vector<Unsupported>& findings);
void print_inspect_json(const EngineContents& contents);
void print_bench_json(const Job& job, const Timings& whole, const std::vector<Timings>* steps);
void print_verify_json(const Verdict& verdict, const std::string& reference);
void print_doctor_json(const std::vector<DeviceReport>& devices, DeviceKind automatic);

}  // namespace tenon::command
