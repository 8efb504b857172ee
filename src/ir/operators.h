// The closed set of Graph operators. Axes are non-negative, and nothing broadcasts or casts
// implicitly. `kName` and the names in `fields` are part of the engine format.
#pragma once

#include <variant>

#include "base/tensor.h"
#include "ir/function.h"
#include "sym/expr.h"

/// One list per operator drives printing, parsing and comparing.
#define TENON_OPERATOR(Type, name, ...)                          \
  static constexpr std::string_view kName = name;                \
  bool operator==(const Type&) const = default;                  \
  template <class Self, class Visit>                             \
  static void fields([[maybe_unused]] Self& self, Visit visit) { \
    static_cast<void>(visit);                                    \
    __VA_ARGS__;                                                 \
  }
#define TENON_FIELD(field) visit(#field, self.field)

namespace tenon {

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };

/// Per spatial axis. Output position `o` meets input position
/// `o * stride + tap * dilation - pad_before`; ConvTranspose swaps the two roles.
struct Window {
  Ints strides;
  Ints dilations;
  Dims pads_before;
  Dims pads_after;
  bool operator==(const Window&) const = default;
};

#define TENON_WINDOW_FIELDS                                                         \
  visit("strides", self.window.strides), visit("dilations", self.window.dilations), \
      visit("pads_before", self.window.pads_before), visit("pads_after", self.window.pads_after)

namespace op {

/// Each size is a constant or a lone symbol, which the caller's tensor binds.
struct Input {
  DType dtype = DType::F32;
  Dims shape;
  TENON_OPERATOR(Input, "input", TENON_FIELD(dtype), TENON_FIELD(shape))
};

struct Constant {
  Tensor value;
  TENON_OPERATOR(Constant, "constant", TENON_FIELD(value))
};

/// The int64 vector 0, 1, ..., length - 1.
struct Iota {
  Expr length;
  TENON_OPERATOR(Iota, "iota", TENON_FIELD(length))
};

/// The int64 vector of these expressions.
struct FromDims {
  Dims values;
  TENON_OPERATOR(FromDims, "from_dims", TENON_FIELD(values))
};

/// Operands have one shape.
struct Map {
  Function function = Function::Add;
  TENON_OPERATOR(Map, "map", TENON_FIELD(function))
};

struct Cast {
  DType to = DType::F32;
  TENON_OPERATOR(Cast, "cast", TENON_FIELD(to))
};

struct Reshape {
  Dims shape;
  TENON_OPERATOR(Reshape, "reshape", TENON_FIELD(shape))
};

/// Output axis `a` is input axis `permutation[a]`.
struct Transpose {
  Ints permutation;
  TENON_OPERATOR(Transpose, "transpose", TENON_FIELD(permutation))
};

/// Keeps the rank. At run time, each input size is 1 or the output's.
struct Broadcast {
  Dims shape;
  TENON_OPERATOR(Broadcast, "broadcast", TENON_FIELD(shape))
};

/// On every axis, output position `o` is input position `start + o * step`, which must exist.
struct Slice {
  Dims starts;
  Ints steps;
  Dims shape;
  TENON_OPERATOR(Slice, "slice", TENON_FIELD(starts), TENON_FIELD(steps), TENON_FIELD(shape))
};

/// (x, fill): `fill` has rank 0, and is given in the Constant mode alone. Negative pads crop.
struct Pad {
  Dims before;
  Dims after;
  PadMode mode = PadMode::Constant;
  TENON_OPERATOR(Pad, "pad", TENON_FIELD(before), TENON_FIELD(after), TENON_FIELD(mode))
};

struct Concat {
  int64_t axis = 0;
  TENON_OPERATOR(Concat, "concat", TENON_FIELD(axis))
};

/// (data, indices...): all of ONNX's gathers. The int64 index operands have the output's shape.
/// Data axis `a` is read at the output's position on axis `sources[a]` or, where that is
/// `kIndexed`, at the value of the next index operand. A negative index counts from the end;
/// one out of range is an error at run time.
struct Gather {
  static constexpr int64_t kIndexed = -1;
  Ints sources;
  TENON_OPERATOR(Gather, "gather", TENON_FIELD(sources))
};

/// Keeps the rank: the ascending `axes` become 1. Half types accumulate in float32.
struct Reduce {
  Reduction reduction = Reduction::Sum;
  Ints axes;
  TENON_OPERATOR(Reduce, "reduce", TENON_FIELD(reduction), TENON_FIELD(axes))
};

/// (x [N, C, spatial...], weights [M, C / groups, taps...]). A bias is a separate addition.
struct Conv {
  Window window;
  int64_t groups = 1;
  TENON_OPERATOR(Conv, "conv", TENON_WINDOW_FIELDS, TENON_FIELD(groups))
};

/// (x [N, C, spatial...], weights [C, M / groups, taps...]). Pads crop the output, and negative
/// ones extend it: ONNX's output_padding is taken off `pads_after`.
struct ConvTranspose {
  Window window;
  int64_t groups = 1;
  TENON_OPERATOR(ConvTranspose, "conv_transpose", TENON_WINDOW_FIELDS, TENON_FIELD(groups))
};

/// (a [batch..., M, K], b), where b is [K, N] or has a's batch sizes: [batch..., K, N].
struct MatMul {
  TENON_OPERATOR(MatMul, "matmul")
};

/// (x [N, C, spatial...]). Padding takes no part, but Mean divides by the whole window's size.
/// Output sizes round down: ONNX's ceil_mode is more padding.
struct Pool {
  Reduction reduction = Reduction::Max;
  Ints taps;
  Window window;
  TENON_OPERATOR(Pool, "pool", TENON_FIELD(reduction), TENON_FIELD(taps), TENON_WINDOW_FIELDS)
};

// Composites: ir/decompose.h defines them. They compute half types in float32 throughout.

struct Softmax {
  int64_t axis = 0;
  TENON_OPERATOR(Softmax, "softmax", TENON_FIELD(axis))
};

/// `d / sqrt(mean(d^2) + epsilon)` over the ascending `axes`, where d is `x - mean(x)` if
/// `centered`, else x. Scale and bias are separate Maps.
struct Norm {
  Ints axes;
  double epsilon = 0;
  bool centered = true;
  TENON_OPERATOR(Norm, "norm", TENON_FIELD(axes), TENON_FIELD(epsilon), TENON_FIELD(centered))
};

/// (q [B, H, Q, D], k [B, H, K, D], v [B, H, K, E], optional bias [B, H, Q, K]) gives
/// `softmax(scale * q k' + bias) v`. The bias has q's type or is float32. With `causal`, query i
/// sees keys 0 to i. A row whose scores are all -inf gives NaN, or 0 with `zero_masked_rows`.
struct Attention {
  double scale = 1;
  bool causal = false;
  bool zero_masked_rows = false;
  TENON_OPERATOR(Attention, "attention", TENON_FIELD(scale), TENON_FIELD(causal),
                 TENON_FIELD(zero_masked_rows))
};

}  // namespace op

using Operator = std::variant<op::Input, op::Constant, op::Iota, op::FromDims, op::Map, op::Cast,
                              op::Reshape, op::Transpose, op::Broadcast, op::Slice, op::Pad,
                              op::Concat, op::Gather, op::Reduce, op::Conv, op::ConvTranspose,
                              op::MatMul, op::Pool, op::Softmax, op::Norm, op::Attention>;

std::string_view name_of(const Operator& operation);

}  // namespace tenon
