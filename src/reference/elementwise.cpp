// The scalar functions: floats are computed in double, and integers in 64 bits.
#include <cmath>
#include <numbers>
#include <utility>

#include "base/error.h"
#include "reference/operators.h"

namespace tenon::reference {
namespace {

using enum Function;

double gelu_tanh(double x) {
  const double inner = std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return 0.5 * x * (1 + std::tanh(inner));
}

/// Moves a remainder that has the dividend's sign to the divisor's.
template <class T>
T with_sign_of(T divisor, T remainder) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

double on_reals(Function function, double a, double b) {
  // clang-format off
  switch (function) {
    case Abs: return std::fabs(a);
    case Neg: return -a;
    case Sign: return a > 0 ? 1 : a < 0 ? -1 : a;
    case Relu: return a < 0 ? 0 : a;
    case Floor: return std::floor(a);
    case Ceil: return std::ceil(a);
    case Round: return std::nearbyint(a);
    case Exp: return std::exp(a);
    case Log: return std::log(a);
    case Sqrt: return std::sqrt(a);
    case Rsqrt: return 1 / std::sqrt(a);
    case Sin: return std::sin(a);
    case Cos: return std::cos(a);
    case Tan: return std::tan(a);
    case Asin: return std::asin(a);
    case Acos: return std::acos(a);
    case Atan: return std::atan(a);
    case Sinh: return std::sinh(a);
    case Cosh: return std::cosh(a);
    case Tanh: return std::tanh(a);
    case Asinh: return std::asinh(a);
    case Acosh: return std::acosh(a);
    case Atanh: return std::atanh(a);
    case Erf: return std::erf(a);
    case Sigmoid: return 1 / (1 + std::exp(-a));
    case Softplus: return std::fmax(a, 0) + std::log1p(std::exp(-std::fabs(a)));
    case Gelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case GeluTanh: return gelu_tanh(a);
    case IsNan: return std::isnan(a) ? 1 : 0;
    case IsInf: return std::isinf(a) ? 1 : 0;
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return a * b;
    case Div: return a / b;
    case Mod: return with_sign_of(b, std::fmod(a, b));
    case Rem: return std::fmod(a, b);
    case Pow: return std::pow(a, b);
    case Min: return a < b || std::isnan(a) ? a : b;
    case Max: return a > b || std::isnan(a) ? a : b;
    case Equal: return a == b ? 1 : 0;
    case Less: return a < b ? 1 : 0;
    case LessEqual: return a <= b ? 1 : 0;
    default: TENON_UNREACHABLE();
  }
  // clang-format on
}

template <class T>
uint64_t integer_power(T base, T exponent) {
  if constexpr (std::is_signed_v<T>) {
    // The reciprocal truncates to 0, unless the base is 1 or -1.
    if (exponent < 0 && base != 1 && base != -1) return 0;
  }
  uint64_t result = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest /= 2) {
    if (rest % 2 == 1) result *= square;
    square *= square;
  }
  return result;
}

/// `T` is int64_t or uint64_t. The arithmetic is done on the bits, so that it wraps.
template <class T>
uint64_t on_integers(Function function, T a, T b, size_t width) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const bool negative = std::cmp_less(a, 0);
  // The machine's division traps on the smallest value over -1.
  const bool by_minus_one = std::is_signed_v<T> && b == static_cast<T>(-1);
  const auto remainder = [&] { return b == 0 || by_minus_one ? T{0} : a % b; };
  // clang-format off
  switch (function) {
    case Abs: return negative ? -x : x;
    case Neg: return -x;
    case Sign: return negative ? ~uint64_t{0} : uint64_t{a != 0};
    case Relu: return negative ? 0 : x;
    case Not: return width == 1 ? x ^ 1U : ~x;
    case And: return x & y;
    case Or: return x | y;
    case Xor: return x ^ y;
    case ShiftLeft: return y < width ? x << y : 0;
    case ShiftRight: return y < width ? a >> y : 0;
    case Add: return x + y;
    case Sub: return x - y;
    case Mul: return x * y;
    case Div: return b == 0 ? 0 : by_minus_one ? -x : static_cast<uint64_t>(a / b);
    case Mod: return with_sign_of(b, remainder());
    case Rem: return remainder();
    case Pow: return integer_power(a, b);
    case Min: return a < b ? x : y;
    case Max: return a > b ? x : y;
    case Equal: return a == b ? 1 : 0;
    case Less: return a < b ? 1 : 0;
    case LessEqual: return a <= b ? 1 : 0;
    default: TENON_UNREACHABLE();
  }
  // clang-format on
}

/// What `apply` gives, without boxing each element: this is what folds weights.
void map_float32(Function function, std::span<const float> a, std::span<const float> b,
                 std::span<float> result) {
  for (size_t i = 0; i < result.size(); ++i) {
    result[i] = function == Mul ? a[i] * b[i] : static_cast<float>(on_reals(function, a[i], b[i]));
  }
}

}  // namespace

Scalar apply(Function function, Scalar a, Scalar b, Scalar c) {
  if (function == Select) return a.integer != 0 ? b : c;
  const DType type = info(function).is_test ? DType::Bool : a.type;
  if (is_float(a.type)) return Scalar::of(type, on_reals(function, a.real, b.real));
  const size_t width = a.type == DType::Bool ? 1 : 8 * byte_size(a.type);
  const uint64_t bits = is_signed_integer(a.type)
                            ? on_integers<int64_t>(function, a.integer, b.integer, width)
                            : on_integers<uint64_t>(function, a.integer, b.integer, width);
  return Scalar::of_integer(type, static_cast<int64_t>(bits));
}

Tensor map(Function function, const std::vector<Tensor>& operands, DType result_type) {
  const Tensor& first = operands.front();
  const Tensor& last = operands.back();
  Tensor result(result_type, first.shape());
  if (first.dtype() == DType::F32 && result_type == DType::F32) {
    map_float32(function, first.elements<float>(), last.elements<float>(),
                result.mutable_elements<float>());
    return result;
  }
  const Tensor& second = operands.size() == 3 ? operands[1] : last;
  for (int64_t i = 0; i < result.size(); ++i) {
    result.set(i, apply(function, first.at(i), second.at(i), last.at(i)));
  }
  return result;
}

}  // namespace tenon::reference
