#include "cpu/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "backends/cpu/cpu_backend.h"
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

}  // namespace

CpuModel::CpuModel(std::string_view source, const Sizes& typical, int threads)
    : graph_(graph_of(source)) {
  const std::unique_ptr<Backend> backend = make_cpu_backend();
  program_ = std::make_shared<Program>(lower(graph_, backend->target()));
  Artifacts artifacts;
  plan_ = backend->compile(program_, {.typical = sizes_of(inputs(typical)), .threads = threads},
                           artifacts, Reporter::silent());
  queue_ = plan_->create_queue();
}

Bindings CpuModel::sizes_of(const std::vector<Tensor>& inputs) const {
  Bindings sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Dims& shape = graph_.shape(graph_.inputs()[i].value);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (!shape[axis].is_constant()) sizes.set(shape[axis], inputs[i].shape()[axis]);
    }
  }
  return sizes;
}

std::vector<Tensor> CpuModel::run(const std::vector<Tensor>& inputs, Queue* queue) const {
  if (queue == nullptr) queue = queue_.get();
  const Bindings sizes = sizes_of(inputs);
  std::vector<std::shared_ptr<void>> memory;
  std::vector<void*> addresses;
  for (const Buffer& buffer : program_->buffers) {
    const size_t bytes = sizes.evaluate(buffer.elements) * byte_size(buffer.dtype);
    memory.push_back(buffer.role == Buffer::Role::Constant ? nullptr : fenced(bytes));
    addresses.push_back(memory.back().get());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    queue->upload(addresses[program_->inputs[i]], inputs[i].data(), inputs[i].bytes());
  }
  EXPECT_EQ(queue->time_steps(*queue->prepare(sizes), addresses).size(), plan_->steps().size());
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < program_->outputs.size(); ++i) {
    const TensorType& type = graph_.type(graph_.outputs()[i].value);
    Tensor& output = outputs.emplace_back(type.dtype, sizes.evaluate(type.shape));
    queue->download(output.mutable_data(), addresses[program_->outputs[i]], output.bytes());
  }
  return outputs;
}

::testing::AssertionResult CpuModel::agrees(const std::vector<Tensor>& inputs,
                                            Tolerance tolerance) const {
  ::testing::AssertionResult result =
      are_close(run(inputs), reference::evaluate(graph_, inputs), tolerance);
  if (result) return result;
  for (const Tensor& input : inputs) result << text("\ninput {}", input.shape());
  return result << "\n" << to_string(*program_);
}

std::string CpuModel::kinds() const {
  std::vector<std::string> kinds;
  for (const StepInfo& step : plan_->steps()) kinds.push_back(step.kind);
  return join(kinds, " ");
}

}  // namespace tenon::test
