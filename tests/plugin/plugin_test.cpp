#include "plugin/registry.h"
#include "reference/evaluator.h"
#include "support/models.h"

namespace tenon::test {
namespace {

using Reals = std::vector<double>;

std::string example(std::string_view name) {
  return text(TENON_BUILD_DIR "/plugins/lib{}.so", name);
}
std::string library(std::string_view name) {
  return text(TENON_BUILD_DIR "/tests/plugins/lib{}.so", name);
}

/// `nodes` make y from x, which has four elements.
Imported imported(std::string_view nodes, std::string_view imports = "") {
  PluginRegistry plugins;
  for (const auto& path :
       {example("hardswish"), example("swish"), library("formulas"), library("in_c")}) {
    plugins.load(path);
  }
  return model_of(text("(float[4] x) => (float[] y) {{ {} }}", nodes), 18, imports)
      .import({{}, &plugins});
}

Reals result(std::string_view nodes, std::string_view imports = "") {
  const Tensor x = Tensor::from_doubles(DType::F32, {4}, {-4, -1.5, 0, 6});
  return reference::evaluate(imported(nodes, imports).graph, {x})[0].to_doubles();
}

TEST(Formula, TheExamplesComputeTheirOperators) {
  EXPECT_EQ(result("y = custom.plugin.HardSwishPlugin(x)"), (Reals{0, -0.375, 0, 6}));
  EXPECT_NEAR(result("y = SwishPluginV3(x)")[1], -0.2736383, 1e-6);
  EXPECT_NEAR(result("y = trt.plugins.SwishPluginV3(x)")[3], 5.9851643, 1e-6);
}

TEST(Formula, ItsNodesStandForTheCustomNode) {
  const Imported model = imported("[act] y = custom.plugin.HardSwishPlugin(x)");
  for (const Value value : model.graph.values()) {
    const Node& node = model.graph.node(value);
    EXPECT_EQ(node.origins, node.inputs.empty() ? Origins{} : Origins{"act"});
  }
  ASSERT_EQ(model.plugins.size(), 1U);
  EXPECT_EQ(model.plugins[0].name, "HardSwishPlugin");
}

TEST(Formula, CanBeWrittenInC) { EXPECT_EQ(result("y = c.Square(x)"), (Reals{16, 2.25, 0, 36})); }

TEST(Formula, TakesOptionalAndVariadicInputsAndGivesSeveralOutputs) {
  EXPECT_EQ(result("y = t.Affine(x)"), (Reals{-8, -3, 0, 12}));
  EXPECT_EQ(result("y = t.Affine<gain = 3>(x, x)"), (Reals{-16, -6, 0, 24}));
  EXPECT_EQ(result("y = t.Total(x, x, x)"), (Reals{-12, -4.5, 0, 18}));
  EXPECT_EQ(result("a, y = t.Halves(x)"), (Reals{0, 6}));
}

TEST(Formula, SeesAttributesAndSizes) {
  EXPECT_EQ(result(R"(y = t.Attributes<pads = [0, 1], fill = float {7}, mode = "constant",
                                       gains = [1.0, 1.0, 1.0, 2.0, 3.0]>(x))"),
            (Reals{4, 4, 0, 12, 21}));
}

TEST(Formula, LiteralsTakeTheOperandsType) {
  EXPECT_EQ(result("i = Cast<to = 6>(x) y = custom.plugin.HardSwishPlugin(i)"),
            (Reals{0, 0, 0, 6}));
}

TEST(Formula, MayUseOtherPlugins) {
  EXPECT_EQ(result("y = t.Nested(x)"), (Reals{-9, -1.5, 3, 21}));
}

TEST(Formula, IsReadInItsOwnOpset) { EXPECT_EQ(result("y = t.OldSum(x)"), Reals{0.5}); }

TEST(Formula, TheVersionFollowsTheAttributeAndElseTheOpset) {
  EXPECT_EQ(result("y = t.Versioned(x)")[2], 1);
  EXPECT_EQ(result("y = t.Versioned(x)", ", \"t\" : 2")[2], 1);
  EXPECT_EQ(result("y = t.Versioned(x)", ", \"t\" : 5")[2], 3);
  EXPECT_EQ(result("y = t.Versioned<plugin_version = \"3\">(x)")[2], 3);
}

TEST(Formula, AnyDomainYieldsToTheNodesOwnAndToTheStandard) {
  EXPECT_EQ(result("y = other.Versioned(x)")[2], 100);
  EXPECT_EQ(result("y = Neg(x)")[0], 4);
}

TEST(Formula, FailuresNameTheirCause) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"y = t.Throws(x)", "libformulas.so\": no luck"},
      {"y = t.Misspelt(x)", "Sigmiod: not a standard operator"},
      {"y = t.Endless(x)", "formulas use each other without end"},
      {"y = t.NeedsScalar(x)", "it takes {one} number"},
      {"y = t.HalfOfInteger(x)", "0.5 does not fit int32"},
      {"y = t.Affine(x, x, x)", "it takes 1 to 2 inputs, and the node has 3"},
      {"y, z = t.Affine(x)", "it gives 1 outputs, and the node has 2"},
      {"y = t.Affine<gian = 3.0>(x)", "never reads the node's attribute \"gian\""},
      {"y = t.Affine<gain = \"high\">(x)", "\"gain\" must be a float"},
      {"y = t.Versioned<plugin_version = 2>(x)", "version 2, and the loaded plugins have 1, 3"},
      {"y = c.MadeUp(x)", "belongs to another node"},
      {"y = c.Nothing(x)", "it gives 0 outputs"},
      {"y = custom.HardSwishPlugin(x)", "defines custom.plugin::HardSwishPlugin: the domain"},
  };
  for (const auto& [nodes, message] : cases)
    EXPECT_TRUE(refuses([&] { imported(nodes); }, message));
}

TEST(Registry, ARefusedOrRepeatedLibraryAddsNothing) {
  const std::string truncated = text("{}tenon-{}.so", ::testing::TempDir(), ::getpid());
  std::filesystem::copy_file(library("formulas"), truncated);
  std::filesystem::resize_file(truncated, 5000);
  const std::pair<std::string, std::string_view> cases[] = {
      {library("absent"), "cannot open plugin"},
      {TENON_BUILD_DIR "/CMakeCache.txt", "is not a shared library"},
      {truncated, "is truncated"},
      {library("no_entry"), "no entry point `tenon_plugin`"},
      {library("newer_abi"), "needs plugin ABI version 4"},
      {library("no_operators"), "defines no operator"},
      {library("in_c_again"), "c::Square is already defined by"},
  };
  PluginRegistry plugins;
  plugins.load(library("in_c"));
  plugins.load(library("in_c"));
  for (const auto& [path, message] : cases)
    EXPECT_TRUE(refuses([&] { plugins.load(path); }, message));
  EXPECT_EQ(plugins.operators().size(), 3U);
  std::filesystem::remove(truncated);
}

}  // namespace
}  // namespace tenon::test
