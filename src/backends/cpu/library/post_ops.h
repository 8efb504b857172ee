// Finds how much of an epilogue oneDNN can do as it writes its result.
#pragma once

#include "backends/cpu/library/onednn.h"
#include "fusion/program.h"

namespace tenon::cpu {

struct PostOp {
  dnnl::algorithm algorithm = dnnl::algorithm::undef;
  float alpha = 0;
  float beta = 0;
  /// The second operand of a binary one. It is dense, with size 1 on the axes that it repeats
  /// along.
  std::optional<View> operand;
};

/// The start of an epilogue, up to and including the instruction `cut`.
struct Prefix {
  int cut = 0;
  /// One float32 for each channel, added first.
  std::optional<View> bias;
  std::vector<PostOp> post_ops;
};

/// How the library lays its result out.
struct ResultLayout {
  AxisOrder order;
  size_t channel_axis = 0;
  /// Whether a post-op may read a tensor. A bias is no post-op.
  bool takes_operands = true;
};

/// The prefixes that oneDNN computes as the epilogue would, NaN and infinities included, from the
/// bare Accumulator to the longest. `slow_relu` allows an exact ReLU that costs an exponential.
std::vector<Prefix> library_prefixes(const Kernel& epilogue, const ResultLayout& layout,
                                     bool slow_relu);

}  // namespace tenon::cpu
