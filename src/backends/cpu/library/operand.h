// Views at fixed sizes, and copies of them in the types and the layouts that oneDNN is given.
#pragma once

#include "backends/cpu/machine.h"

namespace tenon::cpu {

/// A View without symbols. The offset and the strides count elements.
struct Operand {
  BufferId buffer = -1;
  DType dtype = DType::F32;
  int64_t offset = 0;
  Ints shape;
  Ints strides;

  static Operand of(const View& view, const Bindings& sizes);
  /// Dense room in the workspace.
  static Operand reserved(const Ints& shape, const AxisOrder& order, Preparation& preparation,
                          DType dtype = DType::F32);

  View view() const;
  int64_t elements() const { return element_count(shape); }
  /// Of the first element. `T` is void, std::byte, or has the elements' size.
  template <class T = float>
  T* address(const Machine& machine) const {
    return reinterpret_cast<T*>(machine.buffer(buffer) + offset * byte_size(dtype));
  }
  /// Whether the elements leave no gap and do not repeat, in any order of the axes.
  bool is_permuted_dense() const;
  /// With size 1 on those of the first `axes` axes that have stride 0.
  Operand without_repeats(size_t axes) const;
};

/// Where the float32 sums of an epilogue go, dense in `order`: where it stores its result, if that
/// is such a place, or else at the start of the workspace.
View sums_of(const Kernel& epilogue, const AxisOrder& order, BufferId workspace);

/// Adds to `step` a copy of `operand` into the workspace, dense and with float32 for halves,
/// and gives the copy.
Operand staged(const Operand& operand, const AxisOrder& order, Preparation& preparation,
               Step& step);

}  // namespace tenon::cpu
