// Times tactics against each other on the GPU, and checks that they agree.
#pragma once

#include "backends/cuda/tactics/tactic.h"

namespace tenon::cuda {

struct Contender {
  std::string name;
  Tactic tactic;
};

class Tuner {
 public:
  Tuner(Toolkit& toolkit, Reporter& reporter) : toolkit_(toolkit), reporter_(reporter) {}

  /// The position of the fastest contender whose results agree with the first's. The problem's
  /// sizes are static; `constants` has the address of each constant buffer, and else null.
  size_t fastest(const Problem& problem, const std::vector<void*>& constants,
                 const std::vector<Contender>& contenders, std::string_view label);

  /// Runs it once on zeros, so that its library has loaded what it needs. Compiles nothing.
  void rehearse(const Problem& problem, const std::vector<void*>& constants, const Tactic& tactic);

 private:
  /// One problem's buffers.
  struct Bench;

  void run_utility(const char* name, DType dtype, std::vector<void*> arguments);
  /// The buffers are zeros.
  Bench prepare(const Problem& problem, const std::vector<void*>& constants);
  void fill_randomly(const Problem& problem, const std::vector<void*>& constants, Bench& bench);
  /// Gives the means to run it again.
  std::function<void()> run_once(Bench& bench, const Tactic& tactic);
  double difference(const Bench& bench);
  double time(const std::function<void()>& run);

  Toolkit& toolkit_;
  Reporter& reporter_;
  Libraries libraries_;
  Stream stream_ = make_stream();
  Stopwatch stopwatch_{stream_.get()};
  /// Room for the fault flag, and for the two sums of a comparison.
  std::shared_ptr<void> fault_ = allocate_device(sizeof(int));
  std::shared_ptr<void> sums_ = allocate_device(2 * sizeof(double));
};

}  // namespace tenon::cuda
