// One ONNX node, as the function that imports its operator sees it.
#pragma once

#include <set>

#include "base/error.h"
#include "onnx/folder.h"
#include "onnx/schema.h"

namespace tenon::importer {

class Surroundings;

/// What a name in an ONNX graph stands for. Sequences and optionals exist only while importing.
struct Operand {
  enum class Kind : uint8_t {
    Absent,
    Tensor,
    Sequence,  ///< Of known length: one value per item.
    Packed,    ///< Any other sequence: see onnx/packed_sequence.h.
  };

  Operand() = default;
  Operand(Value tensor) : kind(Kind::Tensor), value(tensor) {}  // NOLINT(*-explicit-*)
  static Operand sequence(Values items);

  Kind kind = Kind::Absent;
  Value value;
  Values items;
  /// Of a Packed sequence: the sizes that all its items are known to share.
  PartialDims item_shape;
  /// Of an optional that may or may not be empty: a bool of rank 0.
  std::optional<Value> presence;
  /// It comes from a node that failed, and only stands in so that later nodes can be checked.
  bool is_guess = false;
  /// Set for an initializer that Tenon has no form for.
  const Unreadable* unreadable = nullptr;
};

using Operands = std::vector<Operand>;

/// An error that the node would have whatever its inputs were.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Remembers which inputs and attributes were read, so that none can be ignored by accident.
class Call : public Emitter {
 public:
  Call(Graph& graph, Folder& folder, const ModelNode& node, Operands operands, Schema schema,
       int64_t opset);

  int64_t opset() const { return opset_; }
  /// For the operators that have subgraphs: see onnx/nesting.h.
  Surroundings* surroundings = nullptr;
  /// Set when the node fails for want of constants: the model's inputs that would have to be.
  Names wanted_constant;

  size_t input_count() const { return operands_.size(); }
  size_t output_count() const { return node_->outputs.size(); }
  bool has_input(size_t index) const;
  bool wants_output(size_t index) const;

  const Operand& operand(size_t index);
  Value input(size_t index);
  Values inputs();
  /// Of either kind.
  const Operand& sequence(size_t index);
  /// An input of one element, at rank 0.
  Value scalar_input(size_t index);
  /// An input that must have at least `least` axes, and at most `most`.
  Value input_of_rank(size_t index, int64_t least, int64_t most = INT64_MAX);

  /// Floats that decide a shape. They must follow from constants and from the inputs' sizes.
  Fractions fractions(size_t index);
  /// Integers that decide a shape. Those that depend on data are read as by `read_size`; `range`
  /// and `clamps` bear on these alone, as in Folder::read.
  Dims sizes(size_t index, Range range = kAnySize, bool clamps = false);
  Expr size(size_t index, Range range = kAnySize);
  /// The value of an integer of one element, which must lie in `range`. Unless it follows from
  /// sizes, it becomes a new symbol, and the run waits for the device there.
  Expr read_size(Value x, Range range = kAnySize);
  /// Inputs that decide the graph's structure. They must be constant.
  Tensor constant_input(size_t index);
  int64_t constant_integer(size_t index);
  Folder& folder() const { return *folder_; }

  bool has(std::string_view attribute) const { return node_->attributes.contains(attribute); }
  /// Null if the node does not have it.
  const Attribute* attribute(std::string_view name);
  /// With no fallback, the attribute is required.
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  int64_t positive(std::string_view name, std::optional<int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false);
  double real(std::string_view name, std::optional<double> fallback = std::nullopt);
  std::string string(std::string_view name);
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices);
  Ints integers(std::string_view name, std::optional<Ints> fallback = std::nullopt);
  std::vector<double> reals(std::string_view name);
  Tensor tensor(std::string_view name);
  const Body& subgraph(std::string_view name);
  DType element_type(std::string_view name, std::optional<DType> fallback = std::nullopt);
  /// A list that was an attribute in older opsets, and is an input in newer ones.
  std::optional<Dims> sizes_from(std::string_view name, size_t index, Range range = kAnySize);
  std::optional<Ints> integers_from(std::string_view name, size_t index);
  /// For what has no bearing on the result.
  void ignore(std::string_view name) { attribute(name); }
  void ignore_input(size_t index) { operand(index); }

  /// Throws if anything was left unread, or if `results` lacks an output that the node names.
  void finish(const Operands& results) const;

  // Conveniences that several families of operators share.

  /// `x` in the type that arithmetic on it is done in.
  Value widened(Value x) { return cast(x, compute_type(dtype(x))); }
  /// Broadcasts `operand` to `x`, never `x` to it.
  Value apply_to(Function function, Value x, Value operand);
  /// `operand`, with axes of size 1 around it so that it starts at `axis` of `rank`.
  Value aligned(Value operand, int64_t axis, int64_t rank);
  /// The int64 values 0 to `length - 1`, along `axis` of `rank`.
  Value positions(Expr length, int64_t axis, int64_t rank);
  Value index(Expr size) { return size_as(DType::I64, size); }
  Value clamp(Value x, Value low, Value high);
  /// Casts a float to an integer type, clamping it to that type's range.
  Value saturated(Value x, DType to);
  Value concat(const Values& parts, int64_t axis);
  /// NumPy's take: `axis` of `data` is replaced by the axes of `indices`.
  Value take(Value data, Value indices, int64_t axis);
  /// NumPy's take_along_axis.
  Value take_along(Value data, Value indices, int64_t axis);
  /// Drops `axes`, whose sizes must be 1.
  Value squeeze(Value x, const Ints& axes);

 private:
  template <class T>
  T read(std::string_view name, std::optional<T> fallback, std::string_view kind);
  std::string input_name(size_t index) const;
  [[noreturn]] void fail_unknown(size_t index, std::string_view needed);

  Folder* folder_;
  const ModelNode* node_;
  Operands operands_;
  Schema schema_;
  int64_t opset_;
  std::set<size_t> inputs_read_;
  std::set<std::string, std::less<>> attributes_read_;
};

/// The vector of all its elements.
Value flattened(Emitter& emit, Value x);

/// Throws a Refusal. A `most` of INT32_MAX or more is no limit.
void check_input_count(size_t count, size_t least, size_t most);

/// Counts a negative axis from the end. Throws if it is out of range.
int64_t normal_axis(int64_t axis, int64_t rank);
/// Keeps their order. Also throws if one is repeated.
Ints normal_axes(Ints axes, int64_t rank);
/// `from`, `from + 1`, ..., `to - 1`.
Ints axis_range(int64_t from, int64_t to);
Dims part_of(const Dims& shape, int64_t from, int64_t to = INT64_MAX);
Dims joined(std::initializer_list<Dims> parts);

}  // namespace tenon::importer
