// Writes a Kernel's instructions as CUDA statements, for one thread's lanes.
#pragma once

#include "backends/cuda/codegen/source.h"

namespace tenon::cuda {

/// The type that holds values of `type` in registers.
std::string_view register_type(DType type);
std::string literal_code(Scalar value);
/// Whether a rounding error in an operand can change the result by a whole step.
bool is_discontinuous(const Instruction& instruction);

/// Instruction `i` is the variable `vi`: an array over the lanes if it differs between them.
/// An Accumulator is read from the array `sums`.
class BodyWriter {
 public:
  /// `kernel` still has the index that `lanes` spreads. If `lanes_are_reduced`, that is a
  /// reduction axis, and a Reduce gives one value for all lanes.
  BodyWriter(SourceWriter& writer, const Kernel& kernel, const Lanes& lanes,
             bool lanes_are_reduced = false);

  const Kernel& kernel() const { return kernel_; }
  bool varies(int i) const { return varies_[i]; }

  /// Gives instruction `i` a slot for each of `count` values of the loop variable `pass`.
  void keep_per_pass(int i, int count) { passes_[i] = count; }
  std::string declaration(int i) const;
  /// The variable in lane `l`.
  std::string value(int i) const;
  /// Assigns the variable. Not for a Reduce.
  std::string computation(int i);
  std::string store(const Store& store);
  /// `statement`, once per lane if `varying`.
  std::string each_lane(bool varying, std::string_view statement) const;

  /// A load in two parts, where it can be: `fetch` has type `stored_type`, and `unpacking` assigns
  /// the variable from `fetched`.
  struct SplitLoad {
    std::string stored_type;
    std::string fetch;
    std::string unpacking;
  };
  std::optional<SplitLoad> split_load(int i, std::string_view fetched);

 private:
  std::string variable(int i) const;
  std::string rounded(int i) const;
  std::string expression(const Instruction& instruction);
  std::string bound_indices(const Instruction& instruction) const;
  std::optional<Expr> run_start(const Instruction& load) const;

  SourceWriter& writer_;
  Kernel kernel_;
  Lanes lanes_;
  std::vector<bool> varies_;
  std::vector<int> passes_;
};

}  // namespace tenon::cuda
