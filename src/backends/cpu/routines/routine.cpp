#include "backends/cpu/routines/routine.h"

namespace tenon::cpu {
namespace {

class OneStep : public CompiledTask {
 public:
  using Prepare = Step (*)(const RoutineTask&, Preparation&);

  OneStep(const RoutineTask& task, std::string tactic, Prepare prepare)
      : task_(task), tactic_(std::move(tactic)), prepare_(prepare) {}

  std::vector<StepInfo> describe() const override {
    return {{std::string(name_of(task_.operation)), tactic_}};
  }

  std::vector<Step> prepare(Preparation& preparation) const override {
    const bool is_empty = Operand::of(task_.out, preparation.sizes).elements() == 0;
    return {is_empty ? Step() : prepare_(task_, preparation)};
  }

 private:
  const RoutineTask& task_;
  std::string tactic_;
  Prepare prepare_;
};

}  // namespace

int threads_for(int64_t operations, const Preparation& preparation) {
  constexpr int64_t kLeastWork = 1 << 16;
  return operations < kLeastWork ? 1 : preparation.threads;
}

std::unique_ptr<CompiledTask> one_step(const RoutineTask& task, std::string tactic,
                                       Step (*prepare)(const RoutineTask&, Preparation&)) {
  return std::make_unique<OneStep>(task, std::move(tactic), prepare);
}

}  // namespace tenon::cpu
