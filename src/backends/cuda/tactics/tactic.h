// A Problem is a task on its own; a Tactic is one way to run it, as one or more Calls.
#pragma once

#include "backends/cuda/toolkit.h"

struct cublasLtContext;
struct cudnnContext;

namespace tenon {
class KernelStates;
}  // namespace tenon

namespace tenon::cuda {

/// A task whose buffers are numbered from 0, so that equal layers are one Problem.
struct Problem {
  Task task;
  /// Without contents.
  std::vector<Buffer> buffers;
  /// For a product that is to compute its source itself: the Kernel that would write it.
  std::optional<Kernel> prologue;

  /// The buffer after the last: where a tactic may keep a partial result.
  BufferId scratch() const { return static_cast<BufferId>(buffers.size()); }
};

/// The library handles and plugins' states of one stream, made when first wanted.
class Libraries {
 public:
  cublasLtContext* cublas();
  cudnnContext* cudnn();
  KernelStates& states();

 private:
  std::shared_ptr<cublasLtContext> cublas_;
  std::shared_ptr<cudnnContext> cudnn_;
  std::shared_ptr<KernelStates> states_;
};

/// What a launch is given.
struct Frame {
  cudaStream_t stream = nullptr;
  Libraries* libraries = nullptr;
  /// The Problem's buffers, and then its scratch buffer.
  std::vector<void*> addresses;
  void* workspace = nullptr;
  /// A kernel that meets a fault writes its number here, counted from 1.
  int* fault = nullptr;
};

/// A Call with its sizes filled in. It must not outlive the Call.
struct Launch {
  std::function<void(const Frame&)> enqueue;
  size_t workspace_bytes = 0;
  /// Whether it has no state but its Frame's addresses, as a library or a plugin may have.
  bool is_pure = false;
};

/// One kernel launch or library call, compiled. Immutable, and shared by threads.
class Call {
 public:
  virtual ~Call() = default;

  virtual Launch bind(const Bindings& sizes, Libraries& libraries) const = 0;
  /// Adds what a later load would need so as to compile nothing.
  virtual void save(Artifacts& /*artifacts*/) const {}

  /// As in StepInfo.
  std::string kind;
  std::string tactic;
};

struct Tactic {
  std::vector<std::shared_ptr<const Call>> calls;
  Expr scratch_bytes;
  /// What a library needs besides, where that is known before the sizes are.
  size_t workspace_bytes = 0;
  /// Whether it calls a library that loads its kernels at their first use, which is slow.
  bool loads_lazily = false;
};

struct Candidate {
  /// Unique among a Problem's candidates: the choice is stored under it.
  std::string name;
  /// Compiles. Gives nothing if a library turns out to have no such algorithm.
  std::function<std::optional<Tactic>(Toolkit&)> build;
  /// Whether it is only for when the others need too much workspace.
  bool is_last_resort = false;
};

using Candidates = std::vector<Candidate>;

/// Whether it is a float32 product that tensor cores could run.
bool suits_tf32(const Task& task);

/// The ways to run `problem`, which they refer to. Each is valid for every value of its symbols.
/// The first is what heuristics would pick at the `typical` sizes, and always builds. With a
/// prologue there may be none.
Candidates candidates_for(const Problem& problem, const Gpu& gpu, const Bindings& typical);

}  // namespace tenon::cuda
