// Defining networks, building them, and saving and loading the engines.
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <set>

#include "api/fixture.h"
#include "tenon/kernel_definition.hpp"
#include "tenon/surgeon.h"

namespace tenon::test {
namespace {

namespace fs = std::filesystem;

/// A length-delimited field of protobuf, under 128 bytes.
std::string field(int number, const std::string& bytes) {
  return std::string{static_cast<char>(number * 8 + 2), static_cast<char>(bytes.size())} + bytes;
}

/// A ModelProto of opset 18: float x[n] gives y by the node "size", an Abs.
std::string absolute_model() {
  const std::string type = field(2, field(1, "\x08\x01" + field(2, field(1, field(2, "n")))));
  const std::string node = field(1, "x") + field(2, "y") + field(3, "size") + field(4, "Abs");
  const std::string graph = field(1, node) + field(2, "g") + field(11, field(1, "x") + type) +
                            field(12, field(1, "y") + type);
  return "\x08\x0a" + field(7, graph) + field(8, "\x10\x12");
}

Network applying(const std::string& op, const std::vector<NodeAttribute>& attributes = {}) {
  Network network(18);
  network.add_input("x", TENON_FLOAT32, {"n"}).add_node(op, {"x"}, {"y"}, attributes, "only");
  network.add_output("y");
  return network;
}

/// Multiplies by its attribute, by way of 4096 bytes of workspace.
KernelDefinition scale(const std::shared_ptr<int>& witness = {}) {
  return KernelDefinition("my", "Scale")
      .attribute("factor", 1.0)
      .workspace([](const Call& /*call*/) { return size_t{4096}; })
      .cpu([witness](const Call& call) {
        const float factor = *call.workspace<float>() = static_cast<float>(call.real("factor"));
        for (int64_t i = 0; i < call.input(0).elements(); ++i) {
          call.output<float>(0)[i] = call.input<float>(0)[i] * factor;
        }
      });
}

TEST(Network, IsDefinedInAnyOrderAndDescribedByItsEngine) {
  const Engine engine = builder().build(layer());
  EXPECT_EQ(run(engine, layer_input(5), {5, 4}), layer_output(layer_input(5)));
  for (const PortInfo& port : {engine.inputs().at(0), engine.outputs().at(0)}) {
    EXPECT_EQ(port.type, TENON_FLOAT32);
    EXPECT_EQ(port.shape, (Integers{-1, 4}));
    EXPECT_EQ(port.axis_names, (Network::Names{"n", ""}));
  }
  EXPECT_EQ(engine.info().device, device() == "cpu" ? TENON_CPU : TENON_CUDA);
  std::set<std::string> nodes;
  for (const StepInfo& step : engine.steps()) nodes.insert(step.nodes.begin(), step.nodes.end());
  EXPECT_EQ(nodes, (std::set<std::string>{"clip", "mix", "shift"}));
}

TEST(Network, IsKeptByABuildUnlessItIsGivenUp) {
  Network network = layer();
  const Network& same = network;
  builder().build(network);
  EXPECT_EQ(same.inputs().size(), 1);
  const Engine engine = builder().build(std::move(network));
  EXPECT_TRUE(same.inputs().empty());
  EXPECT_EQ(run(engine, layer_input(5), {5, 4}), layer_output(layer_input(5)));
}

TEST(Network, GrowsAtBothEndsOfAModel) {
  Network network = Network::read_from_memory(absolute_model());
  EXPECT_EQ(network.inputs().at(0).axis_names, Network::Names{"n"});
  network.remove_input("x")
      .add_input("bytes", TENON_INT8, {"n"})
      .add_node("Cast", {"bytes"}, {"x"}, {{"to", int{TENON_FLOAT32}}})
      .remove_output("y")
      .add_node("ReduceSum", {"y"}, {"total"}, {{"keepdims", 0}})
      .add_output("total");
  const std::vector<int8_t> bytes{-1, 2, -100};
  Context context(builder().build(network));
  context.set_input("bytes", bytes.data(), {3});
  context.run();
  EXPECT_EQ(context.read_output<float>("total"), Floats{103});
  EXPECT_EQ(context.output_shape("total"), Integers{});
}

TEST(Network, TakesAttributesOfEveryKind) {
  const Floats ten{10};
  const Integers one{1};
  const TenonTensor value{sizeof value, TENON_FLOAT32, 1, one.data(), ten.data()};
  Network doubled(18);
  doubled.add_node("Add", {"sum", "sum"}, {"twice"}).add_output("twice");
  Network negated(18);
  negated.add_node("Neg", {"sum"}, {"minus"}).add_output("minus");

  Network network(18);
  network.add_input("x", TENON_FLOAT32, {2, 2})
      .add_input("doubles", TENON_BOOL, {})
      .add_constant("pads", Integers{0, 0, 1, 0}, {4})
      .add_node("Transpose", {"x"}, {"turned"}, {{"perm", {1, 0}}})
      .add_node("LeakyRelu", {"turned"}, {"leaked"}, {{"alpha", 0.5}})
      .add_node("Pad", {"leaked", "pads"}, {"padded"}, {{"mode", "edge"}})
      .add_node("Constant", {}, {"ten"}, {{"value", value}})
      .add_node("Constant", {}, {"row"}, {{"value_floats", {100.0, 200.0}}})
      .add_node("Sum", {"padded", "ten", "row"}, {"sum"})
      .add_node("If", {"doubles"}, {"y"}, {{"then_branch", doubled}, {"else_branch", negated}})
      .add_output("y");
  const Floats x{1, -2, 3, 4};
  Context context(builder().build(network));
  context.set_input("x", x.data(), {2, 2});
  bool doubles = true;
  context.set_input("doubles", &doubles, {});
  context.run();
  EXPECT_EQ(context.read_output<float>("y"), (Floats{222, 426, 218, 428, 218, 428}));
  doubles = false;
  context.run();
  EXPECT_EQ(context.read_output<float>("y"), (Floats{-111, -213, -109, -214, -109, -214}));
}

TEST(Network, HasANodeReplacedByAPluginsLayer) {
  Network network = Network::read_from_memory(absolute_model());
  network.remove_node("size").add_node("SwishPluginV3", {"x"}, {"y"});
  EXPECT_TRUE(fails([&] { builder().build(network); }, "SwishPluginV3"));
  const fs::path root = fs::read_symlink("/proc/self/exe").parent_path().parent_path();
  const Engine engine = builder().load_plugin(root / "plugins/libswish.so").build(network);
  EXPECT_NEAR(run(engine, {1}, {1}).at(0), 0.7310586, 1e-6);
}

TEST(Network, NamesEachMistakeAndIsUnchangedByIt) {
  Network network = layer();
  EXPECT_TRUE(fails([&] { network.add_node("Neg", {"x"}, {"new", "y"}); }, "tensor named \"y\""));
  EXPECT_TRUE(fails([&] { network.add_node("Neg", {"x"}, {"new"}, {}, "mix"); }, "node named"));
  EXPECT_TRUE(fails([&] { network.remove_node("shfit"); }, "did you mean \"shift\""));
  EXPECT_TRUE(fails([&] { network.add_input("new", TENON_FLOAT32, {-2}); }, "size -2"));
  EXPECT_TRUE(fails([&] { network.add_input("new", 8, {1}); }, "element type"));
  EXPECT_TRUE(fails([&] { network.add_constant("new", Floats{1}, {2}); }, "shape takes 2"));
  EXPECT_TRUE(fails([&] { network.fix_input("x", Floats{1}, {1, 1}); }, "cannot be fixed"));
  EXPECT_TRUE(fails([&] { network.set_opset("", 13); }, "nodes of opset 18"));
  network.fix_input("x", layer_input(2), {2, 4}).add_constant("new", Floats{1}, {1});
  Context context(builder().build(network));
  context.run();
  EXPECT_EQ(context.read_output<float>("y"), layer_output(layer_input(2)));
}

TEST(Network, IsCheckedWholeWhenItIsBuilt) {
  const auto refusal = [](const Network& network, std::string_view wanted) {
    return fails([&] { builder().build(network); }, wanted);
  };
  EXPECT_TRUE(refusal(layer().remove_output("y"), "no output"));
  EXPECT_TRUE(refusal(layer().add_output("nowhere"), "nowhere"));
  EXPECT_TRUE(refusal(layer().remove_node("mix"), "product"));
  EXPECT_TRUE(refusal(layer().remove_input("x").add_node("Neg", {"y"}, {"x"}), "cycle"));
  EXPECT_TRUE(refusal(applying("Rleu"), "Relu"));
  EXPECT_TRUE(refusal(applying("Add"), "only"));
  EXPECT_TRUE(refusal(applying("Softmax", {{"axes", 0}}), "axes"));
  EXPECT_TRUE(refusal(applying("Softmax", {{"axis", "first"}}), "axis"));
  EXPECT_TRUE(fails([] { Network::read_from_memory("no model"); }, "ONNX"));
  EXPECT_TRUE(fails([] { Network::read("absent.onnx"); }, "absent.onnx"));
}

TEST(Builder, MakesProfilesOfWhichEachRunTakesTheBest) {
  Builder three = builder();
  three.set_input_range("x", {{1, 4}, {2, 4}, {8, 4}})
      .set_input_range("x", {{4, 4}, {8, 4}, {16, 4}}, 1)
      .set_input_range("x", {{32, 4}, {40, 4}, {64, 4}}, 2);
  EXPECT_TRUE(fails([&] { three.set_input_range("x", {}, 4); }, "profile 4", TENON_MISUSE));
  Context context(three.build(layer()));
  EXPECT_EQ(context.engine().info().profile_count, 3U);
  EXPECT_EQ(context.engine().input_range("x", 2).opt, (Integers{40, 4}));
  const auto profile_for = [&](int64_t rows) {
    const Floats x = layer_input(rows);
    context.set_input("x", x.data(), {rows, 4});
    context.run();
    EXPECT_EQ(context.read_output<float>("y"), layer_output(x));
    return context.prepare();
  };
  EXPECT_EQ(profile_for(64), 2U);
  EXPECT_EQ(profile_for(1), 0U);
  EXPECT_TRUE(fails([&] { profile_for(20); }, "input \"x\" has n 20 on axis 0"));
  EXPECT_EQ(profile_for(8), 1U);
  context.set_profile(0);
  EXPECT_EQ(profile_for(8), 0U);
  EXPECT_TRUE(fails([&] { profile_for(9); }, "1..8"));
  EXPECT_TRUE(fails([&] { context.set_profile(3); }, "no profile 3"));
  context.set_profile(TENON_BEST_PROFILE);
  EXPECT_EQ(profile_for(9), 1U);

  three.set_input_range("x", {{9, 4}, {2, 4}, {8, 4}});
  EXPECT_TRUE(fails([&] { three.build(layer()); }, "\"x\""));
}

TEST(Builder, LowersThePrecision) {
  const Floats x{2049, 0, 0, 0};  // The first integer that float16 lacks.
  const Engine engine = builder().set_precision("fp16").build(layer());
  EXPECT_STREQ(engine.info().precision, "fp16");
  EXPECT_EQ(run(engine, x, {1, 4}).at(3), 4096);
  EXPECT_EQ(run(builder().build(layer()), x, {1, 4}).at(3), 4098);
  EXPECT_TRUE(fails([] { builder().set_precision("half"); }, "fp16"));
}

TEST(Builder, QuantizesByACache) {
  const std::string cache = ::testing::TempDir() + "tenon-api-" + std::to_string(::getpid());
  Builder quantizing = builder();
  quantizing.set_precision("int8");
  EXPECT_TRUE(fails([&] { quantizing.build(layer()); }, "neither calibration data nor"));
  std::ofstream(cache) << "TRT-8601-EntropyCalibration2\nx: 3d800000\n";  // Steps of 1/16.
  const Engine engine = quantizing.set_calibration_cache(cache).build(layer());
  EXPECT_TRUE(
      fails([&] { quantizing.set_layer_precision("mxi", "fp32").build(layer()); }, "\"mix\""));
  std::remove(cache.c_str());

  const std::vector<StepInfo> steps = engine.steps();
  EXPECT_TRUE(std::any_of(steps.begin(), steps.end(), [](const StepInfo& step) {
    return step.kind == "matmul" && step.precision == "int8";
  }));
  const Floats x = layer_input(5);
  const Floats y = run(engine, x, {5, 4});
  for (size_t i = 0; i < y.size(); ++i) EXPECT_NEAR(y[i], layer_output(x)[i], 0.2);
}

TEST(Surgeon, EditsAFileWholeOrNotAtAll) {
  const std::string path = ::testing::TempDir() + "tenon-api-" + std::to_string(::getpid());
  std::ofstream(path + ".onnxtxt") << R"(<ir_version: 10, opset_import: ["" : 18]>
      model (float[2] x) => (float[2] z) { z = Neg(x) })";
  TenonModel* model = nullptr;
  ASSERT_EQ(tenon_model_load((path + ".onnxtxt").c_str(), &model), TENON_OK);
  const std::array<const char*, 3> both{"Neg", "Gelu"};
  const std::array<const char*, 2> negation{"Neg"};
  const std::array<const char*, 2> slope{"alpha=0.5"};
  const std::array<const char*, 2> renaming{"z=y"};
  const std::array<const char*, 2> shape{"x:[n]"};
  const TenonReplacement leaky{sizeof leaky, "LeakyRelu", 0, slope.data()};
  EXPECT_EQ(tenon_model_replace_nodes(model, both.data(), nullptr, &leaky), TENON_BAD_INPUT);
  EXPECT_EQ(tenon_model_replace_nodes(model, negation.data(), nullptr, &leaky), TENON_OK);
  const char* changes = nullptr;
  EXPECT_EQ(tenon_model_changes(model, &changes), TENON_OK);
  EXPECT_STREQ(changes, "replaced Neg by LeakyRelu: Neg_0\n");
  EXPECT_EQ(tenon_model_edit_outputs(model, nullptr, nullptr, renaming.data()), TENON_OK);
  EXPECT_EQ(tenon_model_set_axes(model, shape.data(), nullptr), TENON_OK);
  EXPECT_EQ(tenon_model_save(model, path.c_str()), TENON_OK);
  tenon_model_destroy(model);
  EXPECT_EQ(run(builder().build(Network::read(path)), {-2, 4, -6}, {3}), (Floats{-1, 4, -3}));
  for (const std::string& file : {path, path + ".onnxtxt"}) std::remove(file.c_str());
}

TEST(Builder, KeepsStepsWithinTheWorkspaceLimitAlsoAfterALoad) {
  const Runtime runtime = Runtime(device()).add_plugin(scale());
  const auto run_within = [&](size_t bytes) {
    const Network network = applying("my::Scale", {{"factor", 3.0}});
    const Engine built = builder(runtime).set_workspace_limit(bytes).build(network);
    return run(runtime.load_from_memory(built.serialize()), {1, 2}, {2});
  };
  EXPECT_EQ(run_within(8192), (Floats{3, 6}));
  EXPECT_TRUE(fails([&] { run_within(1024); }, "the limit is 1024"));
}

TEST(Runtime, KeepsAProgramsOperatorsForAsLongAsTheyCanBeCalled) {
  auto witness = std::make_shared<int>();
  const Floats x{1, 2};
  {
    Runtime runtime(device());
    runtime.add_plugin(scale(witness));
    runtime.add_plugin(Formula("my", "Square", [](Value value) { return value * value; }));
    Network network = applying("my::Scale", {{"factor", 2.0}});
    network.add_node("my::Square", {"y"}, {"z"}).add_output("z");
    Context context(builder(std::move(runtime)).build(network));
    context.set_input("x", x.data(), {2});
    context.run();
    EXPECT_EQ(context.read_output<float>("z"), (Floats{4, 16}));
    EXPECT_GT(witness.use_count(), 1);
    const Engine& engine = context.engine();
    EXPECT_TRUE(
        fails([&] { Runtime(device()).load_from_memory(engine.serialize()); }, "my::Scale"));
    EXPECT_TRUE(fails([&] { engine.serialize(TENON_EMBED_PLUGINS); }, "no library to embed"));
  }
  EXPECT_EQ(witness.use_count(), 1);
}

TEST(Runtime, CanBeCancelledAtEachReportOfProgress) {
  Runtime runtime(device());
  std::vector<std::string> stages;
  size_t allowed = SIZE_MAX;
  runtime.on_progress([&](const char* stage, size_t, size_t) { stages.emplace_back(stage); });
  runtime.cancel_when([&] { return stages.size() > allowed; });
  const std::string bytes = builder(runtime).build(layer()).serialize();
  const size_t reports = stages.size();
  ASSERT_GE(reports, 3U);
  EXPECT_EQ(stages.front(), "importing");
  for (allowed = 0; allowed < reports; ++allowed) {
    stages.clear();
    EXPECT_TRUE(fails([&] { builder(runtime).build(layer()); }, "cancelled", TENON_CANCELLED));
  }
  allowed = 0;
  EXPECT_TRUE(fails([&] { runtime.load_from_memory(bytes); }, "cancelled", TENON_CANCELLED));
  runtime.cancel_when(nullptr);
  EXPECT_EQ(run(runtime.load_from_memory(bytes), {0, 0, 0, 0}, {1, 4}), (Floats{1, 0, 3, 0}));
}

TEST(Runtime, LogsTheDeviceThatAutoTook) {
  std::string notes;
  Runtime runtime;
  runtime.on_log([&](TenonLogLevel level, const char* message) {
    if (level == TENON_LOG_NOTE) notes += message;
  });
  runtime.load_from_memory(builder(Runtime("cpu")).build(layer()).serialize());
  EXPECT_NE(notes.find("device auto took cpu"), std::string::npos) << notes;
  EXPECT_TRUE(fails([] { Runtime("gpu"); }, "use auto, cpu, cuda"));
}

TEST(Runtime, LoadsFromAFileOrFromMemoryThatThenGoes) {
  const Engine built = builder().build(layer());
  const Runtime runtime = Runtime(device()).set_strict(true);
  const std::string path = ::testing::TempDir() + "api-" + std::to_string(::getpid()) + ".tenon";
  built.save(path);
  std::string bytes{std::istreambuf_iterator<char>(std::ifstream(path).rdbuf()), {}};
  EXPECT_EQ(bytes, built.serialize());
  const std::vector<Engine> loaded{runtime.load(path), runtime.load_from_memory(bytes)};
  fs::remove(path);

  EXPECT_TRUE(fails([&] { runtime.load_from_memory({bytes.data(), bytes.size() - 1}); }, "trunc"));
  std::fill(bytes.begin() + bytes.size() / 2, bytes.end(), '\x55');
  EXPECT_TRUE(fails([&] { runtime.load_from_memory(bytes); }, "corrupt"));
  EXPECT_TRUE(fails([&] { runtime.load(path); }, path));
  for (const Engine& engine : loaded) {
    EXPECT_EQ(run(engine, layer_input(3), {3, 4}), layer_output(layer_input(3)));
  }
}

}  // namespace
}  // namespace tenon::test
