// Every tactic against the reference evaluator: forced one by one, and at seeded random shapes.
#include <random>
#include <set>

#include "backends/model.h"
#include "base/error.h"
#include "base/parallel.h"

namespace tenon::test {
namespace {

constexpr Tolerance kHalves{4e-3, 4e-3};
/// More than any task has.
constexpr size_t kMostTactics = 32;

/// A network's first layer, which converts its input.
constexpr const char* kFirstLayer = R"(x = input f32[3, 3, 37, 43]
    c = conv(cast(x, to=f16), f16[72, 3, 7, 7] @0, strides=[2, 2], pads_before=[3, 3], pads_after=[3, 3])
    output "y" = transpose(mul(relu(add(c, *f16[72, 1, 1] @1)), 0.125), permutation=[0, 2, 3, 1]))";
/// The end of a squeeze and excitation.
constexpr const char* kScaledChannels = R"(x = input f16[3, 9, 7, 200]; s = input f16[3, 200, 1, 1]
    scaled = mul(transpose(x, permutation=[0, 3, 1, 2]), broadcast(s, shape=[3, 200, 9, 7]))
    output "y" = transpose(mul(conv(scaled, f16[40, 200, 1, 1] @0), 0.125), permutation=[0, 2, 3, 1]))";
constexpr const char* kConvolution = R"(x = input f16[2, 13, 18, 64]
    c = conv(transpose(x, permutation=[0, 3, 1, 2]), f16[32, 64, 3, 3] @0, pads_before=[1, 1], pads_after=[1, 1])
    output "y" = transpose(mul(relu(c), 0.125), permutation=[0, 2, 3, 1]))";
constexpr const char* kProduct = R"(x = input f16[200, 512]
    output "y" = mul(add(matmul(x, f16[512, 96] @0), *f16[96] @1), 0.125))";

/// The first two words of the product's tactic, and how many steps come before it.
std::string family_of(const Plan& plan) {
  const std::vector<StepInfo> steps = plan.steps();
  const auto product =
      std::ranges::find_if(steps, [](const StepInfo& step) { return step.kind != "pointwise"; });
  const std::string& tactic = product->tactic;
  return text("{} after {}", tactic.substr(0, tactic.find(' ', tactic.find(' ') + 1)),
              product - steps.begin());
}

TEST(ForcedTactics, EachAgreesWithTheReference) {
  if (on_cpu()) GTEST_SKIP() << "the CPU has one tactic for each task";
  const auto forced = [](const char* source) {
    std::vector<std::string> families(kMostTactics);
    run_jobs(kMostTactics, [&](size_t number) {
      const Model model(source, {.forced_tactic = number});
      EXPECT_TRUE(model.agrees_at({}, kHalves)) << number;
      families[number] = family_of(model.plan());
    });
    return std::set(families.begin(), families.end());
  };
  EXPECT_TRUE(forced(kFirstLayer).contains("tenon patches after 0"));
  EXPECT_TRUE(forced(kScaledChannels).contains("tenon mma after 0"));
  EXPECT_TRUE(forced(kConvolution).contains("cudnn fused after 0"));
  EXPECT_TRUE(forced(kProduct).contains("tenon mma after 0"));
}

TEST(ForcedTactics, ProloguesCompileIntoTheirProducts) {
  try {
    cuda_module();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const auto first_fused = [](const char* source, int architecture) {
    const auto backend = open_offline_cuda(architecture).backend;
    const auto program =
        std::make_shared<Program>(lower(backend->specialize(graph_of(source)), backend->target()));
    Artifacts artifacts;
    return family_of(
        *backend->compile(program, {.forced_tactic = 1}, artifacts, Reporter::silent()));
  };
  EXPECT_EQ(first_fused(kFirstLayer, 80), "tenon patches after 0");
  EXPECT_EQ(first_fused(kScaledChannels, 80), "tenon mma after 0");
  EXPECT_EQ(first_fused(kScaledChannels, 90), "tenon wgmma after 0");
}

/// The tuner holds every tactic to the first, so the winner's check covers them all.
class RandomShapes : public ::testing::TestWithParam<int> {
 protected:
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(random_); }
  /// Mostly a multiple of 8, as the tensor cores want.
  int channels(int most) {
    return between(0, 4) == 0 ? between(1, most) : 8 * between(1, most / 8);
  }

 private:
  std::mt19937 random_{static_cast<uint32_t>(GetParam())};
};

INSTANTIATE_TEST_SUITE_P(Seeds, RandomShapes, ::testing::Range(0, 12));

TEST_P(RandomShapes, Convolution) {
  const int inputs = GetParam() % 3 == 0 ? between(1, 4) : channels(GetParam() % 3 == 1 ? 32 : 128);
  const Ints taps{between(1, 5), between(1, 5)};
  const Ints dilations{between(1, 2), between(1, 2)};
  const std::string source = text(
      R"(x = input f32[{0}, {1}, {2}, {3}]
      c = conv(cast(x, to=f16), f16[{4}, {1}, {5}, {6}] @0, strides={7}, dilations={8},
               pads_before={9}, pads_after={10})
      y = max(mul(add(c, *f16[{4}, 1, 1] @1), 0.0625), -0.25)
      output "y" = transpose(y, permutation=[0, 2, 3, 1]))",
      between(1, 3), inputs, between(9, 24), between(9, 40), channels(96), taps[0], taps[1],
      Ints{between(1, 2), between(1, 3)}, dilations, Ints{between(0, 2), between(0, 2)},
      Ints{between(0, 2), between(0, 2)});
  EXPECT_TRUE(agrees(source, kHalves)) << source;
}

TEST_P(RandomShapes, Product) {
  const std::string source =
      text(R"(x = input f16[{0}, {1}]; r = input f16[{0}, {2}]
      p = matmul({3}, f16[{1}, {2}] @0)
      output "y" = gelu(mul(add(add(p, *f16[{2}] @1), r), 0.0625)))",
           between(1, 300), channels(640), channels(300), GetParam() % 2 == 0 ? "x" : "relu(x)");
  EXPECT_TRUE(agrees(source, kHalves)) << source;
}

TEST_P(RandomShapes, Attention) {
  const std::string source = text(
      R"(q = input f16[{0}, {1}, {2}, {4}]; k = input f16[{0}, {1}, {3}, {4}]
      v = input f16[{0}, {1}, {3}, {4}]; mask = input f32[{0}, 1, 1, {3}]
      output "y" = attention(q, k, v, broadcast(mask, shape=[{0}, {1}, {2}, {3}]), scale=0.25))",
      between(1, 2), between(1, 3), between(1, 150), between(1, 210), channels(128));
  EXPECT_TRUE(agrees(source, {1e-3, 2e-3})) << source;
}

TEST_P(RandomShapes, DepthwiseConvolution) {
  const std::string source = text(
      R"(x = input f16[{0}, {2}, {3}, {1}]
      c = conv(transpose(x, permutation=[0, 3, 1, 2]), f16[{1}, 1, {4}, {4}] @0, groups={1},
               strides=[{5}, {5}], pads_before=[{6}, {6}], pads_after=[{6}, {6}])
      output "y" = transpose(mul(relu(add(c, *f16[{1}, 1, 1] @1)), 0.5), permutation=[0, 2, 3, 1]))",
      between(1, 3), channels(160), between(5, 30), between(5, 30), between(2, 5), between(1, 2),
      between(0, 2));
  EXPECT_TRUE(agrees(source, kHalves)) << source;
}

/// With enough work for windows to be shared.
TEST(LargeImages, DepthwiseConvolution) {
  EXPECT_TRUE(agrees(R"(x = input f16[2, 45, 56, 112]
      c = conv(transpose(x, permutation=[0, 3, 1, 2]), f16[112, 1, 3, 3] @0, groups=112,
               pads_before=[1, 1], pads_after=[1, 1])
      output "y" = transpose(mul(relu(c), 0.5), permutation=[0, 2, 3, 1]))",
                     kHalves));
}

TEST(LargeImages, ShallowConvolution) {
  EXPECT_TRUE(agrees(R"(x = input f16[2, 29, 31, 24]
      c = conv(transpose(x, permutation=[0, 3, 1, 2]), f16[72, 24, 1, 1] @0)
      output "y" = transpose(relu(add(c, *f16[72, 1, 1] @1)), permutation=[0, 2, 3, 1]))",
                     kHalves));
}

/// Branches of unequal depth, which a GPU runs side by side.
TEST(Branches, MeetInOneResult) {
  EXPECT_TRUE(agrees(R"(x = input f32[300, 64]
      a = tanh(matmul(tanh(matmul(x, f32[64, 512] @0)), f32[512, 64] @1))
      b = tanh(matmul(x, f32[64, 64] @2))
      c = softmax(x, axis=0)
      output "y" = concat(a, b, c, axis=1)
      output "z" = matmul(b, f32[64, 8] @3))",
                     {1e-4, 1e-4}));
}

/// Large enough to be shared among threads, and no multiple of anything.
TEST(Copies, KeepEveryByte) {
  const std::unique_ptr<Queue> queue = device_under_test().backend->create_queue();
  for (const size_t count : {size_t{1'100'003}, size_t{7'654'321}}) {
    std::vector<uint32_t> sent(count);
    std::ranges::generate(sent, std::mt19937(count));
    std::vector<uint32_t> received(count);
    const std::shared_ptr<void> memory = queue->allocate(count * 4);
    std::vector<uint32_t> lent = sent;
    queue->copy(memory.get(), lent.data(), count * 4);
    std::ranges::fill(lent, 0);
    queue->download(received.data(), memory.get(), count * 4);
    EXPECT_TRUE(received == sent);
  }
}

}  // namespace
}  // namespace tenon::test
