// trtexec's flags, translated to the options of `tenon`.
#pragma once

#include "command/options.h"
#include "command/words.h"

namespace tenon::command {

struct ExecOptions : Options {
  bool skip_inference = false;
  bool list_steps = false;
  bool help = false;
};

/// Throws, naming the flag, for any that Tenon cannot honour.
ExecOptions translate_flags(const Words& words);

void print_flags();

}  // namespace tenon::command
