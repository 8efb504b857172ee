// Convolutions and matrix products in one form: out(z, m, n) = sum over k of a(z, m, k) b(z, n, k).
// A convolution's rows are its output pixels, its depth is taps times channels, and z is its group.
#pragma once

#include "fusion/indexing.h"

namespace tenon::cuda {

struct Contraction {
  struct Operand {
    BufferId buffer = -1;
    Expr offset;
    /// Where one fails, the element is 0.
    Guards guards;
  };

  /// Of `a`. With a byte, `b` is int8 and the sums are int32.
  DType dtype = DType::F32;
  Axis batch;
  Axis row;
  Axis column;
  Axis depth;
  Operand a;
  Operand b;
  /// Its expressions are in terms of batch, row and column.
  Kernel epilogue;
  /// Whether neighbouring rows share elements of `a`, as windows do.
  bool overlapping = false;
  /// Whether float32 factors may be rounded for the tensor cores.
  bool tf32 = false;
  /// What it was made from, if that is a convolution.
  std::optional<ConvTask> conv;
  /// If set, `a` is not in memory: this Kernel would write its buffer.
  std::optional<Kernel> prologue;
};

/// The one turn of a prologue's loops that writes element `offset`.
Kernel at_element(const Kernel& prologue, Expr offset);

Contraction contraction_of(const ConvTask& conv);
Contraction contraction_of(const MatMulTask& product);

}  // namespace tenon::cuda
