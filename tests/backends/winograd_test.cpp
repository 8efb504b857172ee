// The 3x3 convolutions that the CPU takes through Winograd's method.
#include <cmath>

#include "backends/model.h"

namespace tenon::test {
namespace {

Graph layer(std::string_view pads, std::string_view type = "f32") {
  return graph_of(text(R"(symbol n; symbol h 3..99; symbol w 3..99; x = input f32[n, 48, h, w]
      c = conv(x, f32[64, 48, 3, 3] @0, {})
      output "y" = cast(relu(mul(add(c, *f32[64, 1, 1] @1), 0.125)), to={}))",
                       pads, type));
}

const Sizes kTypical{{"n", 1}, {"h", 23}, {"w", 26}};
constexpr const char* kPadded = "pads_before=[1, 1], pads_after=[1, 1]";

TEST(Winograd, AgreesAtEverySizeAndPadding) {
  for (const auto& [pads, type] :
       {std::pair(kPadded, "f32"), {"pads_before=[0, 2], pads_after=[1, 0]", "f64"}}) {
    const Model model(layer(pads, type), {.typical = kTypical, .threads = 1});
    EXPECT_EQ(std::ranges::count(model.plan().steps(), "tenon winograd", &StepInfo::tactic),
              on_cpu() ? 1 : 0);
    for (const Sizes& sizes : {kTypical,
                               {{"n", 18}, {"h", 5}, {"w", 6}},
                               {{"n", 1}, {"h", 3}, {"w", 4}},
                               {{"n", 0}, {"h", 8}, {"w", 8}}}) {
      EXPECT_TRUE(model.agrees_at(sizes, {1e-5, 1e-5}));
    }
  }
}

TEST(Winograd, KeepsInfinityToItsOwnWindows) {
  const Model model(layer(kPadded), {.typical = kTypical});
  std::vector<Tensor> inputs = model.inputs(kTypical);
  inputs[0].mutable_elements<float>()[1000] = INFINITY;
  EXPECT_TRUE(model.agrees(inputs, {1e-5, 1e-5}));
}

TEST(Winograd, KeepsAHugeValueToItsOwnWindows) {
  const Model model(layer(kPadded), {.typical = kTypical});
  for (const float others : {1.0F, 0.0F}) {
    std::vector<Tensor> inputs = model.inputs(kTypical);
    for (float& value : inputs[0].mutable_elements<float>()) value *= others;
    inputs[0].mutable_elements<float>()[1000] = -1e9F;
    EXPECT_TRUE(model.agrees(inputs, {1e-5, 1e-5}));
  }
}

TEST(Winograd, YieldsToAWorkspaceLimit) {
  const Model model(layer(kPadded),
                    {.typical = kTypical, .threads = 1, .workspace_limit = 600'000});
  EXPECT_TRUE(model.agrees_at(kTypical, {1e-5, 1e-5}));
}

}  // namespace
}  // namespace tenon::test
