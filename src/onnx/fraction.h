// Exact ratios of sizes. Exporters compute sizes in floats, as in `floor(height * 0.5)`.
#pragma once

#include "sym/expr.h"

namespace tenon::importer {

/// The denominator is never negative.
struct Fraction {
  Expr numerator;
  Expr denominator = 1;

  bool is_whole() const { return denominator == 1; }
  bool is_constant() const { return numerator.is_constant() && denominator.is_constant(); }
  bool operator==(const Fraction&) const = default;
};

using Fractions = std::vector<Fraction>;

/// Up to this, a ratio stands for the float32 that it rounds to.
inline constexpr int64_t kLargestSimpleDenominator = 1000;

/// The ratio of small integers that a float32 stands for (7/10 for 0.7f), or else its exact value.
/// Nothing if it is too large or too small to take part in a size.
std::optional<Fraction> to_fraction(double value);

Fraction operator+(const Fraction& a, const Fraction& b);
Fraction operator-(const Fraction& a, const Fraction& b);
Fraction operator*(const Fraction& a, const Fraction& b);
/// `b` must be a constant or not negative.
Fraction operator/(const Fraction& a, const Fraction& b);
Expr rounded_down(const Fraction& a);
Expr rounded_up(const Fraction& a);
/// `floor(size * scale)` as float32 arithmetic gives it, for a positive scale.
Expr scaled_size(Expr size, const Fraction& scale);
/// A condition.
Expr is_less(const Fraction& a, const Fraction& b);
Fraction choose(Expr condition, const Fraction& then, const Fraction& otherwise);

}  // namespace tenon::importer
