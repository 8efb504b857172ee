// Elementary functions on float32 vectors: within a few ulp, with the right limits, keeping NaN.
// The polynomials are minimax fits of the relative error over the ranges given beside them.

// Highway includes this file once per instruction set, and flips the toggle each time.
#if defined(TENON_VECTOR_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_VECTOR_MATH_INL_H
#undef TENON_VECTOR_MATH_INL_H
#else
#define TENON_VECTOR_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <limits>

#include "backends/cpu/loops/loop.h"

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, kPadding>;
using V = hn::Vec<Floats>;

inline constexpr Floats kFloats;
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

HWY_INLINE V splat(float value) { return hn::Set(kFloats, value); }

/// The coefficients start at the highest power.
template <class... Coefficients>
HWY_INLINE V polynomial(V x, float leading, Coefficients... coefficients) {
  V sum = splat(leading);
  ((sum = hn::MulAdd(sum, x, splat(coefficients))), ...);
  return sum;
}

// What hn::Min and hn::Max make of NaN differs between processors; a comparison does not.
HWY_INLINE V at_most(V x, V limit) { return hn::IfThenElse(hn::Gt(x, limit), limit, x); }
HWY_INLINE V relu(V x) { return hn::IfThenZeroElse(hn::Lt(x, splat(0)), x); }
HWY_INLINE V minimum(V a, V b) { return hn::IfThenElse(hn::Or(hn::Lt(a, b), hn::IsNaN(a)), a, b); }
HWY_INLINE V maximum(V a, V b) { return hn::IfThenElse(hn::Or(hn::Gt(a, b), hn::IsNaN(a)), a, b); }

HWY_INLINE V sign(V x) {
  return hn::IfThenElse(hn::Gt(hn::Abs(x), splat(0)), hn::CopySignToAbs(splat(1), x), x);
}

/// For x up to 89.
HWY_INLINE V bounded_exp(V x) {
  // Arithmetic that underflows is very slow on some processors, and masked scores all would.
  const auto vanishes = hn::Lt(x, splat(-103.98F));
  x = hn::IfThenZeroElse(vanishes, x);
  // Adding 1.5 * 2^23 rounds to an integer, which the low bits then hold.
  const V shifter = splat(0x1.8p23F);
  const V shifted = hn::MulAdd(x, splat(1.44269504F), shifter);
  const V n = hn::Sub(shifted, shifter);
  const V r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  // |r| <= ln(2) / 2
  const V power =
      polynomial(r, 0.00139012829F, 0.00836314492F, 0.0416668535F, 0.166665773F, 0.5F, 1.0F, 1.0F);
  // 2^n is applied in two halves, since it may itself be subnormal or too large.
  const hn::RebindToSigned<Floats> integers;
  const auto biased = hn::Sub(hn::BitCast(integers, shifted), hn::Set(integers, 0x4b400000 - 254));
  const auto half = hn::ShiftRight<1>(biased);
  const V first = hn::BitCast(kFloats, hn::ShiftLeft<23>(half));
  const V second = hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::Sub(biased, half)));
  return hn::IfThenZeroElse(vanishes, hn::Mul(hn::Mul(power, first), second));
}

HWY_INLINE V exp(V x) { return bounded_exp(at_most(x, splat(89))); }

HWY_INLINE V log(V x) {
  const V special = hn::IfThenElse(hn::Eq(x, splat(0)), splat(-kInfinity), hn::Sqrt(x));
  const auto ordinary = hn::And(hn::Gt(x, splat(0)), hn::Lt(x, splat(kInfinity)));
  return hn::IfThenElse(ordinary, hn::Log(kFloats, x), special);
}

HWY_INLINE V sigmoid(V x) {
  const V small = bounded_exp(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, splat(0)), small, splat(1)), hn::Add(small, splat(1)));
}

HWY_INLINE V softplus(V x) {
  return hn::Add(relu(x), hn::Log1p(kFloats, bounded_exp(hn::Neg(hn::Abs(x)))));
}

HWY_INLINE V tanh(V x) {
  const V square = hn::Mul(x, x);
  // |x| <= 0.625
  const V rest = polynomial(square, -0.00609687765F, 0.0209973016F, -0.0538509372F, 0.133327699F,
                            -0.333333289F);
  const V near = hn::MulAdd(hn::Mul(rest, square), x, x);
  const V power = exp(hn::Mul(hn::Abs(x), splat(2)));
  const V far = hn::Sub(splat(1), hn::Div(splat(2), hn::Add(power, splat(1))));
  return hn::CopySign(hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.625F)), near, far), x);
}

/// erfc(z) for z >= 0, given -z^2 too. Relative accuracy holds until the result underflows.
HWY_INLINE V erfc(V z, V negated_square) {
  const V t = hn::Div(splat(2), hn::Add(z, splat(2)));
  // 1 / 6.2 <= t <= 1
  const V scaled =
      polynomial(t, -0.0591723136F, 0.285080153F, -0.488248013F, 0.279268771F, -0.0274552844F,
                 0.203038715F, 0.24301462F, 0.282387592F, 0.282085716F);
  return hn::Mul(hn::Mul(scaled, t), bounded_exp(negated_square));
}

HWY_INLINE V erf(V x) {
  const V square = hn::Mul(x, x);
  // |x| <= 0.75
  const V near = hn::Mul(x, polynomial(square, -0.000674951255F, 0.00511434545F, -0.0268346245F,
                                       0.112833766F, -0.376126188F, 1.12837917F));
  const V far = hn::CopySign(hn::Sub(splat(1), erfc(hn::Abs(x), hn::Neg(square))), x);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.75F)), near, far);
}

HWY_INLINE V gelu(V x) {
  const V z = hn::Mul(hn::Abs(x), splat(0.707106781F));
  const V tail = hn::Mul(erfc(z, hn::Mul(hn::Mul(x, splat(-0.5F)), x)), splat(0.5F));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail)));
}

/// Uses (1 + tanh(u)) / 2 = sigmoid(2u), which does not cancel.
HWY_INLINE V gelu_tanh(V x) {
  return hn::Mul(x, sigmoid(hn::Mul(x, polynomial(hn::Mul(x, x), 0.0713548163F, 1.59576912F))));
}

/// Uses tanh(log(1 + e)) = n / (n + 2), where n = e * (e + 2).
HWY_INLINE V mish(V x) {
  const V power = bounded_exp(at_most(x, splat(20)));
  const V n = hn::Mul(power, hn::Add(power, splat(2)));
  return hn::Mul(x, hn::Div(n, hn::Add(n, splat(2))));
}

}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
