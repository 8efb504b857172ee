// Moves two-dimensional blocks of elements between tiles and buffers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon::cpu {

/// Where the elements of a block lie: (r, c) is `r * row_stride + c * column_stride` elements on.
struct Block {
  std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

/// Elements have 1, 2, 4 or 8 bytes. The source's strides may be 0 or negative.
void copy_block(const Block& to, const Block& from, int64_t rows, int64_t columns, size_t bytes);

/// Where `mask` is null or true, copies between `dense[i]` and element `first + i * stride +
/// table[i]` of `buffer`. A null table is all zeros.
struct Scattered {
  std::byte* buffer = nullptr;
  int64_t first = 0;
  int64_t stride = 0;
  const int64_t* table = nullptr;
  const bool* mask = nullptr;
};
void gather(std::byte* dense, const Scattered& from, int64_t count, size_t bytes);
void scatter(const Scattered& to, std::byte* dense, int64_t count, size_t bytes);

}  // namespace tenon::cpu
