// The operators that only move elements. They copy bits, so they are exact for every type.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "reference/operators.h"

namespace tenon::reference {
namespace {

void copy_elements(Tensor& to, int64_t to_position, const Tensor& from, int64_t from_position,
                   int64_t count = 1) {
  if (count == 0) return;
  const size_t bytes = byte_size(to.dtype());
  std::memcpy(&to.mutable_elements<std::byte>()[to_position * bytes],
              &from.elements<std::byte>()[from_position * bytes], count * bytes);
}

int64_t wrapped(int64_t position, int64_t period) { return (position % period + period) % period; }

/// Where a position outside [0, size) reads, or nothing for the fill value.
std::optional<int64_t> padded_source(int64_t position, int64_t size, PadMode mode) {
  if (position >= 0 && position < size) return position;
  if (mode == PadMode::Constant) return std::nullopt;
  if (mode == PadMode::Edge || size == 1) return std::clamp<int64_t>(position, 0, size - 1);
  if (mode == PadMode::Wrap) return wrapped(position, size);
  const int64_t period = 2 * (size - 1);
  const int64_t phase = wrapped(position, period);
  return std::min(phase, period - phase);
}

}  // namespace

Tensor broadcast(const Tensor& x, const Ints& shape) {
  Ints strides = row_major_strides(x.shape());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (x.shape()[axis] == 1) strides[axis] = 0;
  }
  return x.strided(shape, strides);
}

Tensor slice(const Tensor& x, const Ints& starts, const Ints& steps, const Ints& shape) {
  if (element_count(shape) == 0) return {x.dtype(), shape};
  Ints strides = row_major_strides(x.shape());
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset += starts[axis] * strides[axis];
    if (shape[axis] > 1) strides[axis] *= steps[axis];
  }
  return x.strided(shape, strides, offset);
}

Tensor pad(const std::vector<Tensor>& operands, const Ints& before, PadMode mode,
           const Ints& shape) {
  const Tensor& x = operands.front();
  Tensor result(x.dtype(), shape);
  for_each_element(shape, [&](const Ints& at, int64_t position) {
    int64_t from = 0;
    for (size_t axis = 0; axis < at.size(); ++axis) {
      const auto source = padded_source(at[axis] - before[axis], x.shape()[axis], mode);
      if (!source) return copy_elements(result, position, operands[1], 0);
      from = from * x.shape()[axis] + *source;
    }
    copy_elements(result, position, x, from);
  });
  return result;
}

Tensor concat(const std::vector<Tensor>& operands, int64_t axis, const Ints& shape) {
  Tensor result(operands.front().dtype(), shape);
  const int64_t rows = element_count({shape.begin(), shape.begin() + axis});
  int64_t position = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (const Tensor& operand : operands) {
      const int64_t length = operand.size() / rows;
      copy_elements(result, position, operand, row * length, length);
      position += length;
    }
  }
  return result;
}

Tensor gather(const std::vector<Tensor>& operands, const Ints& sources) {
  const Tensor& data = operands.front();
  Tensor result(data.dtype(), operands[1].shape());
  for_each_element(result.shape(), [&](const Ints& at, int64_t position) {
    int64_t from = 0;
    size_t next = 1;
    for (size_t axis = 0; axis < sources.size(); ++axis) {
      const int64_t size = data.shape()[axis];
      const int64_t index = sources[axis] == op::Gather::kIndexed
                                ? operands[next++].elements<int64_t>()[position]
                                : at[sources[axis]];
      if (index < -size || index >= size) {
        fail("index {} is out of range for an axis of size {}", index, size);
      }
      from = from * size + wrapped(index, size);
    }
    copy_elements(result, position, data, from);
  });
  return result;
}

}  // namespace tenon::reference
