// Quantization to 8 and 16 bits, as the arithmetic that defines it.
#include "onnx/operators/table.h"

namespace tenon::importer {
namespace {

using enum Function;

/// A scale or zero point, shaped to broadcast to `x`: one value, one for each position of `axis`,
/// or one for each block of that axis.
Value parameter(Call& call, size_t index, Value x) {
  const Value given = call.input(index);
  const int64_t block = call.integer("block_size", 0);
  const int64_t asked = call.integer("axis", 1);
  if (product(call.shape(given)) == 1) return call.reshape(given, {});
  const int64_t rank = call.rank(x);
  const int64_t axis = normal_axis(asked, rank);
  if (block <= 0) return call.aligned(call.input_of_rank(index, 1, 1), axis, rank);
  const Expr size = call.shape(x)[axis];
  const Expr blocks = call.shape(call.input_of_rank(index, rank, rank))[axis];
  call.require(equal(blocks, ceil_div(size, block)), "{} blocks do not fit an axis of size {}",
               {blocks, size});
  const Value owners = call.map(Div, {call.add(op::Iota{size}, {}), call.index(block)});
  return call.take(given, owners, axis);
}

DType output_type(Call& call, std::string_view attribute, DType fallback) {
  return call.integer(attribute, 0) == 0 ? fallback : call.element_type(attribute);
}

Operands quantize(Call& call) {
  const Value x = call.input(0);
  const Value scale = parameter(call, 1, x);
  const DType to =
      output_type(call, "output_dtype", call.has_input(2) ? call.dtype(call.input(2)) : DType::U8);
  if (!is_integer(to) || byte_size(to) > 2) fail("it cannot quantize to {}", to);
  call.ignore("saturate");  // It bears only on the float8 types.
  const DType precision = output_type(call, "precision", call.dtype(scale));
  const Value ratio = call.apply_to(Div, call.cast(x, precision), call.cast(scale, precision));
  Value y = call.map(Round, {call.widened(ratio)});
  if (call.has_input(2)) y = call.apply_to(Add, y, call.cast(parameter(call, 2, x), call.dtype(y)));
  return {call.saturated(y, to)};
}

Operands dequantize(Call& call) {
  const Value x = call.input(0);
  const Value scale = parameter(call, 1, x);
  Value y = call.cast(x, DType::F32);
  if (call.has_input(2)) y = call.apply_to(Sub, y, call.cast(parameter(call, 2, x), DType::F32));
  y = call.apply_to(Mul, y, call.cast(scale, DType::F32));
  return {call.cast(y, output_type(call, "output_dtype", call.dtype(scale)))};
}

/// A vector of zero points goes with the rows of the left matrix, and the columns of the right.
Operands matmul_integer(Call& call) {
  const auto centered = [&](size_t side) {
    const Value x = call.cast(call.input(side), DType::I32);
    if (!call.has_input(side + 2)) return x;
    Value zero = call.cast(call.input(side + 2), DType::I32);
    if (side == 0 && call.rank(zero) == 1 && call.rank(x) > 1) zero = call.aligned(zero, 0, 2);
    return call.apply_to(Sub, x, zero);
  };
  const Value left = centered(0);
  return {call.matmul(left, centered(1))};
}

}  // namespace

Rows quantization_rows() {
  constexpr std::string_view kSimulated = "Computed as written, with no 8-bit kernels";
  return {
      {"DequantizeLinear", dequantize, kSimulated},
      {"MatMulInteger", matmul_integer, kSimulated},
      {"QuantizeLinear", quantize, kSimulated},
  };
}

}  // namespace tenon::importer
