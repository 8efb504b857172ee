// What a device must provide. A Backend compiles a Program to a Plan; a Queue runs it.
#pragma once

#include <map>
#include <memory>
#include <span>

#include "base/reporter.h"
#include "fusion/lower.h"

namespace tenon {

/// Whatever is expensive to make again: cubins, tactic choices, library plans. A key names all that
/// its entry depends on, device and library versions included, so a stale entry is never found.
using Artifacts = std::map<std::string, std::string>;

/// One kernel launch or library call.
struct StepInfo {
  /// "pointwise", "reduction", "conv", "matmul", "attention" or a routine's name, or "plugin". An
  /// engine adds "sizes", "if", "loop" and "copy".
  std::string kind;
  /// Who does the work, and how: "onednn brgconv:avx2", "tenon mma 128x64".
  std::string tactic;
  Precision precision = Precision::Fp32;
  Origins origins;
  /// Whether it runs on the CPU inside an engine for another device.
  bool on_host = false;
  /// How many Ifs and Loops lie around it.
  int64_t depth = 0;
};

/// A compiled Program with its weights on the device. Immutable, and shared by threads.
class Plan {
 public:
  virtual ~Plan() = default;

  /// In order, as they run at the typical sizes.
  virtual std::vector<StepInfo> steps() const = 0;
};

/// A Plan's steps with their sizes filled in. It belongs to the Queue that made it.
class Prepared {
 public:
  virtual ~Prepared() = default;
};

/// Per buffer of the Program, its device address, aligned to kBufferAlignment.
/// The entries of constants are null: the Plan holds those. An input or an output that is not empty
/// may be the caller's memory, which has only kPortAlignment, and ends with its last element.
using Addresses = std::span<void* const>;
inline constexpr size_t kBufferAlignment = 256;
inline constexpr size_t kPortAlignment = 64;

/// One line of execution, used by one thread at a time. It must not outlive the Plans that it runs.
class Queue {
 public:
  virtual ~Queue() = default;

  /// Device memory, aligned to kBufferAlignment.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// Both copies are ordered with runs, and are complete on return.
  virtual void upload(void* device, const void* host, size_t bytes) = 0;
  virtual void download(void* host, const void* device, size_t bytes) = 0;

  /// Between any two places. It is ordered with runs, and may not be complete on return.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  /// Whether steps can work on the caller's memory at `address`, its alignment aside.
  virtual bool reaches(const void* /*address*/) { return true; }

  /// The cudaStream_t that orders its work, or null on the CPU.
  virtual void* stream() { return nullptr; }
  /// Puts all that `work` starts on the caller's cudaStream_t, after this queue's earlier work and
  /// before its later work. What was started outside such a call must have finished.
  virtual void on_stream(void* /*stream*/, const std::function<void()>& work) { work(); }
  /// A queue that runs steps on the calling thread calls this before each. It may throw.
  virtual void set_checkpoint(const std::function<void()>& /*checkpoint*/) {}

  /// May be slow and may allocate; the caller keeps the result for when the sizes come again.
  virtual std::unique_ptr<Prepared> prepare(const Plan& plan, const Bindings& sizes) = 0;
  /// Starts one run.
  virtual void enqueue(Prepared& prepared, Addresses addresses) = 0;
  /// Waits for all runs, and throws the fault that one of them met, if any.
  virtual void finish() = 0;

  /// Waits for the runs that `work` starts, and gives milliseconds by the device's clock.
  virtual double time(const std::function<void()>& work) = 0;
  /// Runs once and waits. Gives milliseconds per step.
  virtual std::vector<double> time_steps(Prepared& prepared, Addresses addresses) = 0;
};

struct CompileOptions {
  /// The profile's opt sizes, or plausible ones where there is no profile. Binds every symbol.
  Bindings typical;
  /// Whether to time tactics that `artifacts` has no choice for. Otherwise heuristics pick.
  bool tune = false;
  /// For the CPU; 0 means all cores.
  int threads = 0;
  /// Whether float32 convolutions and matrix products may run as Precision::Tf32.
  bool tf32 = false;
  /// The most scratch memory that one step may use, in bytes.
  size_t workspace_limit = SIZE_MAX;
  /// Of each task's tactics, in the order of the heuristics, at most this many are timed.
  size_t most_tactics = SIZE_MAX;
  /// For tests: each task takes its tactic of this number, counted round and round, untimed.
  std::optional<size_t> forced_tactic;
  /// If set, it is searched for what `artifacts` lacks. What is used of it is added there.
  const Artifacts* shared = nullptr;
};

class Backend {
 public:
  virtual ~Backend() = default;

  /// Such as "NVIDIA H100 80GB HBM3 (sm_90)".
  virtual std::string description() const = 0;
  /// Rewrites that pay on this device alone, such as padding channels for tensor cores.
  virtual Graph specialize(const Graph& graph) const { return graph; }
  virtual Target target() const = 0;
  virtual bool is_gpu() const { return false; }
  /// What it does not run, the CPU does.
  virtual bool runs(const Node& /*node*/) const { return true; }
  virtual std::unique_ptr<Queue> create_queue() const = 0;
  /// Takes from `artifacts` what it can, and adds what it had to make.
  virtual std::unique_ptr<Plan> compile(std::shared_ptr<const Program> program,
                                        const CompileOptions& options, Artifacts& artifacts,
                                        Reporter& reporter) const = 0;
};

}  // namespace tenon
