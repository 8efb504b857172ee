#include "verify/tracer.h"

#include "base/error.h"
#include "engine/context.h"

namespace tenon {
namespace {

/// Per buffer, the nodes of the first task that touches it, which is the one that writes it.
std::vector<Origins> writers(const Program& program) {
  std::vector<Origins> origins(program.buffers.size());
  for (const Task& task : program.tasks) {
    for (const BufferId id : buffers_of(task)) {
      if (origins[id].empty() && program.buffers[id].role != Buffer::Role::Input) {
        origins[id] = task.origins;
      }
    }
  }
  return origins;
}

Tensor download(const StageLaunch& launch, const View& view) {
  const Buffer& buffer = launch.part.computation->program->buffers[view.buffer];
  const Bindings& sizes = launch.sizes;
  Tensor whole(buffer.dtype, {sizes.evaluate(buffer.elements)});
  launch.queue.download(whole.mutable_data(), launch.addresses[view.buffer], whole.bytes());
  return whole.strided(sizes.evaluate(view.shape), sizes.evaluate(view.strides),
                       sizes.evaluate(view.offset));
}

}  // namespace

Explanation explain(const Engine& engine, const Script::Part& part) {
  const Backend& backend = part.stage.kind == Stage::Kind::Host ? engine.host() : engine.backend();
  Explanation explanation = explain(backend.specialize(part.stage.graph), backend.target(),
                                    engine.contents().portable.fusion);
  const Program& compiled = *part.computation->program;
  TENON_ASSERT(explanation.program.buffers.size() == compiled.buffers.size() &&
               explanation.program.tasks.size() == compiled.tasks.size());
  return explanation;
}

Tracer::Tracer(const Run& run) : run_(run) {
  std::set<const Script::Part*> outermost;
  for (const Script::Part& part : run.engine->script(run.profile).parts) outermost.insert(&part);
  Context context(run.engine, run.profile);
  context.intercept([&](const StageLaunch& launch) {
    if (outermost.contains(&launch.part)) survey(launch.part, launch.sizes);
    launch.start();
  });
  context.run(run.inputs);
}

void Tracer::survey(const Script::Part& part, const Bindings& sizes) {
  Explanation explanation = explain(*run_.engine, part);
  const std::vector<Origins> steps = writers(explanation.program);
  // A prologue's result may never reach memory.
  std::set<BufferId> unsure;
  for (const Task& task : explanation.program.tasks) {
    if (task.is_prologue) unsure.insert(std::get<Kernel>(task.work).stores.front().buffer);
  }
  for (StoredValue& value : explanation.values) {
    const View& view = value.view;
    if (value.name.empty() || stored_.contains(value.name) || unsure.contains(view.buffer))
      continue;
    stored_[value.name] = {view.dtype, sizes.evaluate(view.shape), steps[view.buffer]};
    places_[&part].push_back(std::move(value));
  }
}

Tracer::Reading Tracer::read(const std::set<std::string>& names) const {
  Reading reading;
  Context context(run_.engine, run_.profile);
  context.intercept([&](const StageLaunch& launch) {
    const auto places = places_.find(&launch.part);
    if (places == places_.end()) return launch.start();
    const std::vector<Buffer>& buffers = launch.part.computation->program->buffers;
    std::map<BufferId, std::shared_ptr<void>> kept;
    for (const auto& [name, view] : places->second) {
      const Buffer& buffer = buffers[view.buffer];
      if (!names.contains(name) || buffer.role != Buffer::Role::Temporary) continue;
      std::shared_ptr<void>& memory = kept[view.buffer];
      if (!memory) memory = launch.queue.allocate(reserved_bytes(buffer, launch.sizes));
      launch.addresses[view.buffer] = memory.get();
    }
    launch.start();
    for (const auto& [name, view] : places->second) {
      if (names.contains(name)) reading.tensors[name] = download(launch, view);
    }
  });
  reading.outputs = context.run(run_.inputs);
  return reading;
}

}  // namespace tenon
