// The Context: the memory and the state of one line of runs.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/engine.h"

namespace tenon {

/// Used by one thread at a time. After any error it can be given new inputs and run again.
class Context {
 public:
  /// How many sets of input shapes stay prepared. The one unused for longest makes room.
  static constexpr size_t kPreparedShapes = 64;

  explicit Context(std::shared_ptr<const Engine> engine);

  /// `set_inputs`, `execute` and `outputs` in one.
  std::vector<NamedTensor> run(const std::vector<NamedTensor>& inputs);

  /// Checks the tensors and copies them to the device, where they last for any number of runs.
  void set_inputs(const std::vector<NamedTensor>& inputs);
  /// Each of these runs once and waits. Times are milliseconds by the device's clock.
  void execute();
  double time();
  std::vector<double> time_steps();
  /// Copies the last run's results to the host.
  std::vector<NamedTensor> outputs();

 private:
  /// All that depends on the shapes alone.
  struct Shaped {
    Bindings sizes;
    ArenaLayout arena;
    std::unique_ptr<Prepared> prepared;
  };

  /// Device memory that only grows, so that its address settles: CUDA graphs are keyed on it.
  struct Reservation {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  Shaped& prepare(const Bindings& sizes);
  void* reserve(Reservation& reservation, size_t bytes);
  void place_buffers(const Shaped& shaped);
  Shaped& current() const;

  // In this order, so that each is destroyed before what it depends on.
  std::shared_ptr<const Engine> engine_;
  std::unique_ptr<Queue> queue_;
  Reservation arena_;
  /// Per buffer; used for inputs and outputs.
  std::vector<Reservation> ports_;
  /// The most recently used comes first.
  std::list<Shaped> shapes_;
  std::vector<void*> addresses_;
  Shaped* current_ = nullptr;
  bool has_results_ = false;
};

}  // namespace tenon
