// The Program: a Graph after layout and fusion, as ordered tasks over buffers.
#pragma once

#include <optional>
#include <variant>

#include "fusion/kernel.h"
#include "ir/graph.h"
#include "ir/precision.h"

namespace tenon {

struct Buffer {
  enum class Role : uint8_t { Input, Output, Constant, Temporary };

  Role role = Role::Temporary;
  DType dtype = DType::F32;
  Expr elements;
  /// A Constant's elements, in the buffer's order.
  Tensor contents;
};

/// A tensor whose element at a position is `offset + sum(position * strides)` of a buffer.
/// The stride of an axis of size 1 means nothing.
struct View {
  BufferId buffer = -1;
  DType dtype = DType::F32;
  Expr offset;
  Dims shape;
  Dims strides;
};

/// Axes from the outermost in memory to the innermost.
using AxisOrder = Ints;
AxisOrder row_major_order(size_t rank);
/// 0, 2, 3, ..., 1.
AxisOrder channels_last_order(size_t rank);
Dims dense_strides(const Dims& shape, const AxisOrder& order);
/// Whether the view's strides are the dense ones for `order`. Its offset may be anything.
bool is_dense(const View& view, const AxisOrder& order);

// An epilogue is a Kernel with no reduction axes, one Accumulator and one store. Its parallel axes
// are those of the anchor's result, in order, those of extent 1 included.

/// As op::Conv or op::ConvTranspose. The result is [N, M, spatial...].
struct ConvTask {
  /// Dense and channels last, unless the Target reads any layout.
  View x;
  /// Any strides: a backend repacks constant weights as it likes.
  View weights;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Kernel epilogue;
};

/// a [batch..., M, K] times b [batch..., K, N]. Of each operand's last two strides, one is 1 and
/// the other at least that axis's size. Batch strides are never negative, and may be 0.
struct MatMulTask {
  View a;
  View b;
  Kernel epilogue;
};

/// As op::Attention. The last stride of q, k, v and out is 1, and the one before it at least the
/// last size. The other strides, and all of the bias's, are never negative and may be 0.
struct AttentionTask {
  View q;
  View k;
  View v;
  std::optional<View> bias;
  View out;
  op::Attention attention;
};

/// An operator for which `is_routine` holds. Its sizes are those of the views: fields that are
/// sizes mean nothing. `out` and the operands are dense and row-major, at any offset, except that a
/// Scatter's operands and a RoiAlign's x may have any strides that are not negative. Any of them
/// may be empty at run time. A Scatter finds its data in `out` already, so its operands start with
/// the updates.
struct RoutineTask {
  Operator operation;
  std::vector<View> operands;
  View out;
  /// The position in Program::faults of what an index or a length out of range fails with.
  int fault = -1;
};

inline constexpr std::string_view kRefusedData = "the plugin's kernel found its input data invalid";

/// A plugin's kernel, whose `kernels` are set. Each view is a whole buffer, dense and row-major.
struct CustomTask {
  op::Custom custom;
  std::vector<View> operands;
  std::vector<View> outputs;
  /// The position in Program::faults of what the kernel can fail with on the device.
  int fault = -1;
};

/// No task but a Scatter writes a buffer that it reads. A Kernel that is a task is normalized.
struct Task {
  std::variant<Kernel, ConvTask, MatMulTask, AttentionTask, RoutineTask, CustomTask> work;
  Origins origins;
  /// Int8 for a product of bytes. Otherwise Fp16 or Bf16 if any of its operands or results is.
  Precision precision = Precision::Fp32;
  /// Whether it is a pointwise Kernel whose result only the next task reads, as a product's source.
  /// That task may compute the result as it goes: the Kernel's operands last until it ends.
  bool is_prologue = false;
};

/// All that the task reads or writes, each once.
std::vector<BufferId> buffers_of(const Task& task);

struct Program {
  std::vector<Buffer> buffers;
  /// In the order of the graph's ports. These buffers are dense and row-major.
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  std::vector<Task> tasks;
  /// The messages that Bind instructions and routines can fail with.
  std::vector<std::string> faults;
};

std::string to_string(const Program& program);

}  // namespace tenon
