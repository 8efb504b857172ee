#include "backends/model.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "reference/evaluator.h"

namespace tenon::test {
namespace {

/// Ends as close to a forbidden page as the alignment allows, and checks the gap when freed.
std::shared_ptr<void> fenced(size_t bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const size_t aligned = (bytes + kBufferAlignment - 1) / kBufferAlignment * kBufferAlignment;
  const size_t usable = (aligned + page - 1) / page * page;
  auto* base = static_cast<uint8_t*>(
      mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(base + page, usable, PROT_READ | PROT_WRITE);
  std::memset(base + page, 0xff, usable);
  uint8_t* data = base + page + usable - aligned;
  return {data, [=](void*) {
            EXPECT_EQ(std::count(data + bytes, data + aligned, 0xff), aligned - bytes);
            munmap(base, usable + 2 * page);
          }};
}

/// Is followed by a margin, which is checked when it is freed.
std::shared_ptr<void> with_margin(Queue& queue, size_t bytes) {
  constexpr size_t kMargin = 4096;
  const std::shared_ptr<void> memory = queue.allocate(bytes + kMargin);
  queue.upload(memory.get(), std::vector<uint8_t>(bytes + kMargin, 0xff).data(), bytes + kMargin);
  return {memory.get(), [memory, bytes, &queue](void* data) {
            std::vector<uint8_t> margin(kMargin);
            queue.download(margin.data(), static_cast<uint8_t*>(data) + bytes, kMargin);
            EXPECT_EQ(std::ranges::count(margin, 0xff), margin.size());
          }};
}

class FailOnWarning : public Reporter {
  void warning(std::string_view message) override { ADD_FAILURE() << message; }
};

}  // namespace

Model::Model(Graph graph, const ModelOptions& options) : graph_(std::move(graph)) {
  const Backend& backend = *device_under_test().backend;
  Program program = options.edit
                        ? lower_to_kernels(graph_)
                        : lower(backend.specialize(graph_), backend.target(), options.fusion);
  if (options.edit) options.edit(program);
  program_ = std::make_shared<Program>(std::move(program));
  Artifacts artifacts;
  FailOnWarning reporter;
  plan_ = backend.compile(program_,
                          {.typical = sizes_of(inputs(options.typical)),
                           .tune = options.tune,
                           .threads = options.threads,
                           .tf32 = options.tf32,
                           .workspace_limit = options.workspace_limit,
                           .forced_tactic = options.forced_tactic},
                          artifacts, reporter);
  queue_ = backend.create_queue();
}

Bindings Model::sizes_of(const std::vector<Tensor>& inputs) const {
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims& shape = graph_.shape(graph_.inputs()[i].value);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant()) sizes.set(shape[axis], inputs[i].shape()[axis]);
    }
  }
  return sizes;
}

std::vector<Tensor> Model::run(const std::vector<Tensor>& inputs, Queue* queue) const {
  if (queue == nullptr) queue = queue_.get();
  const Bindings sizes = sizes_of(inputs);
  graph_.run_checks(sizes);
  std::vector<std::shared_ptr<void>> memory;
  std::vector<void*> addresses;
  for (const Buffer& buffer : program_->buffers) {
    const size_t bytes = sizes.evaluate(buffer.elements) * byte_size(buffer.dtype);
    memory.emplace_back();
    if (buffer.role != Buffer::Role::Constant)
      memory.back() = on_cpu() ? fenced(bytes) : with_margin(*queue, bytes);
    addresses.push_back(memory.back().get());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    queue->upload(addresses[program_->inputs[i]], inputs[i].data(), inputs[i].bytes());
  }
  const std::unique_ptr<Prepared> prepared = queue->prepare(*plan_, sizes);
  // On a GPU, the second run goes through a CUDA graph.
  for (int run = 0; run < 2; ++run) queue->enqueue(*prepared, addresses);
  queue->finish();
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < program_->outputs.size(); ++i) {
    const TensorType& type = graph_.type(graph_.outputs()[i].value);
    Tensor& output = outputs.emplace_back(type.dtype, sizes.evaluate(type.shape));
    queue->download(output.mutable_data(), addresses[program_->outputs[i]], output.bytes());
  }
  return outputs;
}

::testing::AssertionResult Model::agrees(const std::vector<Tensor>& inputs,
                                         Tolerance tolerance) const {
  ::testing::AssertionResult result =
      are_close(run(inputs), reference::evaluate(graph_, inputs), tolerance);
  if (result) return result;
  for (const Tensor& input : inputs) result << text("\ninput {}", input.shape());
  for (const StepInfo& step : plan_->steps()) result << "\n" << step.tactic;
  return result << "\n" << to_string(*program_);
}

std::string Model::kinds() const {
  std::vector<std::string> kinds;
  for (const StepInfo& step : plan_->steps()) kinds.push_back(step.kind);
  return join(kinds, " ");
}

::testing::AssertionResult agrees(const Graph& graph, Tolerance tolerance,
                                  const std::vector<Sizes>& sizes, bool fusion) {
  const Model model(graph, {.typical = sizes.front(), .fusion = fusion});
  for (const Sizes& size : sizes) {
    if (::testing::AssertionResult result = model.agrees_at(size, tolerance); !result)
      return result;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tenon::test
