// trtexec's flags, translated to the options of `tenon`.
#pragma once

#include "command/options.h"
#include "command/words.h"

namespace tenon::command {

struct ExecOptions : Options {
  bool skip_inference = false;
  bool list_steps = false;
  bool print_outputs = false;
  bool transfers = false;
  bool help = false;
  std::vector<double> percentiles{90, 95, 99};
  /// In the order of the ports, or one for all.
  std::vector<DType> input_formats;
  std::vector<DType> output_formats;
  /// JSON files.
  struct Exports {
    std::string times;
    std::string profile;
    std::string output;
    std::string layers;
  } exports;
  /// A message for each flag that has no effect.
  Words ignored;

  bool needs_runs() const {
    return print_outputs || per_step || !(exports.times + exports.profile + exports.output).empty();
  }
};

/// Throws, naming the flag, for any that Tenon can neither honour nor safely ignore.
ExecOptions translate_flags(const Words& words);

void print_flags();

}  // namespace tenon::command
