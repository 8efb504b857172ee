// Calls a plugin's kernel: the host's side of TenonCall.
#pragma once

#include <map>

#include "plugin/abi.h"
#include "plugin/negotiation.h"

namespace tenon {

/// The states that kernels keep in one context.
class KernelStates {
 public:
  /// Creates it the first time.
  void* of(const op::Custom& node, const PluginKernel& kernel);

 private:
  std::map<std::pair<int64_t, const PluginKernel*>, std::shared_ptr<void>> states_;
};

/// What differs from run to run.
struct KernelFrame {
  /// The operands' addresses, and then those of op::Custom's outputs.
  std::span<void* const> addresses;
  void* workspace = nullptr;
  void* state = nullptr;
  void* stream = nullptr;
  int threads = 1;
  int32_t* fault = nullptr;
  int32_t fault_code = 1;
  /// Gives the memory of an output, for a kernel that allocates.
  std::function<void*(size_t output, const Ints& shape)> allocate;
};

/// One node at one set of sizes, for one thread at a time. What it throws names the operator.
class KernelCall : public TenonCall, public Exposing<KernelCall, TenonCall> {
 public:
  /// A size that `sizes` leaves open is shown as -1.
  KernelCall(const op::Custom& node, const BoundKernels& form, const Bindings& sizes);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  bool is_supported_by(const PluginKernel& kernel);
  /// `kernel_state` is what `create_state` gave.
  size_t workspace_bytes(const PluginKernel& kernel, void* kernel_state);
  std::shared_ptr<void> create_state(const PluginKernel& kernel);
  /// Calls the operator's `save`, and gives the Setting for the node to keep.
  Setting save(const Bindings& opt_sizes, const std::function<void(std::string)>& on_warning);
  /// The counts, if there are any, must have been cleared.
  void run(const PluginKernel& kernel, const KernelFrame& frame);

  /// The size of the counts, which are the last output.
  size_t count_bytes() const { return count_bytes_; }

 private:
  struct Described {
    TenonBuffer view{};
    Ints shape;
    Ints contents;
    Dims sizes;
    Ints min, opt, max;
  };

  Described& describe(const TensorType& type, bool channels_last, const Bindings& sizes);
  template <class Work>
  auto naming_it(Work work);
  const TenonAttribute* on_attribute(const char* name) const { return attributes_.find(name); }
  void* on_allocate(size_t output, const int64_t* shape);
  TenonStatus on_store(const void* data, size_t bytes);
  TenonStatus on_warn(const char* message);

  std::string name_;
  std::shared_ptr<const KernelOperator> definition_;
  AttributeViews attributes_;
  std::vector<const TenonAttribute*> listed_;
  std::list<Described> described_;
  /// The operands, and then the outputs.
  std::vector<Described*> tensors_;
  std::vector<const TenonBuffer*> inputs_;
  std::vector<const TenonBuffer*> outputs_;
  size_t count_bytes_;
  bool has_work_ = false;
  const KernelFrame* frame_ = nullptr;
  /// Set while `save` runs.
  std::function<void(std::string)> on_warning_;
  std::vector<char> stored_;
};

/// `domain::name`, for messages and steps.
std::string qualified_name(const op::Custom& node);

}  // namespace tenon
