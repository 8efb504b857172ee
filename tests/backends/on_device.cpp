#include "backends/on_device.h"

#include "base/error.h"
#include "reference/evaluator.h"

namespace tenon::test {
namespace {

class FailOnWarning : public Reporter {
  void warning(std::string_view message) override { ADD_FAILURE() << message; }
};

}  // namespace

void OnDevice::SetUp() {
  const DeviceRequest request = parse_device(GetParam());
  try {
    if (request.kind == DeviceKind::Cuda) cuda_module();
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  try {
    device_ = open_device(request);
  } catch (const Error& error) {
    ASSERT_EQ(request.kind, DeviceKind::Cuda) << error.what();
    device_ = open_offline_cuda(90);
  }
}

void OnDevice::TearDown() {
  if (!can_run()) GTEST_SKIP() << "there is no GPU: the kernels were compiled, but not run";
}

std::shared_ptr<const Engine> OnDevice::build(const Graph& graph, const Sizes& typical,
                                              bool fusion) const {
  PortableEngine portable{.graph = graph, .has_profile = true, .fusion = fusion};
  for (const Tensor& input : random_inputs(graph, typical)) {
    portable.inputs.push_back({std::vector<std::string>(input.shape().size(), "?"), input.shape()});
  }
  portable.producers.resize(graph.outputs().size());
  FailOnWarning reporter;
  return Engine::build(std::move(portable), device_, {}, reporter);
}

std::vector<Tensor> run(Context& context, const Graph& graph, const std::vector<Tensor>& inputs) {
  std::vector<NamedTensor> named;
  for (const Port& port : graph.inputs()) named.push_back({port.name, inputs[named.size()]});
  std::vector<Tensor> outputs;
  for (NamedTensor& output : context.run(named)) outputs.push_back(std::move(output.tensor));
  return outputs;
}

::testing::AssertionResult OnDevice::agrees(const Graph& graph, Tolerance tolerance,
                                            const std::vector<Sizes>& sizes, bool fusion) const {
  const std::shared_ptr<const Engine> engine = build(graph, sizes.front(), fusion);
  if (!can_run()) return ::testing::AssertionSuccess();
  Context context(engine);
  for (const Sizes& size : sizes) {
    // On a GPU, the second run at the same sizes goes through a CUDA graph.
    for (const uint64_t seed : {0, 1}) {
      const std::vector<Tensor> inputs = random_inputs(graph, size, seed);
      ::testing::AssertionResult result =
          are_close(run(context, graph, inputs), reference::evaluate(graph, inputs), tolerance);
      if (result) continue;
      for (const auto& [name, value] : size) result << ", " << name << " = " << value;
      for (const StepInfo& step : engine->plan().steps()) result << "\n" << step.tactic;
      return result << "\n" << to_string(engine->program());
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tenon::test
