#include "backends/cuda/tactics/in_turn.h"

namespace tenon::cuda {
namespace {

class RenumberedCall : public Call {
 public:
  RenumberedCall(std::shared_ptr<const Call> call, std::vector<BufferId> buffers)
      : call_(std::move(call)), buffers_(std::move(buffers)) {}

  Launch bind(const Bindings& sizes, Libraries& libraries) const override {
    Launch launch = call_->bind(sizes, libraries);
    launch.enqueue = [this, enqueue = launch.enqueue](const Frame& whole) {
      Frame frame = whole;
      frame.addresses.clear();
      for (const BufferId id : buffers_) frame.addresses.push_back(whole.addresses[id]);
      frame.addresses.push_back(whole.addresses.back());
      enqueue(frame);
    };
    return launch;
  }

 private:
  std::shared_ptr<const Call> call_;
  std::vector<BufferId> buffers_;
};

}  // namespace

Tactic in_turn(const std::vector<Part>& parts) {
  Tactic whole;
  for (const auto& [tactic, buffers] : parts) {
    whole.scratch_bytes = max(whole.scratch_bytes, tactic.scratch_bytes);
    for (const auto& call : tactic.calls) {
      whole.calls.push_back(std::make_shared<RenumberedCall>(call, buffers));
    }
  }
  return whole;
}

}  // namespace tenon::cuda
