// Loop nests of every kind, at sizes that give one tile, whole tiles and partial ones.
#include <algorithm>

#include "backends/model.h"
#include "base/error.h"

namespace tenon::test {
namespace {

/// Runs a graph over the symbols a, b and c.
void expect_at_many_sizes(std::string_view body, int64_t least = 0, Tolerance tolerance = {}) {
  const Model model(
      text("symbol a {0}..99999; symbol b {0}..99999; symbol c {0}..99999\n{1}", least, body));
  const Ints shapes[] = {{1, 1, 1},   {2, 3, 4},    {3, 64, 32},  {2, 37, 49},  {700, 5, 3},
                         {1, 3, 768}, {2, 2, 2500}, {1, 2, 9001}, {2, 2100, 9}, {2, 300, 70},
                         {0, 2, 3},   {2, 0, 3},    {2, 3, 0}};
  for (const Ints& shape : shapes) {
    if (std::ranges::min(shape) < least) continue;
    EXPECT_TRUE(model.agrees_at({{"a", shape[0]}, {"b", shape[1]}, {"c", shape[2]}}, tolerance));
  }
}

TEST(Pointwise, Broadcasts) {
  expect_at_many_sizes(R"(x = input f32[a, b, c]; row = input f32[1, 1, c]
      column = input f32[1, b, 1]; plane = input f32[a, 1, 1]
      output "y" = select(less(x, *exp(column)), add(mul(x, *row), *plane), *tanh(column))
      output "repeated" = broadcast(row, shape=[a, b, c]))");
}

TEST(Pointwise, NoAxes) { EXPECT_TRUE(agrees("x = input f32[]; y = exp(add(x, 1)); output y")); }

TEST(Pointwise, Transposes) {
  for (const char* type : {"f32", "u8", "f16", "i64"}) {
    expect_at_many_sizes(text(R"(x = input {0}[a, b, c]; z = input {0}[a, c, b]
        output "swapped" = add(transpose(x, permutation=[0, 2, 1]), z)
        output "rotated" = transpose(x, permutation=[2, 0, 1]))",
                              type));
  }
}

TEST(Pointwise, ReshapesThatDivideIndices) {
  expect_at_many_sizes(R"(x = input f32[a, b, c]
      t = reshape(transpose(x, permutation=[2, 1, 0]), shape=[b, a * c])
      output "y" = neg(transpose(t, permutation=[1, 0])))");
}

TEST(Pointwise, SlicesWithAnySteps) {
  expect_at_many_sizes(R"(x = input f32[a, b, c]
      output "y" = slice(x, starts=[0, b - 1, 0], steps=[1, -1, 2], shape=[a, b, floordiv(c + 1, 2)])
      output "z" = slice(x, starts=[0, 0, c - 1], steps=[1, 1, -1], shape=[a, b, c]))",
                       1);
}

TEST(Pointwise, Concatenates) {
  expect_at_many_sizes(R"(x = input f32[a, b, c]
      output "last" = concat(x, neg(x), x, axis=2)
      output "middle" = concat(exp(x), x, axis=1)
      output "flat" = neg(reshape(concat(x, abs(x), axis=1), shape=[a * c, 2 * b])))");
}

TEST(Pointwise, Pads) {
  expect_at_many_sizes(R"(x = input f32[a, b, c]
      output "y" = pad(x, f32[] {7}, before=[1, 2, 3], after=[0, 1, 2]))");
  for (const char* mode : {"edge", "reflect", "wrap"}) {
    expect_at_many_sizes(text(R"(x = input f32[a, b, c]
        output "y" = pad(x, before=[0, 1, 1], after=[0, 1, 1], mode={}))",
                              mode),
                         2);
  }
}

TEST(Pointwise, PaddingMeetsOnlyTheArithmeticAfterIt) {
  EXPECT_TRUE(agrees(R"(x = input f32[2, 4, 5]; w = constant f32[3, 4, 3] @0
      output "before" = pad(exp(x), 0, before=[0, 0, 2])
      output "after" = exp(pad(x, 0, before=[0, 0, 2]))
      output "pooled" = pool(sub(x, 2), taps=[3], pads_before=[2])
      output "convolved" = conv(add(x, 3), w, pads_before=[2]))"));
}

TEST(Pointwise, UsesIndicesAsValues) {
  expect_at_many_sizes(R"(x = input i64[a, b, c]
      output "y" = add(x, reshape(iota(length=a * b * c), shape=[a, b, c]))
      output "mask" = less(add(x, *iota(length=c)), *reshape(iota(length=b), shape=[b, 1])))");
}

TEST(Gather, RowsAndElements) {
  expect_at_many_sizes(
      R"(table = input f32[4, c]; ids = input i64[a, b, 1]; each = input i64[a, b, c]
      rows = gather(table, broadcast(sub(ids, 2), shape=[a, b, c]), sources=[-1, 2])
      output "embedded" = norm(add(rows, 1), axes=[2], epsilon=0.1)
      output "elements" = gather(table, each, sources=[-1, 2])
      output "padded" = pad(gather(table, each, sources=[-1, 2]), f32[] {1}, before=[0, 1, 1], after=[0, 0, 1]))");
}

TEST(Gather, ReportsAnIndexOutOfRangeAndThenRunsAgain) {
  const Model model(R"(symbol n; x = input f32[n]; i = input i64[3]
      y = gather(x, i, sources=[-1]) from "lookup"; output y)");
  const auto run = [&](int64_t length, const Ints& indices) {
    return model.run(
        {random_tensor(DType::F32, {length}, 0), Tensor::from_integers(DType::I64, {3}, indices)});
  };
  for (const int64_t bad : {int64_t{5}, int64_t{-6}, Range{}.max, Range{}.min}) {
    EXPECT_THROW(run(5, {0, bad, 1}), Error) << bad;
    EXPECT_NO_THROW(run(5, {-5, 4, 0}));
  }
  EXPECT_THROW(run(0, {0, 0, 0}), Error);
}

TEST(Reduce, OverEverySetOfAxes) {
  for (const char* axes : {"0", "1", "2", "0, 1", "0, 2", "1, 2", "0, 1, 2"}) {
    expect_at_many_sizes(text(R"(x = input f32[a, b, c]
        output "sum" = reduce(mul(x, x), axes=[{0}])
        output "max" = reduce(x, reduction=max, axes=[{0}]))",
                              axes));
  }
}

TEST(Reduce, WhatDoesNotVaryAlongTheAxis) {
  expect_at_many_sizes(R"(x = input i32[a, 1, c]; z = input i32[1, b, 1]
      output "y" = reduce(broadcast(x, shape=[a, b, c]), axes=[1])
      output "w" = reduce(broadcast(z, shape=[a, b, c]), axes=[0, 2]))");
}

TEST(Reduce, SoftmaxAlongEachAxis) {
  for (const int axis : {0, 1, 2}) {
    expect_at_many_sizes(text("x = input f32[a, b, c]; y = softmax(x, axis={}); output y", axis), 0,
                         {1e-9, 1e-5});
  }
}

TEST(Reduce, NormsWithASecondOutput) {
  for (const char* axes : {"2", "1", "1, 2", "0, 2"}) {
    expect_at_many_sizes(text(R"(x = input f32[a, b, c]; r = input f32[a, b, c]; g = input f32[c]
        sum = add(x, r); y = add(mul(norm(sum, axes=[{}], epsilon=0.01), *g), *g)
        output sum; output y)",
                              axes));
  }
}

TEST(Reduce, ALongSumStaysAccurate) {
  EXPECT_TRUE(agrees("x = input f32[2000000]; y = reduce(abs(x), axes=[0]); output y", {0, 2e-6}));
}

TEST(Reduce, FewLongRows) {
  for (const char* result : {"reduce(abs(x), axes=[1, 2])", "reduce(x, reduction=max, axes=[0, 1])",
                             "norm(x, axes=[0, 1, 2], epsilon=0.01)", "softmax(x, axis=1)"}) {
    const Graph graph =
        graph_of(text("symbol n; x = input f32[2, n, 4]; y = {}; output y", result));
    EXPECT_TRUE(agrees(graph, {}, {{{"n", 70001}}, {{"n", 3}}, {{"n", 0}}, {{"n", 40000}}}));
  }
}

TEST(Pool, InBothLayouts) {
  for (const char* source : {"x", "conv(x, f32[20, 20, 1, 1] @0)"}) {
    for (const char* reduction : {"max", "mean"}) {
      const Model model(text(R"(symbol h 3..99; symbol w 3..99; x = input f32[2, 20, h, w]
          p = pool({}, reduction={}, taps=[3, 3], strides=[2, 2], pads_before=[1, 1], pads_after=[1, 2])
          output "y" = conv(p, f32[4, 20, 1, 1] @1))",
                             source, reduction));
      EXPECT_TRUE(model.agrees_at({{"h", 3}, {"w", 4}}));
      EXPECT_TRUE(model.agrees_at({{"h", 17}, {"w", 99}}));
    }
  }
}

TEST(Indices, SurviveLongChainsOfMovement) {
  std::string shuffles = "x0 = input i32[210]\n";
  std::string pads = "x0 = input f32[9]\n";
  for (int i = 1; i <= 24; ++i) {
    const int64_t rows = Ints{2, 3, 5, 7, 6}[i % 5];
    shuffles += text(
        "x{} = reshape(transpose(reshape(x{}, shape=[{}, {}]), permutation=[1, 0]), shape=[210])\n",
        i, i - 1, rows, 210 / rows);
    pads += text("x{} = pad(x{}, before=[1], after=[2], mode=reflect)\n", i, i - 1);
  }
  EXPECT_TRUE(agrees(shuffles + "output x24"));
  EXPECT_TRUE(agrees(pads + "output x24"));
}

TEST(Halves, AreRoundedWhereTheExtraBitsWouldShow) {
  EXPECT_TRUE(agrees(R"(a = input f16[40, 31]; b = input f16[40, 31]; s = add(a, b)
      output "largest" = equal(s, *reduce(s, reduction=max, axes=[1])))"));
  EXPECT_TRUE(agrees(R"(n = cast(add(iota(length=200), 1), to=f16); x = input f16[200]
      output "one" = floor(div(n, n)); output "three" = cast(div(mul(n, 3), n), to=i32))"));
}

TEST(Reduce, SoftmaxOfAScaledRowThatIsMaskedThroughout) {
  const Graph graph = graph_of(R"(symbol n; x = input f32[4, n]
      output "y" = softmax(mul(add(x, -3.4e38), 0.1767767), axis=1))");
  EXPECT_TRUE(agrees(graph, {}, {{{"n", 5}}, {{"n", 300}}}));
}

TEST(Indices, ReachPastThirtyOneBits) {
  // A tensor that is only computed may have billions of elements at no cost.
  const Graph graph = graph_of(R"(symbol n; symbol m; x = input u8[n, m, 0]; i = input i64[3]
      all = reshape(iota(length=3 * n * m), shape=[3, n * m])
      output "y" = add(reshape(slice(all, starts=[0, n * m - 1], shape=[3, 1]), shape=[3]), i))");
  const Model model(graph);
  for (const int64_t side : {int64_t{5}, int64_t{3} << 14}) {
    const std::vector<Tensor> got =
        model.run({Tensor(DType::U8, {side, side / 2, 0}), Tensor(DType::I64, {3})});
    const int64_t row = side * (side / 2);
    EXPECT_EQ(got[0].to_integers(), (Ints{row - 1, 2 * row - 1, 3 * row - 1}));
  }
}

// ptxas has lost the negation that a compiler makes of such nested minima.
TEST(Indices, AreClampedTwice) {
  const Graph graph = graph_of(R"(symbol m 1..40; symbol n 1..3; x = input f32[m, n]
      padded = pad(x, after=[0, 2], mode=edge)
      output "y" = reduce(add(padded, padded), reduction=max, axes=[0]))");
  EXPECT_TRUE(
      agrees(graph, {}, {{{"m", 2}, {"n", 3}}, {{"m", 16}, {"n", 2}}, {{"m", 1}, {"n", 2}}}));
  EXPECT_TRUE(agrees(R"(a = input i32[64]; b = input i32[64]; c = input i32[64]
      output "y" = max(max(neg(a), neg(b)), neg(c)); output "z" = min(min(abs(neg(a)), b), neg(c)))"));
}

TEST(Threads, DoNotChangeTheResult) {
  const char* source = R"(x = input f32[300, 777]
      output "rows" = softmax(x, axis=1); output "columns" = reduce(x, axes=[0]))";
  const Model alone(source, {.threads = 1, .tune = false});
  EXPECT_EQ(alone.run(alone.inputs()),
            Model(source, {.threads = 4, .tune = false}).run(alone.inputs()));
}

}  // namespace
}  // namespace tenon::test
