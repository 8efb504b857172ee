#include "backends/cuda/tactics/plugin.h"

#include "plugin/kernel_call.h"

namespace tenon::cuda {
namespace {

class PluginCall : public Call {
 public:
  PluginCall(CustomTask task, const PluginKernel& kernel)
      : task_(std::move(task)), kernel_(kernel) {
    kind = "plugin";
    tactic = text("{} {}", qualified_name(task_.custom), kernel.name);
  }

  Launch bind(const Bindings& sizes, Libraries& libraries) const override {
    const auto call = std::make_shared<KernelCall>(task_.custom, *task_.custom.kernels, sizes);
    void* state = libraries.states().of(task_.custom, kernel_);
    const auto enqueue = [this, call, state](const Frame& frame) {
      std::vector<void*> addresses;
      for (const View& view : task_.operands) addresses.push_back(frame.addresses[view.buffer]);
      for (const View& view : task_.outputs) addresses.push_back(frame.addresses[view.buffer]);
      if (call->count_bytes() != 0) {
        check(cudaMemsetAsync(addresses.back(), 0, call->count_bytes(), frame.stream),
              "clearing a plugin's counts");
      }
      call->run(kernel_,
                {addresses, frame.workspace, state, frame.stream, 1, frame.fault, task_.fault + 1});
    };
    return {enqueue, call->workspace_bytes(kernel_, state)};
  }

 private:
  CustomTask task_;
  const PluginKernel& kernel_;
};

}  // namespace

KernelStates& Libraries::states() {
  if (!states_) states_ = std::make_shared<KernelStates>();
  return *states_;
}

Candidates plugin_candidates(const CustomTask& task) {
  Candidates candidates;
  for (const PluginKernel* kernel : task.custom.kernels->kernels) {
    candidates.push_back({kernel->name, [&task, kernel](Toolkit& /*toolkit*/) {
                            return Tactic{{std::make_shared<PluginCall>(task, *kernel)}};
                          }});
  }
  return candidates;
}

}  // namespace tenon::cuda
