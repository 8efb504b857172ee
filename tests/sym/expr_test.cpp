#include "sym/expr.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "base/error.h"

namespace tenon {

void PrintTo(Expr e, std::ostream* out) { *out << to_string(e); }  // NOLINT: GoogleTest's name.

namespace {

const Expr kBatch = Expr::symbol("batch", {1, 8});
const Expr kLength = Expr::symbol("length");

TEST(Expr, PolynomialsHaveOneForm) {
  EXPECT_EQ((kBatch + 1) * (kBatch - 1), kBatch * kBatch - 1);
  EXPECT_EQ(kBatch * kLength - kLength * kBatch, 0);
  EXPECT_EQ(to_string(kLength * 2 - kBatch * kLength + 3), "-batch*length + 2*length + 3");
  EXPECT_EQ(Expr::symbol("fixed", {4, 4}), 4);
}

TEST(Expr, ReshapeSizesDivideExactly) {
  EXPECT_EQ(floor_div(kBatch * kLength * 768, kBatch * kLength * 64), 12);
  EXPECT_EQ(floor_div((kLength + 1) * kBatch, kLength + 1), kBatch);
  EXPECT_EQ(mod(kLength * 6, 3), 0);
}

TEST(Expr, StridedSizesNest) {
  const auto halved = [](Expr size) { return floor_div(size - 1, 2) + 1; };
  EXPECT_EQ(halved(halved(kLength)), ceil_div(kLength, 4));
}

TEST(Expr, RangesDecideComparisons) {
  EXPECT_EQ(min(kLength, Range{}.max), kLength);
  EXPECT_EQ(max(kLength, Range{}.min), kLength);
  EXPECT_EQ(min(kBatch, 8), kBatch);
  EXPECT_EQ(less_equal(min(kLength, 512), kLength), 1);
  EXPECT_EQ(less_equal(kLength, kBatch * kLength), 1);
  EXPECT_EQ(equal(kBatch, 0), 0);
  EXPECT_FALSE(equal(kLength, 0).is_constant());
  EXPECT_NE(min(kBatch, 7), kBatch);
}

TEST(Expr, IndicesSplitAndRejoin) {
  const Expr row = Expr::index("row", kBatch);
  const Expr column = Expr::index("column", kLength);
  EXPECT_EQ(floor_div(row * kLength + column, kLength), row);
  EXPECT_EQ(mod(row * kLength + column, kLength), column);
  const Expr flat = Expr::index("flat", kBatch * kLength * 6);
  const Expr rest = floor_div(flat, 6);
  EXPECT_EQ(
      recombine(mod(flat, 6) + mod(rest, kLength) * 6 + floor_div(rest, kLength) * kLength * 6),
      flat);
  EXPECT_EQ(stride_of(row * kLength + column, row), kLength);
  EXPECT_EQ(stride_of(mod(flat, 6), flat), std::nullopt);
}

TEST(Expr, OverflowAndDivisionByZeroAreErrors) {
  EXPECT_THROW(kLength * Range{}.max * 2, Error);
  EXPECT_THROW(floor_div(kLength, 0), Error);
  Bindings sizes;
  sizes.set(kLength, kAnySize.max);
  EXPECT_THROW(sizes.evaluate(kLength * kLength), Error);
}

/// An expression beside its value, which is computed with plain integers.
struct Sample {
  Expr expression;
  int64_t value;
};

Sample draw(std::mt19937& random, const std::vector<Sample>& leaves, int depth) {
  if (depth == 0) return leaves[random() % leaves.size()];
  const auto [a, x] = draw(random, leaves, depth - 1);
  const auto [b, y] = draw(random, leaves, static_cast<int>(random() % depth));
  const auto quotient = y == 0 ? 0 : static_cast<int64_t>(std::floor(1.0L * x / y));
  switch (random() % 10) {
    case 0:
      return {a - b, x - y};
    case 1:
    case 2:
      return {a * b, x * y};
    case 3:
      return y == 0 ? Sample{a, x} : Sample{floor_div(a, b), quotient};
    case 4:
      return y == 0 ? Sample{a, x} : Sample{mod(a, b), x - quotient * y};
    case 5:
      return {min(a, b), std::min(x, y)};
    case 6:
      return {max(a, b), std::max(x, y)};
    case 7:
      return random() % 2 == 0 ? Sample{less(a, b), x < y ? 1 : 0}
                               : Sample{equal(a, b), x == y ? 1 : 0};
    default:
      return {a + b, x + y};
  }
}

TEST(Expr, SimplifyingNeverChangesAValue) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 30000; ++trial) {
    const auto below = [&](int64_t count) { return static_cast<int64_t>(random() % count); };
    const Sample n{Expr::symbol("n", {1, 9}), 1 + below(9)};
    const Sample m{Expr::symbol("m"), below(7)};
    const Sample i{Expr::index("i", n.expression), below(n.value)};
    const Sample j{Expr::index("j", n.expression * 4), below(n.value * 4)};
    const Sample k{Expr::index("k", 4), below(4)};
    Bindings values;
    for (const Sample& variable : {n, m, i, j, k}) values.set(variable.expression, variable.value);
    const auto [expression, value] =
        draw(random, {n, m, i, j, k, {1, 1}, {2, 2}, {4, 4}, {-3, -3}}, 1 + trial % 4);
    ASSERT_EQ(values.evaluate(expression), value) << trial << ": " << to_string(expression);
    ASSERT_EQ(values.evaluate(recombine(expression)), value)
        << trial << ": " << to_string(expression);
    ASSERT_GE(value, expression.range().min) << to_string(expression);
    ASSERT_LE(value, expression.range().max) << to_string(expression);
    ASSERT_TRUE(value >= 0 || !provably_non_negative(expression)) << to_string(expression);
  }
}

}  // namespace
}  // namespace tenon
