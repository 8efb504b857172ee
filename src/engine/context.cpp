#include "engine/context.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {

Context::Context(std::shared_ptr<const Engine> engine)
    : engine_(std::move(engine)),
      queue_(engine_->plan().create_queue()),
      ports_(engine_->program().buffers.size()),
      addresses_(ports_.size()) {}

std::vector<NamedTensor> Context::run(const std::vector<NamedTensor>& inputs) {
  set_inputs(inputs);
  execute();
  return outputs();
}

void Context::set_inputs(const std::vector<NamedTensor>& inputs) {
  current_ = nullptr;
  has_results_ = false;
  const std::vector<Tensor> tensors = match_inputs(engine_->inputs(), inputs);
  Shaped& shaped = prepare(bind_symbols(engine_->graph(), shapes_of(tensors)));
  place_buffers(shaped);
  for (size_t input = 0; input < tensors.size(); ++input) {
    const Tensor& tensor = tensors[input];
    if (tensor.size() == 0) continue;
    queue_->upload(addresses_[engine_->program().inputs[input]], tensor.data(), tensor.bytes());
  }
  current_ = &shaped;
}

void Context::execute() {
  has_results_ = false;
  queue_->enqueue(*current().prepared, addresses_);
  queue_->finish();
  has_results_ = true;
}

double Context::time() {
  has_results_ = false;
  const double milliseconds = queue_->time(*current().prepared, addresses_);
  queue_->finish();
  has_results_ = true;
  return milliseconds;
}

std::vector<double> Context::time_steps() {
  has_results_ = false;
  std::vector<double> milliseconds = queue_->time_steps(*current().prepared, addresses_);
  queue_->finish();
  has_results_ = true;
  return milliseconds;
}

std::vector<NamedTensor> Context::outputs() {
  if (!has_results_) throw Error("the context has no outputs yet", "run it first");
  const Graph& graph = engine_->graph();
  std::vector<NamedTensor> results;
  for (const Port& port : graph.outputs()) {
    Tensor tensor(graph.dtype(port.value), current().sizes.evaluate(graph.shape(port.value)));
    const void* address = addresses_[engine_->program().outputs[results.size()]];
    TENON_ASSERT(address != nullptr);
    if (tensor.size() != 0) queue_->download(tensor.mutable_data(), address, tensor.bytes());
    results.push_back({port.name, std::move(tensor)});
  }
  return results;
}

Context::Shaped& Context::prepare(const Bindings& sizes) {
  const auto known = std::ranges::find(shapes_, sizes, &Shaped::sizes);
  if (known != shapes_.end()) {
    shapes_.splice(shapes_.begin(), shapes_, known);
  } else {
    engine_->graph().run_checks(sizes);
    shapes_.push_front({sizes, engine_->memory().layout(sizes), queue_->prepare(sizes)});
    if (shapes_.size() > kPreparedShapes) shapes_.pop_back();
  }
  return shapes_.front();
}

void* Context::reserve(Reservation& reservation, size_t bytes) {
  if (bytes > reservation.bytes) {
    reservation = {};  // The old block goes first, so that both need not fit at once.
    reservation = {queue_->allocate(bytes), bytes};
  }
  return reservation.memory.get();
}

void Context::place_buffers(const Shaped& shaped) {
  auto* arena = static_cast<std::byte*>(reserve(arena_, shaped.arena.bytes));
  const std::vector<Buffer>& buffers = engine_->program().buffers;
  for (size_t id = 0; id < buffers.size(); ++id) {
    if (buffers[id].role == Buffer::Role::Temporary) {
      addresses_[id] = arena + shaped.arena.offsets[id];
    } else if (buffers[id].role != Buffer::Role::Constant) {
      addresses_[id] = reserve(ports_[id], reserved_bytes(buffers[id], shaped.sizes));
    }
  }
}

Context::Shaped& Context::current() const {
  if (current_ == nullptr) throw Error("the context has no inputs", "set them first");
  return *current_;
}

}  // namespace tenon
