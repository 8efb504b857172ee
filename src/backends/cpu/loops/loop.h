// The signatures of the inner loops that bytecode is made of.
#pragma once

#include <cstddef>

namespace tenon::cpu {

/// A Loop may read and write up to the next multiple of this many elements.
inline constexpr size_t kPadding = 16;

struct Source {
  const void* data = nullptr;
  /// Whether `data` is one element, which stands for all of them.
  bool uniform = false;
};

/// Computes `count` elements, each from the elements of the sources at the same position.
using Loop = void (*)(void* out, const Source* in, size_t count);

/// Reduces each row of a dense matrix, which has at least one column, to one element.
using Fold = void (*)(void* out, const void* in, size_t rows, size_t columns);

}  // namespace tenon::cpu
