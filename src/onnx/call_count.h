// Guards against functions whose calls multiply: forty that each call the next twice make 2^40.
#pragma once

#include "onnx/model.h"

namespace tenon::importer {

inline constexpr size_t kDeepestCall = 64;

/// Throws if writing out the model's own functions would give more nodes, or deeper subgraphs,
/// than can be built.
void check_expansion(const Model& model);

}  // namespace tenon::importer
