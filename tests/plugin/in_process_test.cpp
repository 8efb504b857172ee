// Operators that a program registers itself, with no library.
#include "builder/builder.h"
#include "engine/context.h"
#include "plugin/registry.h"
#include "support/models.h"
#include "tenon/kernel_definition.hpp"

namespace tenon::test {
namespace {

int states_alive = 0;

/// Gives how often it has run, in a vector that is `longer` than its input.
KernelDefinition counter(int version = 1, int64_t longer = 0) {
  return KernelDefinition("t", "Counter", version)
      .shapes([=](const Shapes& node) { node.output(TENON_FLOAT32, {node.size(0, 0) + longer}); })
      .state([](const Call& /*call*/) {
        ++states_alive;
        return std::shared_ptr<float>(new float(0), [](const float* runs) {
          --states_alive;
          delete runs;
        });
      })
      .cpu([](const Call& call) {
        std::fill_n(call.output<float>(0), call.output(0).elements(), ++call.state<float>());
      });
}

PluginRegistry registry_of(const KernelDefinition& definition) {
  PluginRegistry plugins;
  plugins.add("this program", [&](TenonHost* host) { definition.add_to(host); });
  return plugins;
}

PortableEngine portable(const PluginRegistry& plugins) {
  return make_portable(model_of("(float[n] x) => (float[n] y) { y = t.Counter(x) }"),
                       {.plugins = &plugins});
}

TEST(InProcess, EachContextHasItsOwnStateWhateverTheShapes) {
  const KernelDefinition definition = counter();
  std::shared_ptr<const Engine> engine;
  {
    const PluginRegistry plugins = registry_of(definition);
    engine =
        Engine::build(portable(plugins), open_device({DeviceKind::Cpu}), {.plugins = &plugins});
  }
  const auto run = [](Context& context, int64_t size) {
    return context.run({{"x", Tensor(DType::F32, {size})}})[0].tensor.at(0).real;
  };
  {
    Context first(engine);
    Context second(engine);
    EXPECT_EQ(run(first, 1), 1);
    EXPECT_EQ(run(first, 7), 2);
    EXPECT_EQ(run(second, 1), 1);
    EXPECT_EQ(states_alive, 2);
  }
  EXPECT_EQ(states_alive, 0);
}

TEST(InProcess, AnOperatorThatHasChangedIsNamed) {
  const KernelDefinition original = counter();
  const PortableEngine built = portable(registry_of(original));
  const auto load_with = [&](const KernelDefinition& definition) {
    const PluginRegistry plugins = registry_of(definition);
    Engine::load({built, {}}, open_device({DeviceKind::Cpu}), {.plugins = &plugins});
  };
  EXPECT_NO_THROW(load_with(counter()));
  EXPECT_TRUE(
      refuses([&] { load_with(counter(2)); }, "version 1, but \"this program\" has version 2"));
  EXPECT_TRUE(refuses([&] { load_with(counter(1, 1)); },
                      "axis 0 of output 0 has size n + 1, and was declared as n"));
  EXPECT_TRUE(refuses([&] { load_with(counter().required("new", TENON_ATTRIBUTE_INT)); },
                      "attribute \"new\" is missing"));
}

/// Saves its input's bounds and `stamp`, and gives those.
KernelDefinition remembering(char stamp) {
  return KernelDefinition("t", "Counter")
      .shapes([](const Shapes& node) { node.output(TENON_UINT8, {4}); })
      .save([stamp](const Call& call) {
        const auto x = call.input(0);
        return std::string{static_cast<char>(x.min_shape()[0]), static_cast<char>(x.opt_shape()[0]),
                           static_cast<char>(x.max_shape()[0]), stamp};
      })
      .cpu([](const Call& call) {
        std::ranges::copy(call.saved().value(), call.output<uint8_t>(0));
      });
}

TEST(InProcess, SavedStateIsMadeOnceAndStaysInTheEngine) {
  const KernelDefinition building = remembering(1);
  const KernelDefinition loading = remembering(2);
  const PluginRegistry first = registry_of(building);
  const PluginRegistry second = registry_of(loading);
  const Device cpu = open_device({DeviceKind::Cpu});
  const PortableEngine model =
      make_portable(model_of("(float[n] x) => (uint8[4] y) { y = t.Counter(x) }"),
                    {.profiles = {{{"x", {{3}, {5}, {9}}}}}, .plugins = &first});
  const auto built = Engine::build(model, cpu, {.plugins = &first});
  Context context(Engine::load(built->contents(), cpu, {.plugins = &second}));
  EXPECT_EQ(context.run({{"x", Tensor(DType::F32, {4})}})[0].tensor.to_integers(),
            (Ints{3, 5, 9, 1}));
}

TEST(InProcess, AMalformedOperatorIsRefused) {
  EXPECT_TRUE(
      refuses([] { registry_of(KernelDefinition("t", "Idle")); }, "Idle: it has no kernel"));
  EXPECT_TRUE(refuses([] { registry_of(counter().attribute("a", 1).attribute("a", 2.0)); },
                      "declares attribute \"a\" twice"));
  EXPECT_TRUE(
      refuses([] { registry_of(counter().required("a", 5)); }, "5 is no kind of attribute"));
}

}  // namespace
}  // namespace tenon::test
