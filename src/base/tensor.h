// Dense row-major tensors in host memory.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.h"

namespace tenon {

using Ints = std::vector<int64_t>;

/// The product of `shape`. Throws on a negative size and on overflow.
int64_t element_count(const Ints& shape);
Ints row_major_strides(const Ints& shape);

/// Copies share their elements, so write only to a tensor that was just made.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates zeroed elements, aligned to 64 bytes.
  Tensor(DType dtype, Ints shape);
  /// Refers to elements that `data` keeps alive, such as a part of a mapped file.
  Tensor(DType dtype, Ints shape, std::shared_ptr<const void> data);

  static Tensor scalar(Scalar value);
  static Tensor from_doubles(DType dtype, Ints shape, const std::vector<double>& values);
  static Tensor from_integers(DType dtype, Ints shape, const Ints& values);

  DType dtype() const { return dtype_; }
  const Ints& shape() const { return shape_; }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * byte_size(dtype_); }

  const void* data() const { return data_.get(); }
  void* mutable_data() { return const_cast<void*>(data_.get()); }
  template <class T>
  std::span<const T> elements() const {
    return {static_cast<const T*>(data()), bytes() / sizeof(T)};
  }
  template <class T>
  std::span<T> mutable_elements() {
    return {static_cast<T*>(mutable_data()), bytes() / sizeof(T)};
  }

  Scalar at(int64_t position) const;
  /// Casts `value` to this tensor's type.
  void set(int64_t position, Scalar value);
  std::vector<double> to_doubles() const;
  Ints to_integers() const;

  Tensor reshaped(Ints shape) const;
  Tensor cast(DType to) const;
  /// A dense copy of the elements at `offset + sum(coordinate * stride)`.
  Tensor strided(const Ints& shape, const Ints& strides, int64_t offset = 0) const;
  Tensor transposed(const Ints& permutation) const;

  /// Same type, shape and bits.
  bool operator==(const Tensor& other) const;

 private:
  DType dtype_ = DType::F32;
  Ints shape_{0};
  int64_t size_ = 0;
  std::shared_ptr<const void> data_;
};

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

}  // namespace tenon
