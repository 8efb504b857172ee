#include "onnx/fraction.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace tenon::importer {
namespace {

Fraction reduced(Expr numerator, Expr denominator) {
  if (denominator == 1) return {numerator};
  if (denominator.range().max < 0) return reduced(-numerator, -denominator);
  if (mod(numerator, denominator) == 0) return {floor_div(numerator, denominator)};
  int64_t common = 0;
  for (const Expr part : {numerator, denominator}) {
    for (const Term& term : part.terms()) common = std::gcd(common, term.coefficient);
  }
  // Only a true factor cancels: a condition divides anything, but where it is 0, so is the ratio.
  if (!numerator.is_constant() && numerator.range().min >= 0 &&
      floor_div(denominator, numerator) * numerator == denominator) {
    return {1, floor_div(denominator, numerator)};
  }
  return {floor_div(numerator, common), floor_div(denominator, common)};
}

}  // namespace

std::optional<Fraction> to_fraction(double value) {
  constexpr double kLargest = 0x1p40;
  constexpr int64_t kFinest = int64_t{1} << 32;
  if (!(std::abs(value) <= kLargest)) return std::nullopt;
  for (int64_t below = 1; below <= kFinest; below += below < 1024 ? 1 : below) {
    const double scaled = value * static_cast<double>(below);
    const double above = std::round(scaled);
    const bool stands_for = below <= kLargestSimpleDenominator &&
                            static_cast<float>(above / static_cast<double>(below)) == value;
    if (above == scaled || stands_for) return Fraction{static_cast<int64_t>(above), below};
    if (std::abs(scaled) > kLargest) break;
  }
  return std::nullopt;
}

Fraction operator+(const Fraction& a, const Fraction& b) {
  if (a.denominator == b.denominator) return reduced(a.numerator + b.numerator, a.denominator);
  return reduced(a.numerator * b.denominator + b.numerator * a.denominator,
                 a.denominator * b.denominator);
}

Fraction operator-(const Fraction& a, const Fraction& b) {
  return a + Fraction{-b.numerator, b.denominator};
}

Fraction operator*(const Fraction& a, const Fraction& b) {
  return reduced(a.numerator * b.numerator, a.denominator * b.denominator);
}

Fraction operator/(const Fraction& a, const Fraction& b) {
  return reduced(a.numerator * b.denominator, a.denominator * b.numerator);
}

Expr rounded_down(const Fraction& a) {
  return a.is_whole() ? a.numerator : floor_div(a.numerator, a.denominator);
}

Expr rounded_up(const Fraction& a) {
  return a.is_whole() ? a.numerator : ceil_div(a.numerator, a.denominator);
}

/// Where the simple ratio gives another result, this adds half a unit in the product's last place.
Expr scaled_size(Expr size, const Fraction& scale) {
  const Expr simple = rounded_down(Fraction{size} * scale);
  if (!scale.is_constant() || std::has_single_bit<uint64_t>(scale.denominator.value()))
    return simple;
  const int64_t above = scale.numerator.value();
  const int64_t below = scale.denominator.value();
  const auto factor = static_cast<float>(static_cast<double>(above) / static_cast<double>(below));
  constexpr int64_t kLongestTried = 1 << 16;
  const int64_t longest = std::min(size.range().max, kLongestTried);
  bool agrees = true;
  for (int64_t n = std::max<int64_t>(size.range().min, 0); n <= longest && agrees; ++n) {
    agrees = static_cast<int64_t>(static_cast<float>(n) * factor) == n * above / below;
  }
  if (agrees) return simple;
  constexpr int kDigits = std::numeric_limits<float>::digits;
  const int shift = kDigits - 1 - std::ilogb(factor);
  const auto mantissa = static_cast<int64_t>(std::ldexp(factor, shift));
  Expr exact = size * mantissa;
  for (int bit = kDigits; (int64_t{1} << bit) <= longest * mantissa; ++bit) {
    const Expr reaches = less_equal(ceil_div(int64_t{1} << bit, mantissa), size);
    exact = exact + reaches * (int64_t{1} << std::max(bit - kDigits - 1, 0));
  }
  return floor_div(exact, int64_t{1} << shift);
}

Expr is_less(const Fraction& a, const Fraction& b) {
  return less(a.numerator * b.denominator, b.numerator * a.denominator);
}

Fraction choose(Expr condition, const Fraction& then, const Fraction& otherwise) {
  return {select(condition, then.numerator, otherwise.numerator),
          select(condition, then.denominator, otherwise.denominator)};
}

}  // namespace tenon::importer
