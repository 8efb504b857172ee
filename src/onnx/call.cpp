#include "onnx/call.h"

#include <algorithm>
#include <numeric>

#include "onnx/fixable_inputs.h"

namespace tenon::importer {
namespace {

using Kind = Operand::Kind;

std::string parameter(std::string_view role, size_t index, const Names& names) {
  if (names.empty()) return text("{} {}", role, index);
  return text("{} {} ({})", role, index, names[std::min(index, names.size() - 1)]);
}

}  // namespace

Operand Operand::sequence(Values items) {
  Operand operand;
  operand.kind = Kind::Sequence;
  operand.items = std::move(items);
  return operand;
}

Call::Call(Graph& graph, Folder& folder, const ModelNode& node, Operands operands, Schema schema,
           int64_t opset)
    : Emitter(graph),
      folder_(&folder),
      node_(&node),
      operands_(std::move(operands)),
      schema_(std::move(schema)),
      opset_(opset) {}

bool Call::has_input(size_t index) const {
  return index < operands_.size() && operands_[index].kind != Kind::Absent;
}

bool Call::wants_output(size_t index) const {
  return index < output_count() && !node_->outputs[index].empty();
}

std::string Call::input_name(size_t index) const {
  return parameter("input", index, schema_.inputs);
}

const Operand& Call::operand(size_t index) {
  static const Operand kAbsent;
  inputs_read_.insert(index);
  return index < operands_.size() ? operands_[index] : kAbsent;
}

Value Call::input(size_t index) {
  const Operand& given = operand(index);
  if (given.kind == Kind::Absent) fail("{} is missing", input_name(index));
  if (given.kind != Kind::Tensor) fail("{} must be a tensor, not a sequence", input_name(index));
  return given.value;
}

Values Call::inputs() {
  Values all;
  for (size_t i = 0; i < input_count(); ++i) all.push_back(input(i));
  return all;
}

const Operand& Call::sequence(size_t index) {
  const Operand& given = operand(index);
  if (given.kind != Kind::Sequence && given.kind != Kind::Packed) {
    fail("{} must be a sequence", input_name(index));
  }
  return given;
}

Value Call::scalar_input(size_t index) {
  const Value x = input(index);
  require(equal(product(shape(x)), 1),
          text("{} must have one element, but has shape {}", input_name(index), shape(x)));
  return reshape(x, {});
}

Value Call::input_of_rank(size_t index, int64_t least, int64_t most) {
  const Value x = input(index);
  if (rank(x) < least || rank(x) > most) {
    fail("{} has shape {}, but its rank must be {}{}", input_name(index), shape(x), least,
         most == least       ? ""
         : most == INT64_MAX ? " or more"
                             : text(" to {}", most));
  }
  return x;
}

void Call::fail_unknown(size_t index, std::string_view needed) {
  wanted_constant = small_inputs_behind(graph(), input(index));
  throw Error(text("{} is known only at run time, but must {}", input_name(index), needed),
              advice_to_fix(wanted_constant));
}

Fractions Call::fractions(size_t index) {
  std::optional<Fractions> contents = folder_->contents(input(index));
  if (!contents) fail_unknown(index, "follow from constants and the shapes of the model's inputs");
  return std::move(*contents);
}

Dims Call::sizes(size_t index, Range range, bool clamps) {
  if (is_float(dtype(input(index)))) {
    fail("{} must hold integers, not {}", input_name(index), dtype(input(index)));
  }
  return folder_->read(*this, input(index), range, clamps);
}

Expr Call::size(size_t index, Range range) {
  const Value x = scalar_input(index);
  return is_float(dtype(x)) ? sizes(index).front() : read_size(x, range);
}

Expr Call::read_size(Value x, Range range) {
  return folder_->read(*this, reshape(x, {}), range).front();
}

Tensor Call::constant_input(size_t index) {
  std::optional<Tensor> tensor = folder_->constant(input(index));
  if (!tensor) fail_unknown(index, "be constant");
  return std::move(*tensor);
}

int64_t Call::constant_integer(size_t index) {
  scalar_input(index);
  return constant_input(index).to_integers().front();
}

const Attribute* Call::attribute(std::string_view name) {
  const auto found = node_->attributes.find(name);
  if (found == node_->attributes.end()) return nullptr;
  attributes_read_.emplace(name);
  return &found->second;
}

template <class T>
T Call::read(std::string_view name, std::optional<T> fallback, std::string_view kind) {
  const Attribute* given = attribute(name);
  if (given == nullptr && fallback) return std::move(*fallback);
  if (given == nullptr) throw Refusal(text("attribute \"{}\" is missing", name));
  if (const T* value = std::get_if<T>(given)) return *value;
  if (const auto* other = std::get_if<Unreadable>(given)) {
    throw Refusal(text("attribute \"{}\" is {}, which is not supported", name, other->what));
  }
  throw Refusal(text("attribute \"{}\" must be {}", name, kind));
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> fallback) {
  return read(name, fallback, "an integer");
}

int64_t Call::positive(std::string_view name, std::optional<int64_t> fallback) {
  const int64_t value = integer(name, fallback);
  if (value <= 0) throw Refusal(text("attribute \"{}\" is {}, but must be positive", name, value));
  return value;
}

bool Call::flag(std::string_view name, bool fallback) {
  return integer(name, fallback ? 1 : 0) != 0;
}

double Call::real(std::string_view name, std::optional<double> fallback) {
  // Scripts that build nodes write `alpha=1` as readily as `alpha=1.0`.
  if (const auto* whole = std::get_if<int64_t>(attribute(name))) return static_cast<double>(*whole);
  return read(name, fallback, "a float");
}

std::string Call::string(std::string_view name) { return read<std::string>(name, {}, "a string"); }

std::string_view Call::choice(std::string_view name,
                              std::initializer_list<std::string_view> choices) {
  if (!has(name)) return *choices.begin();
  const std::string given = string(name);
  const auto* found = std::ranges::find(choices, given);
  if (found != choices.end()) return *found;
  throw Refusal(text("attribute \"{}\" is \"{}\", which is not supported", name, given),
                text("it can be: {}", join(choices)));
}

Ints Call::integers(std::string_view name, std::optional<Ints> fallback) {
  return read(name, std::move(fallback), "a list of integers");
}

std::vector<double> Call::reals(std::string_view name) {
  return read<std::vector<double>>(name, {}, "a list of floats");
}

Tensor Call::tensor(std::string_view name) { return read<Tensor>(name, {}, "a tensor"); }

const Body& Call::subgraph(std::string_view name) {
  return *read<std::shared_ptr<const Body>>(name, {}, "a graph");
}

DType Call::element_type(std::string_view name, std::optional<DType> fallback) {
  if (!has(name) && fallback) return *fallback;
  const int64_t code = integer(name);
  if (const std::optional<DType> known = dtype_of_code(code)) return *known;
  throw Refusal(
      text("attribute \"{}\" asks for {}, which is not supported", name, name_of_type_code(code)));
}

std::optional<Dims> Call::sizes_from(std::string_view name, size_t index, Range range) {
  if (has(name)) return to_dims(integers(name));
  return has_input(index) ? std::optional(sizes(index, range)) : std::nullopt;
}

std::optional<Ints> Call::integers_from(std::string_view name, size_t index) {
  if (has(name)) return integers(name);
  return has_input(index) ? std::optional(constant_input(index).to_integers()) : std::nullopt;
}

void Call::finish(const Operands& results) const {
  for (const auto& [name, value] : node_->attributes) {
    // `consumed_inputs` was a hint about memory in the first opset.
    if (attributes_read_.contains(name) || name == "consumed_inputs") continue;
    throw Refusal(text("attribute \"{}\" is not supported", name));
  }
  for (size_t i = 0; i < input_count(); ++i) {
    if (has_input(i) && !inputs_read_.contains(i)) fail("{} is not supported", input_name(i));
  }
  for (size_t i = results.size(); i < output_count(); ++i) {
    if (wants_output(i)) fail("{} is not supported", parameter("output", i, schema_.outputs));
  }
}

Value Call::apply_to(Function function, Value x, Value operand) {
  return map(function, {x, broadcast(operand, shape(x))});
}

Value Call::aligned(Value operand, int64_t axis, int64_t rank) {
  const int64_t after = rank - axis - this->rank(operand);
  if (after < 0) fail("shape {} does not fit at axis {} of rank {}", shape(operand), axis, rank);
  return reshape(operand, joined({Dims(axis, 1), shape(operand), Dims(after, 1)}));
}

Value Call::positions(Expr length, int64_t axis, int64_t rank) {
  return aligned(add(op::Iota{length}, {}), axis, rank);
}

Value Call::clamp(Value x, Value low, Value high) {
  return map(Function::Min, {map(Function::Max, {x, low}), high});
}

Value Call::saturated(Value x, DType to) {
  return cast(clamp(x, scalar(dtype(x), Scalar::lowest(to).to_double()),
                    scalar(dtype(x), Scalar::highest(to).to_double())),
              to);
}

Value Call::concat(const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts.front() : add(op::Concat{axis}, parts);
}

Value Call::take(Value data, Value indices, int64_t axis) {
  const Dims result =
      joined({part_of(shape(data), 0, axis), shape(indices), part_of(shape(data), axis + 1)});
  Ints sources = axis_range(0, rank(data));
  for (int64_t later = axis + 1; later < rank(data); ++later) sources[later] += rank(indices) - 1;
  sources[axis] = op::Gather::kIndexed;
  const Value spread = aligned(cast(indices, DType::I64), axis, std::ssize(result));
  return add(op::Gather{sources}, {data, broadcast(spread, result)});
}

Value Call::take_along(Value data, Value indices, int64_t axis) {
  Ints sources = axis_range(0, rank(data));
  sources[axis] = op::Gather::kIndexed;
  return add(op::Gather{sources}, {data, cast(indices, DType::I64)});
}

Value Call::squeeze(Value x, const Ints& axes) {
  Dims kept;
  for (int64_t axis = 0; axis < rank(x); ++axis) {
    const Expr size = shape(x)[axis];
    if (std::ranges::count(axes, axis) == 0) {
      kept.push_back(size);
    } else {
      require(equal(size, 1), text("cannot squeeze axis {}, which has size {{}}", axis), {size});
    }
  }
  return reshape(x, kept);
}

Value flattened(Emitter& emit, Value x) { return emit.reshape(x, {product(emit.shape(x))}); }

void check_input_count(size_t count, size_t least, size_t most) {
  if (count >= least && count <= most) return;
  const std::string upper = most == least       ? ""
                            : most >= INT32_MAX ? " or more"
                                                : text(" to {}", most);
  throw Refusal(text("it takes {}{} input{}, and the node has {}", least, upper,
                     most == 1 ? "" : "s", count));
}

int64_t normal_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail("axis {} is out of range for rank {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Ints normal_axes(Ints axes, int64_t rank) {
  for (int64_t& axis : axes) axis = normal_axis(axis, rank);
  for (const int64_t axis : axes) {
    if (std::ranges::count(axes, axis) > 1) fail("axis {} is given twice", axis);
  }
  return axes;
}

Ints axis_range(int64_t from, int64_t to) {
  Ints axes(std::max<int64_t>(to - from, 0));
  std::iota(axes.begin(), axes.end(), from);
  return axes;
}

Dims part_of(const Dims& shape, int64_t from, int64_t to) {
  to = std::min(to, std::ssize(shape));
  return {shape.begin() + std::min(from, to), shape.begin() + to};
}

Dims joined(std::initializer_list<Dims> parts) {
  Dims whole;
  for (const Dims& part : parts) whole.insert(whole.end(), part.begin(), part.end());
  return whole;
}

}  // namespace tenon::importer
