// Convolutions through cuDNN.
#pragma once

#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

/// Plans that take the whole epilogue. cuDNN plans for one shape, at a cost too high for the
/// serving path, so there are none unless every size is static.
Candidates cudnn_candidates(const Problem& problem, const ConvTask& conv, const Gpu& gpu);

std::string cudnn_version();

}  // namespace tenon::cuda
