#include "passes/rewriting.h"

namespace tenon::test {
namespace {

/// How `h` shows once it is float16.
constexpr std::string_view kHalf = "matmul(cast(x, to=f16), f16[16, 16])";

/// The whole pipeline on a graph in which `h` is the result of a product. It shows as `h`.
Outcome halved(std::string_view term) {
  Outcome outcome = optimized(text(R"(
    x = input f32[4, 16]
    other = input f32[4, 16]
    ids = input i64[4, 16]
    h = matmul(x, f32[16, 16] @0)
    w = constant f32[16, 2] @1
    output "y" = {})",
                                   term),
                              {Precision::Fp16}, {2e-2, 2e-2});
  for (size_t at = 0; (at = outcome.form.find(kHalf)) != std::string::npos;) {
    outcome.form.replace(at, kHalf.size(), "h");
  }
  return outcome;
}

TEST(Half, AnEpilogueIsHalfThroughout) {
  EXPECT_EQ(halved("relu(add(add(h, *f32[16] @2), x))").form,
            "cast(relu(add(add(h, *f16[1, 16]), cast(x, to=f16))), to=f32)");
  EXPECT_EQ(halved("mul(norm(gelu(h), axes=[1]), *f32[16] @2)").form,
            "cast(mul(norm(gelu(h), axes=[1]), *f16[1, 16]), to=f32)");
  EXPECT_EQ(halved("reduce(min(h, 3e38), reduction=mean, axes=[1])").form,
            "cast(reduce(min(h, inf), reduction=mean, axes=[1]), to=f32)");
}

TEST(Half, WhatMeetsNoProductStaysAsItIs) {
  EXPECT_EQ(halved("tanh(add(x, other))").form, "tanh(add(x, other))");
  EXPECT_EQ(halved("add(h, other)").form, "add(cast(h, to=f32), other)");
}

TEST(Half, ANormNarrowsOnlyItsResult) {
  EXPECT_EQ(halved("matmul(norm(mul(x, 1e6), axes=[1]), w)").form,
            "cast(matmul(cast(norm(mul(x, 1e+06), axes=[1]), to=f16), f16[16, 2]), to=f32)");
}

TEST(Half, WhatCanOverflowOrUnderflowIsSingle) {
  EXPECT_EQ(halved("add(exp(h), 1)").form, "add(exp(cast(h, to=f32)), 1)");
  EXPECT_EQ(halved("pow(h, 2)").form, "mul(cast(h, to=f32), cast(h, to=f32))");
  EXPECT_EQ(halved("reduce(h, axes=[1])").form, "reduce(cast(h, to=f32), reduction=sum, axes=[1])");
  EXPECT_EQ(halved("log(add(relu(h), 1e-12))").form, "log(add(cast(relu(h), to=f32), 1e-12))");
  EXPECT_EQ(halved("log(softmax(h, axis=1))").form, "log(softmax(cast(h, to=f32), axis=1))");
}

TEST(Half, AFaintBiasIsNoEpsilon) {
  EXPECT_EQ(halved("add(h, *mul(f32[16] @2, 1e-6))").form, "cast(add(h, *f16[1, 16]), to=f32)");
  EXPECT_EQ(halved("add(h, 1e-6)").form, "add(cast(h, to=f32), 1e-06)");
  EXPECT_EQ(halved("mul(abs(h), *mul(f32[16] @2, 1e-6))").form,
            "mul(cast(abs(h), to=f32), *f32[1, 16])");
}

TEST(Half, AProductOfAPowerIsSingleUnlessItIsTamed) {
  const Outcome grown = halved("matmul(exp(h), w)");
  EXPECT_EQ(grown.form, "matmul(exp(cast(h, to=f32)), f32[16, 2])");
  EXPECT_TRUE(mentions(grown.details, "may overflow"));
  EXPECT_EQ(halved("matmul(min(exp(h), 1), w)").form,
            "cast(matmul(cast(min(exp(cast(h, to=f32)), 1), to=f16), f16[16, 2]), to=f32)");
}

TEST(Half, PositionsKeepTheirBits) {
  EXPECT_EQ(halved("sin(matmul(cast(add(ids, 5001), to=f32), w))").form,
            "sin(matmul(cast(add(ids, 5001), to=f32), f32[16, 2]))");
}

TEST(Half, WeightsOutOfRangeDrawAWarning) {
  const Outcome outcome = halved("matmul(relu(x), mul(w, 1e6))");
  EXPECT_EQ(outcome.form, "matmul(relu(x), f32[16, 2])");
  EXPECT_TRUE(mentions(outcome.warnings, "stays float32"));
  EXPECT_EQ(halved("matmul(h, w)").warnings, "");
}

TEST(Half, CastsGoBeforeViews) {
  EXPECT_EQ(halved("matmul(transpose(x, permutation=[1, 0]), h)").form,
            "cast(matmul(transpose(cast(x, to=f16), permutation=[1, 0]), h), to=f32)");
  EXPECT_EQ(halved("add(other, *reduce(h, reduction=max, axes=[1]))").form,
            "add(other, *cast(reduce(h, reduction=max, axes=[1]), to=f32))");
}

TEST(Half, OnlyLargeTablesAreNarrowed) {
  EXPECT_EQ(halved("gather(f32[4096, 16] @2, ids, sources=[-1, 1])").form,
            "cast(gather(f16[4096, 16], ids, sources=[-1, 1]), to=f32)");
  EXPECT_EQ(halved("gather(f32[4, 16] @2, ids, sources=[-1, 1])").form,
            "gather(f32[4, 16], ids, sources=[-1, 1])");
}

TEST(Half, AnOutputIsStillReadAsHalf) {
  EXPECT_EQ(halved("h; output \"z\" = relu(h)").form, "cast(h, to=f32); cast(relu(h), to=f32)");
}

constexpr std::string_view kMaskedAttention = R"(
  q = input f32[8, 1, 3, 4]
  keep = input bool[8, 1, 1, 3]
  mask = mul(sub(1, cast(keep, to=f32)), -3.4e38)
  scores = add(matmul(q, transpose(q, permutation=[0, 1, 3, 2])), *mask)
  output "y" = matmul(softmax(scores, axis=3), q))";

TEST(Half, AMaskOfTheLowestFloatStaysSingle) {
  EXPECT_EQ(
      optimized(kMaskedAttention, {Precision::Fp16}, {2e-3, 0}).form,
      text("cast(attention({0}, {0}, {0}, *mul(sub(1, cast(keep, to=f32)), -3.4e+38)), to=f32)",
           "cast(q, to=f16)"));
}

TEST(Half, IsAsSafeWithoutFusion) {
  const Outcome outcome = optimized(kMaskedAttention, {Precision::Fp16, false}, {2e-3, 0});
  EXPECT_TRUE(outcome.form.starts_with("cast(matmul(cast(softmax(add(cast(matmul("))
      << outcome.form;
}

}  // namespace
}  // namespace tenon::test
