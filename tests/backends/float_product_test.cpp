// The products whose weights are large enough for the CPU's own kernel.
#include "backends/model.h"

namespace tenon::test {
namespace {

constexpr Tolerance kSums{5e-5, 1e-5};

/// Of the steps. Other devices and instruction sets leave them all to their libraries.
void expect_own(const Model& model, int count) {
  const bool has_avx2 = __builtin_cpu_supports("avx2") && !__builtin_cpu_supports("avx512f");
  EXPECT_EQ(std::ranges::count(model.plan().steps(), "tenon panels:AVX2", &StepInfo::tactic),
            on_cpu() && has_avx2 ? count : 0);
}

TEST(FloatProduct, AgreesAtEveryHeightAndWithPartialPanels) {
  for (const int columns : {163, 168, 171, 176}) {
    const Model model(text(R"(symbol m; x = input f32[m, 811]
        output "y" = add(matmul(mul(x, 0.125), f32[811, {0}] @0), *f32[{0}] @1))",
                           columns),
                      {.threads = 3});
    expect_own(model, 1);
    for (const int64_t rows : {0, 1, 2, 3, 4, 5, 6, 13, 217}) {
      EXPECT_TRUE(model.agrees_at({{"m", rows}}, kSums)) << columns << " columns";
    }
  }
}

TEST(FloatProduct, TakesEveryEpilogueAndOnlyDenseRows) {
  for (const auto& [result, own] : std::initializer_list<std::pair<const char*, int>>{
           {"matmul(x, transpose(f32[520, 256] @0, permutation=[1, 0]))", 1},
           {"relu(add(add(matmul(x, f32[256, 520] @0), *f32[520] @1), r))", 1},
           {"mul(matmul(x, f32[256, 520] @0), r)", 1},
           {"cast(add(matmul(x, f32[256, 520] @0), *f32[520] @1), to=f64)", 1},
           {"matmul(slice(x, starts=[0, 0, 9], steps=[1, 1, 1], shape=[2, 7, 200]), "
            "f32[200, 700] @0)",
            0},
           {"matmul(x, f32[2, 256, 520] @0)", 0}}) {
    const Model model(
        text("x = input f32[2, 7, 256]; r = input f32[2, 7, 520]; output \"y\" = {}", result));
    expect_own(model, own);
    EXPECT_TRUE(model.agrees_at({}, kSums)) << result;
  }
}

TEST(FloatProduct, TakesTheConvolutionsThatAreProducts) {
  for (const auto& [options, own] : {std::pair("strides=[1, 1]", 1),
                                     {"strides=[1, 2]", 0},
                                     {"pads_before=[1, 0]", 0},
                                     {"pads_after=[0, 1]", 0}}) {
    const Model model(text(R"(x = input f32[2, 256, 3, 3]
        output "y" = relu(add(conv(x, f32[520, 256, 1, 1] @0, {}), *f32[520, 1, 1] @1)))",
                           options));
    expect_own(model, own);
    EXPECT_TRUE(model.agrees_at({}, kSums)) << options;
  }
}

}  // namespace
}  // namespace tenon::test
