// Runs a Script: the memory of its values, and the host's part in its stages.
#pragma once

#include "engine/interception.h"
#include "engine/recent.h"

namespace tenon {

class KernelStates;

/// Device memory that only grows, so that its address settles: CUDA graphs are keyed on it.
struct Reservation {
  std::shared_ptr<void> memory;
  size_t bytes = 0;
};

/// A Queue, and the arena that all its stages use in turn.
struct Lane {
  std::unique_ptr<Queue> queue;
  Reservation arena;

  /// Does not keep the contents.
  void* reserve(Reservation& reservation, size_t bytes) const;
};

/// Gives the memory to which a stage is to write one of the graph's outputs, or null for the
/// runner's own.
using OutputPlaces = std::function<void*(size_t output)>;

/// What the Runners of one Context share.
struct RunState {
  Lane device;
  Lane host;
  bool is_gpu = false;
  /// For a plugin that runs alone.
  int threads = 1;
  Bindings sizes;
  /// If set, each step's milliseconds are added to its entry.
  std::vector<double>* step_times = nullptr;
  /// How many sets of sizes stay prepared, per stage. The one unused for longest makes room.
  size_t shape_capacity = 64;
  /// For a plugin that runs alone. The Plans know it for their own steps.
  size_t workspace_limit = SIZE_MAX;
  /// If set, it is called before each stage.
  std::function<void()> checkpoint;
  /// If set, it starts each stage in the runner's place.
  Interceptor interceptor;
};

class Runner {
 public:
  Runner(const Script& script, RunState& state);

  /// `address` is on the device, and is only read.
  void set_input(size_t input, const void* address);
  /// Prepares the first stage, so that `run` need not. The sizes have passed the script's checks.
  void prepare();
  /// Starts the last stage and returns. The outputs last until the next run, and no input shares
  /// their memory. `placement` is asked at most once for each, when its shape is known.
  void run(const OutputPlaces& placement = {});
  const void* output(size_t index) const { return cell(script_->graph.outputs()[index]).address; }
  const Dims& output_sizes(size_t index) const {
    return script_->graph.shape(script_->graph.outputs()[index].value);
  }
  Ints output_shape(size_t index) const { return state_->sizes.evaluate(output_sizes(index)); }

 private:
  /// Where a value lies: in its own memory, or in that of another graph's value.
  struct Cell {
    void* address = nullptr;
    Reservation own;
    /// Its position among the graph's outputs.
    std::optional<size_t> output;
  };

  /// All that depends on a stage's sizes alone.
  struct Shaped {
    ArenaLayout arena;
    std::vector<size_t> output_bytes;
    std::unique_ptr<Prepared> prepared;
  };

  struct PartState {
    Recent<Shaped> shapes;
    /// Kept for its memory, so that finding a shape allocates nothing.
    Ints key;
    std::vector<void*> addresses;
    std::vector<Runner> runners;
    /// A Host stage's inputs and outputs on the host, a Loop's carried and scanned values, or
    /// what a plugin that runs alone needs.
    std::vector<Reservation> held;
    std::shared_ptr<KernelStates> kernel_states;
  };

  /// A value as a Loop sees it.
  struct Piece {
    void* address = nullptr;
    Ints shape;
  };

  // runner.cpp
  Shaped& shaped(const Script::Part& part, PartState& state);
  void compute(const Script::Part& part, PartState& state, const OutputPlaces& placement);
  void compute_on_host(const Script::Part& part, PartState& state);
  void launch(const Script::Part& part, PartState& state, Lane& lane, Shaped& shaped);
  /// Times host work as `step`, if steps are being timed.
  void as_step(size_t step, const std::function<void()>& work) const;
  Ints shape_of(Value value) const { return state_->sizes.evaluate(script_->graph.shape(value)); }
  size_t bytes_of(Value value, const Ints& shape) const;
  void* reserve(Value value);
  const Cell& cell(const Port& port) const { return cells_[port.value.id]; }

  // runner_structure.cpp
  void direct(const Script::Part& part, PartState& state);
  void read_sizes(const op::ToDims& sizes, const Script::Part& part);
  void branch(const op::If& branch, const Script::Part& part, PartState& state);
  void repeat(const op::Loop& loop, const Script::Part& part, PartState& state);
  void run_on(const std::vector<Piece>& inputs, const Dims& varying);
  Piece take_output(size_t index, Reservation& into);
  void stack_output(size_t index, int64_t turn, int64_t room, Piece& stack,
                    Reservation& into) const;
  std::vector<Piece> pieces(const Values& values) const;
  void set_result(Value value, const Piece& piece);
  void read(void* host, const void* device, size_t bytes) const;

  // runner_plugin.cpp
  void call_plugin(const op::Custom& custom, const Script::Part& part, PartState& state);

  const Script* script_;
  RunState* state_;
  std::vector<Cell> cells_;
  std::vector<PartState> parts_;
  int64_t runs_ = 0;
};

}  // namespace tenon
