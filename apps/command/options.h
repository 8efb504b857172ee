// What the command line asks for, before any of it is acted on.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "builder/profile.h"
#include "calibration/request.h"
#include "engine/timing.h"
#include "io/random_inputs.h"
#include "verify/compare.h"

namespace tenon::command {

/// Of `tenon surgeon`.
struct SurgeryOptions {
  std::vector<std::string> operators;
  std::vector<std::string> patterns;
  std::vector<std::string> from;
  std::vector<std::string> to;
  std::string with;
  std::optional<int64_t> opset;
  std::vector<std::string> attributes;
  std::vector<std::string> dropped_attributes;
  std::vector<std::string> added;
  std::vector<std::string> removed;
  std::vector<std::string> renamed;
  std::vector<std::string> constants;
  std::vector<std::string> shapes;
  std::vector<std::string> axes;
  bool drops_unused_inputs = false;
  bool compares = true;
};

struct Options {
  /// The MODEL, ENGINE or LIB.
  std::string path;
  /// One more folder under which the external data of models may lie.
  std::string allowed_folder;
  /// Absent means `auto`, except that `inspect` then shows the device an engine was built for.
  std::optional<DeviceRequest> device;
  int threads = 0;
  bool json = false;
  bool verbose = false;

  Precision precision = Precision::Fp32;
  PrecisionRequest lowering;
  std::vector<ShapeRequest> profiles;
  std::vector<std::string> plugins;
  bool allow_override = false;
  bool embed_plugins = false;
  /// Sources of the inputs that become constants.
  std::vector<std::string> constants;
  bool fusion = true;
  int tuning_level = kFullTuning;
  std::string timing_cache;
  /// Whether the command tunes an engine anew, so that those two apply to it.
  bool retunes = false;
  /// In bytes.
  int64_t workspace_limit = INT64_MAX;
  std::optional<int> cuda_architecture;
  /// The flags above that were given, so that they can be refused for an engine.
  std::vector<std::string> build_flags;
  std::string output;
  bool trust_embedded = false;
  bool strict = false;
  std::optional<size_t> use_profile;
  /// The model from which `plugin check` takes its nodes.
  std::string example_model;
  /// Of the project that `plugin new` writes.
  std::string plugin_kind = "formula";
  /// Of what `calibrate` writes.
  std::string cache_format;
  std::string tensorrt_version;
  SurgeryOptions surgery;

  std::vector<std::string> inputs;
  NamedShapes shapes;
  uint64_t seed = kDefaultSeed;
  bool seed_was_given = false;
  std::vector<std::string> save_inputs;
  std::vector<std::string> save_outputs;

  std::vector<std::string> golden;
  std::string against;
  Tolerance tolerance;
  size_t sweep = 0;
  bool layers = false;
  /// The folder for a reproducer.
  std::string reduce;
  std::string labels;
  /// In percent.
  std::optional<double> min_top1;

  TimingOptions timing;
  /// How many contexts run at once for a figure of throughput, or 0 for no such figure.
  int streams = 0;
  bool timed = true;
  bool per_step = false;
  std::string trace;
  bool graph = false;
};

}  // namespace tenon::command
