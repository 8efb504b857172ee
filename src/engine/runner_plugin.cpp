// A plugin's kernel that the host runs between stages, since it allocates or cannot be captured.
#include "engine/runner.h"
#include "plan/workspace.h"
#include "plugin/kernel_call.h"

namespace tenon {

void Runner::call_plugin(const op::Custom& custom, const Script::Part& part, PartState& state) {
  const BoundKernels& form = *custom.kernels;
  const PluginKernel& kernel = *form.kernels.front();
  const bool copies = form.device == TENON_CPU && state_->is_gpu;
  const Lane& device = state_->device;
  const Lane& lane = copies ? state_->host : device;
  const Values& operands = part.stage.inputs;
  const size_t tensors = operands.size() + custom.outputs.size();
  // The kernel's own tensors, its workspace and fault flag, and then its outputs on the device.
  state.held.resize(tensors + 2 + custom.outputs.size());

  std::vector<void*> addresses;
  for (const Value operand : operands) {
    void* address = cells_[operand.id].address;
    if (copies) {
      const size_t bytes = bytes_of(operand, shape_of(operand));
      read(lane.reserve(state.held[addresses.size()], bytes), address, bytes);
      address = state.held[addresses.size()].memory.get();
    }
    addresses.push_back(address);
  }
  std::vector<Piece> outputs(custom.outputs.size());
  const auto bytes_of_output = [&](size_t i) {
    return element_count(outputs[i].shape) * byte_size(custom.outputs[i].dtype);
  };
  const auto allocate = [&](size_t i, const Ints& shape) {
    outputs[i].shape = shape;
    return outputs[i].address = lane.reserve(state.held[operands.size() + i], bytes_of_output(i));
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Ints shape = state_->sizes.evaluate(custom.outputs[i].shape);
    addresses.push_back(std::ranges::count(shape, -1) != 0 ? nullptr : allocate(i, shape));
  }

  KernelCall call(custom, form, state_->sizes);
  if (!state.kernel_states) state.kernel_states = std::make_shared<KernelStates>();
  void* kernel_state = state.kernel_states->of(custom, kernel);
  const size_t workspace = call.workspace_bytes(kernel, kernel_state);
  check_workspace(workspace, state_->workspace_limit, {});
  int32_t fault = 0;
  auto* flag = static_cast<int32_t*>(lane.reserve(state.held[tensors + 1], sizeof fault));
  lane.queue->upload(flag, &fault, sizeof fault);
  lane.queue->upload(addresses.back(), Ints(form.outputs.counted()).data(), call.count_bytes());
  // Its host code may act on what it reads, so an earlier fault comes first.
  device.queue->finish();
  call.run(kernel, {addresses, lane.reserve(state.held[tensors], workspace), kernel_state,
                    lane.queue->stream(), state_->threads, flag, 1, allocate});
  lane.queue->download(&fault, flag, sizeof fault);
  if (fault != 0) throw Error(std::string(kRefusedData), "check the input data");

  for (const Value value : part.stage.outputs) {
    const size_t i = script_->graph.node(value).as<op::Result>()->index;
    Piece piece = outputs[i];
    if (copies) {
      piece.address = device.reserve(state.held[tensors + 2 + i], bytes_of_output(i));
      device.queue->upload(piece.address, outputs[i].address, bytes_of_output(i));
    }
    set_result(value, piece);
  }
}

}  // namespace tenon
