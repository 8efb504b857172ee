// Matrix products through cuBLASLt.
#pragma once

#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

/// One per algorithm that the library's heuristics rank, or none if the operands do not suit it.
/// What it cannot take of the epilogue becomes a second call.
Candidates cublas_candidates(const Problem& problem, const MatMulTask& product,
                             const Bindings& typical);

std::string cublas_version();

}  // namespace tenon::cuda
