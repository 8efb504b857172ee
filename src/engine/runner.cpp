#include "engine/runner.h"

#include <algorithm>
#include <chrono>

#include "base/arithmetic.h"

namespace tenon {

void* Lane::reserve(Reservation& reservation, size_t bytes) const {
  bytes = std::max<size_t>(bytes, 1);
  if (bytes > reservation.bytes) {
    // What has grown once may creep on, as a cache does from turn to turn.
    bytes = round_up(std::max(bytes, reservation.bytes + reservation.bytes / 4), kBufferAlignment);
    reservation = {};  // The old block goes first, so that both need not fit at once.
    reservation = {queue->allocate(bytes), bytes};
  }
  return reservation.memory.get();
}

Runner::Runner(const Script& script, RunState& state)
    : script_(&script), state_(&state), cells_(script.graph.size()), parts_(script.parts.size()) {
  const auto& outputs = script.graph.outputs();
  for (size_t i = 0; i < outputs.size(); ++i) cells_[outputs[i].value.id].output = i;
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Script::Part& part = script.parts[i];
    for (const Script& inner : part.scripts) parts_[i].runners.emplace_back(inner, state);
    if (part.computation) parts_[i].addresses.resize(part.computation->program->buffers.size());
  }
}

size_t Runner::bytes_of(Value value, const Ints& shape) const {
  return static_cast<size_t>(element_count(shape)) * byte_size(script_->graph.dtype(value));
}

void* Runner::reserve(Value value) {
  Cell& cell = cells_[value.id];
  return cell.address = state_->device.reserve(cell.own, bytes_of(value, shape_of(value)));
}

void Runner::set_input(size_t input, const void* address) {
  cells_[script_->graph.inputs()[input].value.id].address = const_cast<void*>(address);
}

void Runner::prepare() {
  if (!parts_.empty() && script_->parts.front().computation) {
    shaped(script_->parts.front(), parts_.front());
  }
}

void Runner::run(const OutputPlaces& placement) {
  for (const Value count : script_->counts) {
    state_->device.queue->upload(reserve(count), &runs_, sizeof runs_);
  }
  ++runs_;
  if (parts_.empty() && state_->checkpoint) state_->checkpoint();  // A Loop may repeat nothing.
  for (size_t i = 0; i < parts_.size(); ++i) {
    const Script::Part& part = script_->parts[i];
    if (state_->checkpoint) state_->checkpoint();
    switch (part.stage.kind) {
      case Stage::Kind::Device:
        compute(part, parts_[i], placement);
        break;
      case Stage::Kind::Host:
        compute_on_host(part, parts_[i]);
        break;
      case Stage::Kind::Structure:
        direct(part, parts_[i]);
        break;
    }
    for (const Check& check : part.stage.checks) check.run(state_->sizes);
  }
}

Runner::Shaped& Runner::shaped(const Script::Part& part, PartState& state) {
  const Script::Computation& computation = *part.computation;
  const Bindings& sizes = state_->sizes;
  state.key.clear();
  for (const Expr symbol : computation.symbols) state.key.push_back(sizes.evaluate(symbol));
  if (Shaped* known = state.shapes.find(state.key)) return *known;
  Shaped fresh{computation.memory.layout(sizes)};
  for (const BufferId output : computation.program->outputs) {
    fresh.output_bytes.push_back(reserved_bytes(computation.program->buffers[output], sizes));
  }
  const Lane& lane = part.stage.kind == Stage::Kind::Host ? state_->host : state_->device;
  fresh.prepared = lane.queue->prepare(*computation.plan, sizes);
  return state.shapes.add(state.key, std::move(fresh), state_->shape_capacity);
}

void Runner::compute(const Script::Part& part, PartState& state, const OutputPlaces& placement) {
  const Program& program = *part.computation->program;
  Shaped& current = shaped(part, state);
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    state.addresses[program.inputs[i]] = cells_[part.stage.inputs[i].id].address;
  }
  for (size_t i = 0; i < program.outputs.size(); ++i) {
    Cell& cell = cells_[part.stage.outputs[i].id];
    cell.address = placement && cell.output ? placement(*cell.output) : nullptr;
    if (cell.address == nullptr) {
      cell.address = state_->device.reserve(cell.own, current.output_bytes[i]);
    }
    state.addresses[program.outputs[i]] = cell.address;
  }
  launch(part, state, state_->device, current);
}

void Runner::compute_on_host(const Script::Part& part, PartState& state) {
  const Program& program = *part.computation->program;
  const Stage& stage = part.stage;
  Shaped& current = shaped(part, state);
  state.held.resize(stage.inputs.size() + stage.outputs.size());
  auto held = state.held.begin();
  as_step(part.first_step, [&] {
    for (size_t i = 0; i < stage.inputs.size(); ++i) {
      const size_t bytes = bytes_of(stage.inputs[i], shape_of(stage.inputs[i]));
      void* copy = state.addresses[program.inputs[i]] = state_->host.reserve(*held++, bytes);
      read(copy, cells_[stage.inputs[i].id].address, bytes);
    }
  });
  for (size_t i = 0; i < stage.outputs.size(); ++i) {
    state.addresses[program.outputs[i]] = state_->host.reserve(*held++, current.output_bytes[i]);
  }
  launch(part, state, state_->host, current);
  state_->host.queue->finish();
  as_step(part.last_step, [&] {
    for (size_t i = 0; i < stage.outputs.size(); ++i) {
      const Value output = stage.outputs[i];
      state_->device.queue->upload(reserve(output), state.addresses[program.outputs[i]],
                                   bytes_of(output, shape_of(output)));
    }
  });
}

void Runner::launch(const Script::Part& part, PartState& state, Lane& lane, Shaped& shaped) {
  auto* arena = static_cast<std::byte*>(lane.reserve(lane.arena, shaped.arena.bytes));
  const std::vector<Buffer>& buffers = part.computation->program->buffers;
  for (size_t id = 0; id < buffers.size(); ++id) {
    if (buffers[id].role == Buffer::Role::Temporary) {
      state.addresses[id] = arena + shaped.arena.offsets[id];
    }
  }
  if (state_->interceptor) {
    return state_->interceptor(
        {part, state_->sizes, *lane.queue, *shaped.prepared, state.addresses});
  }
  if (state_->step_times == nullptr) return lane.queue->enqueue(*shaped.prepared, state.addresses);
  size_t step = part.first_step + (part.stage.kind == Stage::Kind::Host ? 1 : 0);
  for (const double time : lane.queue->time_steps(*shaped.prepared, state.addresses)) {
    (*state_->step_times)[step++] += time;
  }
}

void Runner::as_step(size_t step, const std::function<void()>& work) const {
  if (state_->step_times == nullptr) return work();
  const auto start = std::chrono::steady_clock::now();
  work();
  state_->device.queue->finish();
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  (*state_->step_times)[step] += taken.count();
}

}  // namespace tenon
