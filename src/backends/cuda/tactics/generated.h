// Calls to Tenon's own kernels.
#pragma once

#include "backends/cuda/codegen/loops.h"
#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

std::shared_ptr<const Call> compile_call(Toolkit& toolkit, Source source, std::string kind,
                                         std::string tactic);

/// `kernel` on the schedule that heuristics pick. It may use the problem's scratch buffer, which
/// `scratch` describes.
std::shared_ptr<const Call> compile_loops(Toolkit& toolkit, const Kernel& kernel,
                                          const Problem& problem, const Buffer& scratch,
                                          const Bindings& typical);
std::shared_ptr<const Call> compile_loops(Toolkit& toolkit, const Kernel& kernel,
                                          const Problem& problem, const Buffer& scratch,
                                          const LoopSchedule& schedule);

/// The kind of step that `kernel` is.
const char* kind_of(const Kernel& kernel);

}  // namespace tenon::cuda
