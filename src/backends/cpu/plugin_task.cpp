#include "backends/cpu/plugin_task.h"

#include "plugin/kernel_call.h"

namespace tenon::cpu {
namespace {

/// Nothing is timed on the CPU, so the first kernel that takes the node runs it.
class PluginTask : public CompiledTask {
 public:
  PluginTask(const CustomTask& task, const Origins& origins)
      : task_(task), origins_(origins), kernel_(*task.custom.kernels->kernels.front()) {}

  std::vector<StepInfo> describe() const override {
    return {{"plugin", text("{} {}", qualified_name(task_.custom), kernel_.name)}};
  }

  std::vector<Step> prepare(Preparation& preparation) const override {
    const auto call =
        std::make_shared<KernelCall>(task_.custom, *task_.custom.kernels, preparation.sizes);
    const auto addresses = std::make_shared<std::vector<void*>>();
    addresses->reserve(task_.operands.size() + task_.outputs.size());
    void* state = preparation.states->of(task_.custom, kernel_);
    const size_t offset = preparation.reserve(call->workspace_bytes(kernel_, state));
    return {{[=, this, workspace = preparation.workspace,
              threads = preparation.threads](const Machine& machine) {
      addresses->clear();
      for (const View& view : task_.operands) addresses->push_back(machine.buffer(view.buffer));
      for (const View& view : task_.outputs) addresses->push_back(machine.buffer(view.buffer));
      std::memset(addresses->back(), 0, call->count_bytes());
      int32_t fault = 0;
      try {
        call->run(kernel_, {*addresses, machine.buffer(workspace) + offset, state, nullptr, threads,
                            &fault});
      } catch (const Error& error) {
        throw error.within(tenon::describe(origins_));
      }
      if (fault != 0) *machine.fault = task_.fault;
    }}};
  }

 private:
  const CustomTask& task_;
  const Origins& origins_;
  const PluginKernel& kernel_;
};

}  // namespace

std::unique_ptr<CompiledTask> compile_plugin(const CustomTask& task, const Origins& origins) {
  return std::make_unique<PluginTask>(task, origins);
}

}  // namespace tenon::cpu
