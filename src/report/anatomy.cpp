#include "report/anatomy.h"

#include "base/format.h"
#include "verify/tracer.h"

namespace tenon::report {
namespace {

/// The steps of one task: several, where a tactic takes several calls.
struct StepRange {
  int64_t first = 0;
  int64_t last = 0;
};

/// Steps follow their tasks' order, and carry their nodes. Where neighbouring tasks have the same
/// nodes, the last of them gets the spare steps. A prologue may share the step of the next task.
std::vector<StepRange> steps_of_tasks(const std::vector<Task>& tasks,
                                      const std::vector<StepInfo>& steps, StepRange all) {
  std::vector<StepRange> ranges;
  int64_t next = all.first;
  for (size_t task = 0; task < tasks.size(); ++task) {
    if (tasks[task].is_prologue && next <= all.last && steps[next].kind != "pointwise") {
      ranges.push_back({next, next});
      continue;
    }
    const int64_t first = std::min(next++, all.last);
    const Origins& own = tasks[task].origins;
    const bool has_twin = task + 1 < tasks.size() && tasks[task + 1].origins == own;
    while (!has_twin && next <= all.last && steps[next].origins == own) ++next;
    ranges.push_back({first, std::min(next - 1, all.last)});
  }
  return ranges;
}

/// The steps that touch a buffer.
struct Life {
  int64_t first = 0;
  int64_t writer = 0;
  int64_t last = 0;
};

class Dissection {
 public:
  Dissection(const Engine& engine, const std::vector<StepInfo>& steps, Bindings sizes,
             Anatomy& anatomy)
      : engine_(engine), steps_(steps), sizes_(std::move(sizes)), anatomy_(anatomy) {}

  /// From where the inputs come, gives where the outputs do.
  std::vector<Sources> walk(const Script& script, const std::vector<Sources>& inputs) {
    std::vector<Sources> of_value(script.graph.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      of_value[script.graph.inputs()[i].value.id] = inputs[i];
    for (const Script::Part& part : script.parts) {
      std::vector<Sources> operands;
      for (const Value input : part.stage.inputs) operands.push_back(of_value[input.id]);
      const std::vector<Sources> results = part.computation
                                               ? walk_stage(part, operands)
                                               : walk_structure(script.graph, part, operands);
      for (size_t i = 0; i < results.size(); ++i) of_value[part.stage.outputs[i].id] = results[i];
    }
    std::vector<Sources> outputs;
    for (const Port& port : script.graph.outputs()) outputs.push_back(of_value[port.value.id]);
    return outputs;
  }

 private:
  void connect(int64_t step, const Sources& sources) {
    for (const int64_t source : sources) {
      if (source < step) anatomy_.steps[step].sources.insert(source);
    }
  }

  /// Makes `step` the reader of all that there is in `places`, and the source of it.
  void pass_through(int64_t step, std::vector<Sources>& places) {
    for (Sources& sources : places) connect(step, std::exchange(sources, {step}));
  }

  std::vector<Sources> walk_structure(const Graph& graph, const Script::Part& part,
                                      std::vector<Sources> operands) {
    const auto step = static_cast<int64_t>(part.first_step);
    pass_through(step, operands);
    Sources ends;
    for (const Script& inner : part.scripts) {
      const std::vector<Sources> inputs(inner.graph.inputs().size(), {step});
      for (const Sources& output : walk(inner, inputs)) ends.insert(output.begin(), output.end());
    }
    for (const Value result : part.stage.outputs) anatomy_.writers[graph.node(result).name] = step;
    return std::vector(part.stage.outputs.size(), ends.empty() ? Sources{step} : ends);
  }

  std::vector<Sources> walk_stage(const Script::Part& part, std::vector<Sources> operands) {
    const Program& program = *part.computation->program;
    const bool on_host = part.stage.kind == Stage::Kind::Host;
    StepRange all{static_cast<int64_t>(part.first_step), static_cast<int64_t>(part.last_step)};
    if (on_host) pass_through(all.first++, operands);
    const int64_t way_back = on_host ? all.last-- : all.last;

    std::vector<Sources> of_buffer(program.buffers.size());
    for (size_t i = 0; i < operands.size(); ++i) of_buffer[program.inputs[i]] = operands[i];
    std::map<BufferId, Life> lives;
    const std::vector<StepRange> ranges = steps_of_tasks(program.tasks, steps_, all);
    for (size_t task = 0; task < program.tasks.size() && all.first <= all.last; ++task) {
      const auto [first, last] = ranges[task];
      for (int64_t step = first; step < last; ++step) connect(step + 1, {step});
      const std::vector<BufferId> buffers = buffers_of(program.tasks[task]);
      const auto* routine = std::get_if<RoutineTask>(&program.tasks[task].work);
      for (const BufferId id : buffers) {
        connect(first, of_buffer[id]);
        const Buffer::Role role = program.buffers[id].role;
        if (role == Buffer::Role::Input || role == Buffer::Role::Constant) continue;
        const auto [life, is_new] = lives.try_emplace(id, Life{first, last, last});
        life->second.last = last;
        // A Scatter writes what an earlier task has filled.
        if (is_new || (routine != nullptr && routine->out.buffer == id)) {
          of_buffer[id] = {life->second.writer = last};
        }
      }
    }
    describe_buffers(part, lives);

    std::vector<Sources> results;
    for (const BufferId id : program.outputs) results.push_back(of_buffer[id]);
    if (on_host) pass_through(way_back, results);
    return results;
  }

  void describe_buffers(const Script::Part& part, const std::map<BufferId, Life>& lives) {
    const Script::Computation& computation = *part.computation;
    const Bindings sizes = with_plausible_sizes(part.stage.graph, computation.symbols, sizes_);
    Explanation explanation = explain(engine_, part);
    std::ranges::move(explanation.declined, std::back_inserter(anatomy_.declined));
    std::map<BufferId, std::string> labels;
    for (const auto& [name, view] : explanation.values) {
      const auto life = lives.find(view.buffer);
      if (life == lives.end()) continue;
      const std::string label =
          text("{}{}{}{}", name, name.empty() ? "" : ": ", view.dtype, sizes.evaluate(view.shape));
      labels.emplace(view.buffer, label);
      anatomy_.steps[life->second.writer].writes.push_back(label);
      anatomy_.writers[name] = life->second.writer;
    }
    if (part.stage.kind == Stage::Kind::Host) return;
    const ArenaLayout arena = computation.memory.layout(sizes);
    for (const auto& [id, life] : lives) {
      const Buffer& buffer = computation.program->buffers[id];
      if (buffer.role != Buffer::Role::Temporary) continue;
      anatomy_.blocks.push_back({labels.emplace(id, "a copy in another layout").first->second,
                                 arena.offsets[id], reserved_bytes(buffer, sizes), life.first,
                                 life.last});
    }
  }

  const Engine& engine_;
  const std::vector<StepInfo>& steps_;
  Bindings sizes_;
  Anatomy& anatomy_;
};

}  // namespace

Anatomy anatomy_of(const Engine& engine, size_t profile, const InputSizes& sizes) {
  const std::vector<StepInfo>& steps = engine.steps(profile);
  Anatomy anatomy{.steps = std::vector<Anatomy::Step>(steps.size()),
                  .declined = engine.contents().portable.declined};
  std::vector<Sources> inputs;
  for (int64_t input = 0; input < std::ssize(sizes.shapes); ++input) inputs.push_back({-1 - input});
  anatomy.outputs = Dissection(engine, steps, engine.profiles().bind(sizes), anatomy)
                        .walk(engine.script(profile), inputs);
  return anatomy;
}

}  // namespace tenon::report
