// Tries a plugin's operators for the mistakes that docs/plugin-check.md lists.
#pragma once

#include <set>

#include "engine/device.h"
#include "plugin/registry.h"

namespace tenon {

struct PluginFinding {
  /// Such as "overrun".
  std::string check;
  std::string message;
  std::string remedy;
  /// These are empty where the finding is about no one kernel or node.
  std::string device;
  std::string kernel;
  std::string inputs;
};

/// What was seen of one kernel, or of a formula on one device.
struct KernelRecord {
  DeviceKind device = DeviceKind::Cpu;
  std::string name;
  /// "passed", "failed" or "not run".
  std::string status = "not run";
  int64_t cases = 0;
  std::set<std::string> types;
  std::set<std::string> layouts;
  /// What its results were held against, and how many finite values that came to.
  std::set<std::string> references;
  int64_t compared = 0;
  double max_abs_error = 0;
  /// Whether repeated runs agreed in every bit, and not just within the tolerance.
  bool same_bits = true;
  /// The best time on the largest inputs.
  double milliseconds = 0;
  std::string timed_inputs;
  int64_t timed_elements = -1;
};

struct OperatorRecord {
  std::string name;
  int version = 1;
  std::vector<KernelRecord> kernels;
  /// An operator of which nothing could be tried has one too.
  std::vector<PluginFinding> findings;
};

struct PluginCheck {
  std::vector<std::string> devices;
  std::vector<OperatorRecord> operators;

  size_t finding_count() const;
  bool passed() const { return !operators.empty() && finding_count() == 0; }
};

/// Tries `operators`, which are from `plugins`, on the CPU, and on `device` too if that is a GPU.
/// If they are `as_used` by a model, a kernel that leaves all of its nodes to others is not run.
PluginCheck check_plugins(const PluginRegistry& plugins,
                          const std::vector<PluginOperator>& operators, bool as_used,
                          const Device& device, Reporter& reporter);

}  // namespace tenon
