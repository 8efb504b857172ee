// What a plugin's kernel is given. Plugins include plugin.hpp, which includes this.
#pragma once

#include <memory>
#include <string_view>
#include <type_traits>

#include "attributes.hpp"

// CUDA's, declared here so that a file with no CUDA headers can name them.
struct CUstream_st;
struct __half;         // NOLINT(*-reserved-identifier, readability-identifier-naming)
struct __nv_bfloat16;  // NOLINT(*-reserved-identifier, readability-identifier-naming)

#pragma GCC visibility push(hidden)
namespace tenon {
inline namespace plugin_v1 {

template <class T>
constexpr TenonType type_of() {
  if constexpr (std::is_same_v<T, float>)
    return TENON_FLOAT32;
  else if constexpr (std::is_same_v<T, double>)
    return TENON_FLOAT64;
  else if constexpr (std::is_same_v<T, __half>)
    return TENON_FLOAT16;
  else if constexpr (std::is_same_v<T, __nv_bfloat16>)
    return TENON_BFLOAT16;
  else if constexpr (std::is_same_v<T, bool>)
    return TENON_BOOL;
  else {
    static_assert(std::is_integral_v<T>, "this is no element type");
    constexpr bool kSigned = std::is_signed_v<T>;
    if (sizeof(T) == 1) return kSigned ? TENON_INT8 : TENON_UINT8;
    if (sizeof(T) == 2) return kSigned ? TENON_INT16 : TENON_UINT16;
    if (sizeof(T) == 4) return kSigned ? TENON_INT32 : TENON_UINT32;
    return kSigned ? TENON_INT64 : TENON_UINT64;
  }
}

/// An input or an output. Sizes are in ONNX's order, whatever the layout.
class Buffer {
 public:
  explicit Buffer(const TenonBuffer* buffer) : buffer_(buffer) {}

  TenonType type() const { return buffer_->type; }
  TenonLayout layout() const { return buffer_->layout; }
  int64_t rank() const { return static_cast<int64_t>(buffer_->rank); }
  Integers shape() const { return {buffer_->shape, buffer_->shape + buffer_->rank}; }
  Integers min_shape() const { return {buffer_->min_shape, buffer_->min_shape + buffer_->rank}; }
  Integers opt_shape() const { return {buffer_->opt_shape, buffer_->opt_shape + buffer_->rank}; }
  Integers max_shape() const { return {buffer_->max_shape, buffer_->max_shape + buffer_->rank}; }
  /// A negative axis counts from the end.
  int64_t size(int64_t axis) const {
    if (axis < -rank() || axis >= rank())
      throw std::out_of_range("a tensor has no axis " + std::to_string(axis));
    return buffer_->shape[axis < 0 ? axis + rank() : axis];
  }
  int64_t elements() const {
    int64_t product = 1;
    for (int64_t axis = 0; axis < rank(); ++axis) product *= buffer_->shape[axis];
    return product;
  }

  /// Throws unless the elements are of type T, or T is void.
  template <class T = void>
  T* data() const {
    if constexpr (!std::is_void_v<T>) {
      if (type() != type_of<std::remove_const_t<T>>()) {
        throw std::invalid_argument("it takes a tensor of ONNX type " + std::to_string(type()) +
                                    " for one of type " +
                                    std::to_string(type_of<std::remove_const_t<T>>()));
      }
    }
    return static_cast<T*>(buffer_->data);
  }

 private:
  const TenonBuffer* buffer_;
};

/// For device code, which calls `raise` on data that it cannot take. The run then fails.
struct DataFault {
  int32_t* flag;
  int32_t code;
#ifdef __CUDACC__
  __host__ __device__
#endif
      void raise() const {
    *flag = code;
  }
};

/// TenonCall in plugin.h has the contracts.
class Call : public Attributes<TenonCall> {
 public:
  using Attributes::Attributes;

  size_t input_count() const { return table()->input_count; }
  size_t output_count() const { return table()->output_count; }
  bool has_input(size_t index) const {
    return index < input_count() && table()->inputs[index] != nullptr;
  }

  Buffer input(size_t index) const {
    if (!has_input(index))
      throw std::out_of_range("input " + std::to_string(index) + " is missing");
    return Buffer(table()->inputs[index]);
  }
  Buffer output(size_t index) const {
    if (index >= output_count())
      throw std::out_of_range("it declares no output " + std::to_string(index));
    return Buffer(table()->outputs[index]);
  }
  template <class T>
  const T* input(size_t index) const {
    return input(index).data<const T>();
  }
  template <class T>
  T* output(size_t index) const {
    return output(index).data<T>();
  }

  /// For an output that has an unbounded size.
  template <class T>
  T* allocate(size_t index, const Integers& shape) const {
    if (static_cast<int64_t>(shape.size()) != output(index).rank()) {
      throw std::invalid_argument("it allocates output " + std::to_string(index) +
                                  " with another rank than it declared");
    }
    if (table()->allocate(table(), index, shape.data()) == nullptr) throw std::bad_alloc();
    return output<T>(index);
  }

  CUstream_st* stream() const { return static_cast<CUstream_st*>(table()->stream); }
  int threads() const { return table()->threads; }
  template <class T = void>
  T* workspace() const {
    return static_cast<T*>(table()->workspace);
  }
  int64_t* counts() const { return table()->counts; }
  DataFault fault() const { return {table()->fault, table()->fault_code}; }
  /// What the kernel's `state` function made.
  template <class T>
  T& state() const {
    return *static_cast<T*>(static_cast<std::shared_ptr<void>*>(table()->state)->get());
  }

  /// What the operator's `save` function gave when the engine was built.
  std::optional<std::string_view> saved() const {
    if (table()->saved == nullptr) return std::nullopt;
    return std::string_view(static_cast<const char*>(table()->saved), table()->saved_bytes);
  }
  /// For the `save` function. The build reports it with the node's name.
  void warn(const std::string& message) const { table()->warn(table(), message.c_str()); }
};

}  // namespace plugin_v1
}  // namespace tenon
#pragma GCC visibility pop
