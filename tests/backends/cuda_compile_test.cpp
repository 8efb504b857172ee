// The routines' kernels are templates, so each kind of instance is compiled here, with no GPU.
#include "backends/model.h"
#include "base/error.h"

namespace tenon::test {
namespace {

/// For sm_80 with 64-bit indices, or for sm_90 with 32.
class CudaCompiles : public ::testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    try {
      cuda_module();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  /// Of a graph over the symbols `n` and `k`.
  static std::string tactics_of(const std::string& source) {
    const Graph graph = graph_of("symbol n; symbol k; sizes = input bool[n, k]\n" + source);
    const auto backend = open_offline_cuda(GetParam()).backend;
    CompileOptions options;
    for (const Expr symbol : graph.symbols()) options.typical.set(symbol, 1);
    Artifacts artifacts;
    const auto program = std::make_shared<Program>(lower(graph, backend->target(), true));
    const auto plan = backend->compile(program, options, artifacts, Reporter::silent());
    std::vector<std::string> tactics;
    for (const StepInfo& step : plan->steps()) {
      if (step.kind != "pointwise") tactics.push_back(step.tactic);
    }
    return join(tactics, ", ");
  }

  /// A size that decides the width of the indices.
  static int64_t size() { return GetParam() == 80 ? 3'000'000'000 : 30'000; }

  /// Each architecture takes its half of the cases.
  static std::vector<const char*> share_of(const std::vector<const char*>& cases) {
    std::vector<const char*> share;
    for (size_t i = GetParam() == 80 ? 1 : 0; i < cases.size(); i += 2) share.push_back(cases[i]);
    return share;
  }
};

INSTANTIATE_TEST_SUITE_P(Routines, CudaCompiles, ::testing::Values(80, 90),
                         [](const auto& test) { return text("sm_{}", test.param); });

TEST_P(CudaCompiles, Scatter) {
  const auto scatter = [](std::string_view type, std::string_view fields) {
    return tactics_of(text(R"(x = input {0}[{2}, n]; u = input {0}[k]; i = input i64[k]
        output "y" = scatter(x, u, i, sources=[-1, 0], {1}))",
                           type, fields, size()));
  };
  for (const char* type : share_of({"f16", "bool"})) {
    EXPECT_EQ(scatter(type, "replaces=true"), "tenon");
    EXPECT_EQ(scatter(type, "replaces=false, reduction=max"),
              "tenon widening, tenon atomics, tenon narrowing");
  }
  for (const char* type : share_of({"f32", "f64", "i64", "u32"})) {
    for (const char* reduction : {"sum", "product", "min"}) {
      EXPECT_EQ(scatter(type, text("replaces=false, reduction={}", reduction)), "tenon atomics");
    }
  }
}

TEST_P(CudaCompiles, Rnn) {
  for (const char* type : {"f32", "f16"}) {
    const char* several = GetParam() == 90 ? "cluster of" : "team of";
    for (const auto& [hidden, team] :
         {std::pair(8, "one block"), {200, several}, {700, "team of"}}) {
      const std::string tactics = tactics_of(text(R"(gates = input {0}[n, k, 1, {2}]
          initial = input {0}[2, 1, k, {1}]; lengths = input i64[k]
          output "y" = rnn(gates, {0}[1, {2}, {1}] @0, initial, lengths, cell=lstm))",
                                                  type, hidden, 4 * hidden));
      EXPECT_NE(tactics.find(team), std::string::npos) << tactics;
    }
  }
}

TEST_P(CudaCompiles, PrefixScan) {
  for (const char* type : share_of({"f16", "f64", "i64", "u8"})) {
    for (const char* reduction : {"sum", "product"}) {
      EXPECT_EQ(tactics_of(text(R"(x = input {}[k, {}, n]
                    output "y" = prefix_scan(x, axis=1, reduction={}))",
                                type, size(), reduction)),
                "tenon chunk totals, tenon");
    }
  }
}

TEST_P(CudaCompiles, TopK) {
  for (const char* type : share_of({"f16", "i8", "u64", "f64"})) {
    EXPECT_EQ(
        tactics_of(text(R"(x = input {}[{}, n]; output "y" = top_k(x, count=k))", type, size())),
        "tenon by warps, tenon by tiles, tenon merging, tenon selecting");
  }
}

TEST_P(CudaCompiles, Nms) {
  EXPECT_EQ(tactics_of(text(R"(boxes = input f32[2, n, 4]; scores = input f32[2, {}, n]
                output "y" = nms(boxes, scores, f32[] {{0.5}}, f32[] {{0}}, most=k))",
                            size())),
            "tenon listing, tenon sorting, tenon merging, tenon suppressing");
}

TEST_P(CudaCompiles, RoiAlign) {
  for (const char* type : share_of({"f16", "f64"})) {
    EXPECT_EQ(tactics_of(text(R"(x = input {}[2, {}, n, 9]; r = input f32[k, 4]; i = input i64[k]
                  output "a" = roi_align(x, r, i, height=7, width=7, reduction=max)
                  output "b" = roi_align(transpose(x, permutation=[0, 3, 1, 2]), r, i, samples=2))",
                              type, size())),
              "tenon, tenon channels last");
  }
}

}  // namespace
}  // namespace tenon::test
