// One case of the ONNX test suite: a folder with a model, and data sets for it.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>

#include "engine/engine.h"

namespace tenon::test {

class Case {
 public:
  Case(std::filesystem::path folder, Device device)
      : folder_(std::move(folder)), device_(std::move(device)) {}

  // Each of these throws an Error if the case is refused or gives other values than it expects.

  /// As `tenon run MODEL`: built for these very inputs, with the structural ones fixed.
  void run_fixed();
  /// As `tenon build` and `tenon run ENGINE`: with nothing fixed, through an engine file.
  void run_saved();
  /// The graph that `run_fixed` imports, on the reference evaluator.
  void run_reference();

  /// Whether the engine that was last run has steps on the CPU though it is for another device.
  bool used_the_host() const {
    return std::ranges::any_of(last_built_->steps(), &StepInfo::on_host);
  }

 private:
  std::vector<std::filesystem::path> data_sets() const;
  /// Compiling takes most of the time, so ways that come to the same graph share an engine.
  std::shared_ptr<const Engine> build(PortableEngine portable);

  std::filesystem::path folder_;
  Device device_;
  std::shared_ptr<const Engine> last_built_;
};

struct Way {
  std::string_view name;
  void (Case::*run)();
};

inline constexpr std::array<Way, 3> kWays{{
    {"fixed", &Case::run_fixed},
    {"saved", &Case::run_saved},
    {"reference", &Case::run_reference},
}};

}  // namespace tenon::test
