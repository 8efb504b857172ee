// The activations that take more than one scalar function.
#include "onnx/operators/table.h"

namespace tenon::importer {
namespace {

using enum Function;

/// Half types are rounded once, at the end.
template <Value (*kFormula)(Call&, Value)>
Operands activation(Call& call) {
  const Value x = call.input(0);
  if (!is_float(call.dtype(x))) fail("it takes floats, not {}", call.dtype(x));
  return {call.cast(kFormula(call, call.widened(x)), call.dtype(x))};
}

Value literal(Call& call, Value like, double value) { return call.scalar(call.dtype(like), value); }

Value below_zero(Call& call, Value x, Value negative_side) {
  return call.map(Select, {call.map(Less, x, 0), negative_side, x});
}

Value exponential_side(Call& call, Value x, double alpha) {
  return call.map(Mul, call.map(Sub, call.map(Exp, {x}), 1), alpha);
}

Value elu(Call& call, Value x) {
  return below_zero(call, x, exponential_side(call, x, call.real("alpha", 1)));
}

Value celu(Call& call, Value x) {
  const double alpha = call.real("alpha", 1);
  return below_zero(call, x, exponential_side(call, call.map(Div, x, alpha), alpha));
}

Value selu(Call& call, Value x) {
  const bool is_first = call.opset() < 6;
  const double alpha = call.real("alpha", is_first ? 1.6732 : 1.67326319217681884765625);
  const double gamma = call.real("gamma", is_first ? 1.0507 : 1.05070102214813232421875);
  return call.map(Mul, below_zero(call, x, exponential_side(call, x, alpha)), gamma);
}

Value leaky_relu(Call& call, Value x) {
  return below_zero(call, x, call.map(Mul, x, call.real("alpha", 0.01F)));
}

Value thresholded_relu(Call& call, Value x) {
  const Value passes = call.map(Less, {literal(call, x, call.real("alpha", 1)), x});
  return call.map(Select, {passes, x, literal(call, x, 0)});
}

Value ramp(Call& call, Value x, double slope, double offset) {
  const Value line = call.map(Add, call.map(Mul, x, slope), offset);
  return call.map(Min, call.map(Max, line, 0), 1);
}

Value hard_sigmoid(Call& call, Value x) {
  return ramp(call, x, call.real("alpha", 0.2F), call.real("beta", 0.5));
}

Value hard_swish(Call& call, Value x) { return call.map(Mul, {x, ramp(call, x, 1.0 / 6, 0.5)}); }

Value swish(Call& call, Value x) {
  const double alpha = call.real("alpha", 1);
  return call.map(Mul, {x, call.map(Sigmoid, {alpha == 1 ? x : call.map(Mul, x, alpha)})});
}

Value mish(Call& call, Value x) {
  return call.map(Mul, {x, call.map(Tanh, {call.map(Softplus, {x})})});
}

Value softsign(Call& call, Value x) {
  return call.map(Div, {x, call.map(Add, call.map(Abs, {x}), 1)});
}

Operands gelu(Call& call) {
  const bool exact = call.choice("approximate", {"none", "tanh"}) == "none";
  return {call.map(exact ? Gelu : GeluTanh, {call.input(0)})};
}

Operands parametric_relu(Call& call) {
  const Value x = call.input(0);
  Value slope = call.input(1);
  // Before opset 7, a vector of slopes went with the channels.
  if (call.opset() < 7 && call.rank(slope) == 1 && call.rank(x) > 1) {
    slope = call.aligned(slope, 1, call.rank(x));
  }
  return {below_zero(call, x, call.apply_to(Mul, x, slope))};
}

Operands shrink(Call& call) {
  const DType dtype = call.dtype(call.input(0));
  const Value x = call.cast(call.input(0), is_float(dtype) ? compute_type(dtype) : DType::F64);
  const double bias = call.real("bias", 0);
  const double limit = call.real("lambd", 0.5);
  const Value is_high = call.map(Less, {literal(call, x, limit), x});
  const Value not_low = call.map(Select, {is_high, call.map(Sub, x, bias), literal(call, x, 0)});
  return {call.cast(call.map(Select, {call.map(Less, x, -limit), call.map(Add, x, bias), not_low}),
                    dtype)};
}

}  // namespace

Rows activation_rows() {
  return {
      {"Celu", activation<celu>},
      {"Elu", activation<elu>},
      {"Gelu", gelu},
      {"HardSigmoid", activation<hard_sigmoid>},
      {"HardSwish", activation<hard_swish>},
      {"LeakyRelu", activation<leaky_relu>},
      {"Mish", activation<mish>},
      {"PRelu", parametric_relu},
      {"Selu", activation<selu>},
      {"Shrink", shrink},
      {"Softsign", activation<softsign>},
      {"Swish", activation<swish>},
      {"ThresholdedRelu", activation<thresholded_relu>},
  };
}

}  // namespace tenon::importer
