// Calls to Tenon's own kernels.
#pragma once

#include "backends/cuda/codegen/source.h"
#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

std::shared_ptr<const Call> compile_call(Toolkit& toolkit, Source source, std::string kind,
                                         std::string tactic);

}  // namespace tenon::cuda
