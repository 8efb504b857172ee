// What is fused, and what must not be. tests/backends checks the values.
#include "fusion/lower.h"

#include <array>
#include <set>

#include "fusion/epilogue.h"
#include "support/graphs.h"

namespace tenon::test {
namespace {

Program lowered(std::string_view source, bool fusion = true) {
  return lower(graph_of(source), {[](const Graph&, const Node&) { return true; }}, fusion);
}

/// Such as "loop conv".
std::string kinds(std::string_view source, bool fusion = true) {
  constexpr std::array kNames{"loop", "conv", "matmul", "attention"};
  std::vector<std::string> names;
  for (const Task& task : lowered(source, fusion).tasks)
    names.emplace_back(kNames[task.work.index()]);
  return join(names, " ");
}

/// `x` is a channels-last image that needs no copy.
const std::string kImage = R"(symbol n; in = input f32[n, 6, 6, 4]
    x = transpose(in, permutation=[0, 3, 1, 2]); w = constant f32[4, 4, 1, 1] @0
    )";

TEST(Lower, AConvolutionTakesBiasResidualAndAFormula) {
  const Program program = lowered(kImage + R"(c = conv(x, w) from "conv"
      s = add(add(c, *f32[4, 1, 1] @1), x) from "add"
      y = div(mul(s, min(max(add(s, 3), 0), 6)), 6) from "plugin"
      output y)");
  ASSERT_EQ(program.tasks.size(), 1);
  EXPECT_EQ(program.tasks[0].origins, (Origins{"conv", "add", "plugin"}));
  // After the accumulator: the bias, the residual, the product and the quotient.
  EXPECT_EQ(cut_points(std::get<ConvTask>(program.tasks[0].work).epilogue).size(), 5);
}

TEST(Lower, AnEpilogueStopsAtAValueThatOthersNeed) {
  EXPECT_EQ(kinds(kImage + "c = conv(x, w); y = relu(c); output c; output y"), "conv loop");
  EXPECT_EQ(kinds(kImage + "r = relu(conv(x, w)); y = add(conv(r, w), r); output y"), "conv conv");
}

TEST(Lower, OfTwoConvolutionsTheLaterTakesTheirSum) {
  const Program program = lowered(
      kImage +
      R"(a = conv(x, w) from "a"; b = conv(x, w) from "b"; y = add(a, b) from "sum"; output y)");
  ASSERT_EQ(program.tasks.size(), 2);
  EXPECT_EQ(program.tasks[1].origins, (Origins{"b", "sum"}));
}

TEST(Lower, ValuesStayChannelsLastBetweenConvolutions) {
  EXPECT_EQ(kinds(kImage + R"(p = pool(conv(x, w), taps=[2, 2])
      y = conv(concat(p, p, axis=2), w); output y)"),
            "conv loop loop conv");
  EXPECT_EQ(kinds("x = input f32[1, 4, 6, 6]; y = conv(x, f32[4, 4, 1, 1] @0); output y"),
            "loop conv");
}

TEST(Lower, MovementAndPointwiseChainsAreOneLoop) {
  EXPECT_EQ(kinds(R"(symbol n; x = input f32[n, 8]; y = input f32[n, 8]
      t = transpose(reshape(exp(add(x, y)), shape=[n, 2, 4]), permutation=[2, 0, 1])
      z = relu(pad(slice(t, starts=[1, 0, 0], shape=[2, n, 2]), 0, before=[1, 0, 0])); output z)"),
            "loop");
}

TEST(Lower, CostlyWorkIsNotRepeatedUnderABroadcast) {
  const std::string inputs = "x = input f32[64, 64]; s = input f32[64]\n";
  EXPECT_EQ(kinds(inputs + "t = neg(s); y = mul(x, *t); output y"), "loop");
  EXPECT_EQ(kinds(inputs + "t = exp(s); y = mul(x, *t); output y"), "loop loop");
}

TEST(Lower, ANormTakesTheSumBeforeItAndTheScaleAfter) {
  const std::string block = R"(symbol n; x = input f32[n, 8]; r = input f32[n, 8]; s = add(x, r)
      y = mul(norm(s, axes=[1], epsilon=1e-5), *f32[8] @0); output y)";
  EXPECT_EQ(kinds(block), "loop");
  EXPECT_EQ(kinds(block + "; output s"), "loop");
}

TEST(Lower, AttentionReadsAndWritesItsNeighboursLayouts) {
  EXPECT_EQ(kinds(R"(symbol b; symbol s; x = input f32[b, s, 8]
      p = reshape(matmul(x, f32[8, 24] @0), shape=[b, s, 6, 4])
      t = transpose(p, permutation=[0, 2, 1, 3])
      a = attention(slice(t, shape=[b, 2, s, 4]), slice(t, starts=[0, 2, 0, 0], shape=[b, 2, s, 4]),
                    slice(t, starts=[0, 4, 0, 0], shape=[b, 2, s, 4]))
      y = matmul(reshape(transpose(a, permutation=[0, 2, 1, 3]), shape=[b, s, 8]), f32[8, 8] @1)
      output y)"),
            "matmul attention matmul");
}

TEST(Lower, WithoutFusionEachNodeIsATask) {
  EXPECT_EQ(kinds(kImage + R"(c = conv(x, w) from "conv"; b = add(c, 1) from "conv"
      r = relu(b) from "relu"; y = exp(r) from "exp"; output y)",
                  false),
            "conv loop loop");
}

TEST(Lower, EachOutputHasItsOwnBuffer) {
  const Program program =
      lowered(R"(x = input f32[2]; y = exp(x); output y; output "again" = y; output "same" = x)");
  EXPECT_EQ(std::set(program.outputs.begin(), program.outputs.end()).size(), 3);
  EXPECT_EQ(program.tasks.size(), 3);
}

}  // namespace
}  // namespace tenon::test
