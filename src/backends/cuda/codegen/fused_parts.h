// The members of a product's Problem that hold what is fused into it.
#pragma once

#include "backends/cuda/codegen/contraction.h"
#include "backends/cuda/codegen/source.h"

namespace tenon::cuda {

/// `kLanes`, `Fetched`, `fetch` and `finish`, as tile.cuh has them, for `count` columns at a time.
std::string epilogue_members(SourceWriter& writer, const Contraction& form, int count);

/// `made(parameters)`, which gives the lanes' elements at `offset` of operand a's buffer as a Pack.
/// It computes them if the form has a prologue. Otherwise they must be one aligned run.
std::string source_member(SourceWriter& writer, const Contraction& form, Expr offset,
                          const Lanes& lanes, std::string_view parameters);

}  // namespace tenon::cuda
