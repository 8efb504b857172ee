#include "engine/script.h"

#include <algorithm>

#include "base/format.h"
#include "ir/scopes.h"
#include "plugin/kernel_call.h"

namespace tenon {
namespace {

/// Per stage, in the order in which they are met. Fusion does not look at the typical sizes, so all
/// profiles share these, and with them the constants that lowering makes.
using Programs = std::vector<std::shared_ptr<const Program>>;

struct Compiler {
  const Backend& device;
  const Backend& host;
  bool fusion;
  const CompileOptions& options;
  Artifacts& artifacts;
  Reporter& reporter;
  Programs& programs;
  PlanSummary& result;
  size_t stages_seen = 0;

  bool runs_on_device(const Node& node) const {
    const auto* custom = node.as<op::Custom>();
    return custom != nullptr ? (custom->kernels->device == TENON_CUDA) == device.is_gpu()
                             : device.runs(node);
  }

  Script compile(const Graph& graph, int64_t depth) {
    Staged staged = cut_into_stages(graph, [&](const Node& node) { return runs_on_device(node); });
    Script script{std::move(staged.graph), std::move(staged.checks)};
    for (const Value value : script.graph.values()) {
      if (script.graph.node(value).is<op::RunCount>()) script.counts.push_back(value);
    }
    for (Stage& stage : staged.stages) {
      Script::Part part{.first_step = result.steps.size()};
      if (stage.kind == Stage::Kind::Structure) {
        const Node& node = script.graph.node(stage.node);
        result.steps.push_back(step_of(node, depth));
        for (const Graph* inner : subgraphs_of(node.operation)) {
          part.scripts.push_back(compile(*inner, depth + 1));
        }
      } else {
        part.computation = compute(stage);
        add_steps(stage, *part.computation->plan, depth);
        part.last_step = result.steps.size() - 1;
      }
      part.stage = std::move(stage);
      script.parts.push_back(std::move(part));
    }
    return script;
  }

  std::unique_ptr<Script::Computation> compute(const Stage& stage) {
    const bool on_host = stage.kind == Stage::Kind::Host;
    const Backend& backend = on_host ? host : device;
    const Dims symbols = free_symbols(stage.graph);
    CompileOptions own = options;
    own.typical = with_plausible_sizes(stage.graph, symbols, options.typical);
    own.tune &=
        std::ranges::all_of(symbols, [&](Expr e) { return options.typical.find(e).has_value(); });

    if (stages_seen == programs.size()) {
      reporter.progress("fusing", 0, 0);
      programs.push_back(std::make_shared<const Program>(
          lower(backend.specialize(stage.graph), backend.target(), fusion)));
    }
    const std::shared_ptr<const Program> program = programs[stages_seen++];
    MemoryPlan memory(*program, own.typical);
    if (!on_host) {
      result.arena_bytes = std::max<int64_t>(result.arena_bytes, memory.layout(own.typical).bytes);
      result.live_bytes = std::max<int64_t>(result.live_bytes, live_bytes(*program, own.typical));
    }
    reporter.progress("compiling", 0, 0);
    return std::make_unique<Script::Computation>(
        symbols, program, std::move(memory), backend.compile(program, own, artifacts, reporter));
  }

  void add_steps(const Stage& stage, const Plan& plan, int64_t depth) {
    const bool on_host = stage.kind == Stage::Kind::Host;
    Origins origins;
    std::vector<StepInfo> steps = plan.steps();
    for (StepInfo& step : steps) {
      step.on_host = on_host;
      if (on_host) merge_origins(origins, step.origins);
    }
    if (on_host) {
      steps.insert(steps.begin(), {.kind = "copy", .tactic = "to the host", .origins = origins});
      steps.push_back({.kind = "copy", .tactic = "from the host", .origins = origins});
    }
    for (StepInfo& step : steps) {
      step.depth = depth;
      result.steps.push_back(std::move(step));
    }
  }

  StepInfo step_of(const Node& node, int64_t depth) const {
    StepInfo step{
        .kind = std::string(name_of(node.operation)), .origins = node.origins, .depth = depth};
    if (const auto* read = node.as<op::ToDims>()) {
      step.kind = "sizes";
      step.tactic = text("reads {}", join(read->binds));
    } else if (const auto* branch = node.as<op::If>()) {
      step.tactic = to_string(branch->condition);
    } else if (const auto* custom = node.as<op::Custom>()) {
      step.kind = "plugin";
      step.on_host = !runs_on_device(node);
      for (const TensorType& operand : custom->kernels->operands) {
        if (operand.dtype == DType::F16) step.precision = Precision::Fp16;
        if (operand.dtype == DType::BF16) step.precision = Precision::Bf16;
      }
      step.tactic =
          text("{} {}, between stages{}", qualified_name(*custom),
               custom->kernels->kernels.front()->name, step.on_host ? ", with its copies" : "");
    } else if (const auto* loop = node.as<op::Loop>()) {
      step.tactic = loop->conditional ? "while its condition holds" : text("{} turns", loop->limit);
    }
    return step;
  }
};

}  // namespace

std::vector<CompiledScript> compile_scripts(const Graph& graph, const Backend& device,
                                            const Backend& host, bool fusion,
                                            const std::vector<Bindings>& typicals,
                                            CompileOptions options, Artifacts& artifacts,
                                            Reporter& reporter) {
  std::vector<CompiledScript> scripts;
  Programs programs;
  for (const Bindings& typical : typicals) {
    if (typicals.size() > 1) reporter.progress("profiles", scripts.size(), typicals.size());
    options.typical = typical;
    auto& [script, summary] = scripts.emplace_back();
    script =
        Compiler{device, host, fusion, options, artifacts, reporter, programs, summary}.compile(
            graph, 0);
  }
  return scripts;
}

}  // namespace tenon
