#include "onnx/packed_sequence.h"

#include <algorithm>

namespace tenon::importer {
namespace {

using enum Function;
using Kind = Operand::Kind;

Value elements_of(const Operand& packed) { return packed.items[0]; }
Value table_of(const Operand& packed) { return packed.items[1]; }

Operand packed_from(Value elements, Value table, PartialDims item_shape) {
  Operand sequence = Operand::sequence({elements, table});
  sequence.kind = Kind::Packed;
  sequence.item_shape = std::move(item_shape);
  return sequence;
}

PartialDims all_known(const Dims& shape) { return {shape.begin(), shape.end()}; }

std::optional<Dims> common_shape(const Operand& packed) {
  Dims shape;
  for (const std::optional<Expr>& size : packed.item_shape) {
    if (!size) return std::nullopt;
    shape.push_back(*size);
  }
  return shape;
}

Value table_rows(Emitter& emit, Expr count, const Dims& shape) {
  return emit.broadcast(emit_sizes(emit, shape), {count, std::ssize(shape)});
}

Operand as_packed(Emitter& emit, const Operand& sequence) {
  if (sequence.kind == Kind::Packed) return sequence;
  if (sequence.items.empty()) fail("the sequence is empty");
  const Value first = sequence.items.front();
  return pack(emit, sequence.items, emit.dtype(first), emit.rank(first));
}

/// How many elements each item has.
Value item_sizes(Call& call, const Operand& packed) {
  return call.squeeze(call.reduce(Reduction::Product, table_of(packed), {1}), {1});
}

/// `row`, a vector of an item's sizes, with those that all items share spelled out.
Values with_shared_sizes(Call& call, const Operand& packed, Value row) {
  Values sizes;
  for (const std::optional<Expr>& size : packed.item_shape) {
    sizes.push_back(size ? emit_sizes(call, {*size}) : call.slice(row, 0, std::ssize(sizes), 1));
  }
  return sizes;
}

/// The elements in the items from `first` up to `end`, as a vector of one.
Value count_elements(Call& call, const Operand& packed, Expr first, Expr end) {
  if (const std::optional<Dims> shape = common_shape(packed)) {
    return emit_sizes(call, {(end - first) * product(*shape)});
  }
  if (first == end) return emit_sizes(call, {0});
  return call.reduce(Reduction::Sum, call.slice(item_sizes(call, packed), 0, first, end - first),
                     {0});
}

/// An insertion may also go just past the last item.
Expr index_in(Call& call, Expr length, std::optional<Value> position, bool inserting) {
  const Expr last = inserting ? length : length - 1;
  const Expr given = position ? call.read_size(*position, kSignedSize) : last;
  call.require(less_equal(-length, given) * less_equal(given, last) * less_equal(0, last),
               "position {} is out of range for a sequence of length {}", {given, length});
  return position ? given + less(given, 0) * length : last;
}

/// `x`, with `count` slices of its first axis from `start` on replaced by `inserted`.
Value spliced(Call& call, Value x, Expr start, Expr count, const Values& inserted) {
  Values parts{call.slice(x, 0, 0, start)};
  parts.insert(parts.end(), inserted.begin(), inserted.end());
  const Expr rest = call.shape(x)[0] - start - count;
  if (rest != 0) parts.push_back(call.slice(x, 0, start + count, rest));
  return call.concat(parts, 0);
}

/// Where the part that holds a position starts, and how long it is.
struct Runs {
  Value starts;
  Value lengths;
};

/// For each position along an axis of size `total`, which is cut into parts of these lengths.
Runs runs_of(Call& call, Value lengths, Expr total) {
  const Value ends = call.add(op::PrefixScan{Reduction::Sum, 0}, {lengths});
  const Value is_past = call.map(LessEqual, {ends, call.positions(total, 0, 2)});
  const Value passed = call.reduce(Reduction::Sum, call.cast(is_past, DType::I64), {1});
  const Value part = call.squeeze(passed, {1});
  return {call.take(call.map(Sub, {ends, lengths}), part, 0), call.take(lengths, part, 0)};
}

/// The shape of the items, on whose `axis`, if any, the sum of their sizes stands.
Dims read_joined_shape(Call& call, const Operand& packed, std::optional<int64_t> axis) {
  const Value table = table_of(packed);
  const auto over_items = [&](Reduction reduction) {
    return call.squeeze(call.reduce(reduction, table, {0}), {0});
  };
  const Value most = call.map(Max, over_items(Reduction::Max), 0);
  Value differs = call.map(Not, {call.map(Equal, {most, over_items(Reduction::Min)})});
  Values sizes = with_shared_sizes(call, packed, most);
  if (axis) {
    const Value is_other = call.map(
        Not, {call.map(Equal, {call.positions(std::ssize(sizes), 0, 1), call.index(*axis)})});
    differs = call.map(And, {differs, is_other});
    sizes[*axis] = call.slice(over_items(Reduction::Sum), 0, *axis, 1);
  }
  sizes.push_back(call.reduce(Reduction::Sum, call.cast(differs, DType::I64), {0}));
  Dims shape = call.folder().read(call, call.concat(sizes, 0), kAnySize);
  call.require(less(0, length_of(call, packed)), "the sequence is empty");
  call.require(equal(shape.back(), 0), "the shapes of the sequence's items do not fit together");
  shape.pop_back();
  return shape;
}

}  // namespace

PartialDims shared_sizes(PartialDims a, const PartialDims& b) {
  for (size_t axis = 0; axis < a.size(); ++axis) {
    if (a[axis] != b[axis]) a[axis].reset();
  }
  return a;
}

Value with_first_axis_at(Emitter& emit, Value stack, int64_t axis) {
  Ints order = axis_range(1, emit.rank(stack));
  order.insert(order.begin() + axis, 0);
  return emit.transpose(stack, order);
}

Value concat_stacked(Emitter& emit, Value stack, int64_t axis) {
  Dims shape = part_of(emit.shape(stack), 1);
  shape[axis] = shape[axis] * emit.shape(stack)[0];
  return emit.reshape(with_first_axis_at(emit, stack, axis), shape);
}

Operand pack(Emitter& emit, const Values& items, DType dtype, int64_t rank) {
  if (items.empty()) {
    return packed_from(emit.constant(Tensor(dtype, {0})),
                       emit.constant(Tensor(DType::I64, {0, rank})), PartialDims(rank));
  }
  PartialDims shared = all_known(emit.shape(items.front()));
  Values flat;
  Dims sizes;
  for (const Value item : items) {
    if (emit.dtype(item) != dtype || emit.rank(item) != rank) {
      throw Error(text("a sequence that changes or is indexed at run time must hold {} of rank {} "
                       "throughout, but has an item {}",
                       dtype, rank, emit.graph().type(item)),
                  "export the model with items of one type and rank");
    }
    shared = shared_sizes(shared, all_known(emit.shape(item)));
    std::ranges::copy(emit.shape(item), std::back_inserter(sizes));
    flat.push_back(flattened(emit, item));
  }
  return packed_from(flat.size() == 1 ? flat.front() : emit.add(op::Concat{0}, flat),
                     emit.reshape(emit_sizes(emit, sizes), {std::ssize(items), rank}), shared);
}

Operand unstack(Emitter& emit, Value stack) {
  const Dims item = part_of(emit.shape(stack), 1);
  return packed_from(flattened(emit, stack), table_rows(emit, emit.shape(stack)[0], item),
                     all_known(item));
}

Operand split_packed(Call& call, Value x, int64_t axis, Value lengths) {
  const Dims shape = call.shape(x);
  const Expr outer = product(part_of(shape, 0, axis));
  const Expr rows = outer * shape[axis];
  if (outer != 1) {
    // A part's rows are together in the result, from `outer` times its start on.
    const Runs runs = runs_of(call, lengths, shape[axis]);
    const Value row = call.positions(rows, 0, 1);
    const Value within = call.map(Div, {row, call.index(max(outer, 1))});
    const Value start = call.take(runs.starts, within, 0);
    const Value length = call.take(runs.lengths, within, 0);
    const Value own = call.map(Sub, {row, call.map(Mul, {start, call.index(outer)})});
    const Value above = call.map(Mul, {call.map(Div, {own, length}), call.index(shape[axis])});
    const Value source =
        call.map(Add, {call.map(Add, {above, start}), call.map(Mod, {own, length})});
    x = call.take(call.reshape(x, {rows, product(part_of(shape, axis + 1))}), source, 0);
  }
  const Value is_cut = call.map(Equal, {call.positions(std::ssize(shape), 0, 1), call.index(axis)});
  const Value table =
      call.map(Select, {is_cut, call.aligned(lengths, 0, 2), emit_sizes(call, shape)});
  PartialDims item_shape = all_known(shape);
  item_shape[axis].reset();
  return packed_from(flattened(call, x), table, item_shape);
}

Expr length_of(const Emitter& emit, const Operand& sequence) {
  return sequence.kind == Kind::Packed ? emit.shape(table_of(sequence))[0]
                                       : std::ssize(sequence.items);
}

Value item_at(Call& call, const Operand& sequence, Value position) {
  if (sequence.kind == Kind::Sequence && call.folder().constant(position)) {
    return sequence.items[index_in(call, length_of(call, sequence), position, false).value()];
  }
  const Operand packed = as_packed(call, sequence);
  if (common_shape(packed)) return call.take(stack_packed(call, packed), position, 0);
  const Value row = call.take(table_of(packed), position, 0);
  const Dims shape =
      call.folder().read(call, call.concat(with_shared_sizes(call, packed, row), 0), kAnySize);
  const Value sizes = item_sizes(call, packed);
  const Value starts = call.map(Sub, {call.add(op::PrefixScan{Reduction::Sum, 0}, {sizes}), sizes});
  const Value sources =
      call.map(Add, {call.take(starts, position, 0), call.positions(product(shape), 0, 1)});
  return call.reshape(call.take(elements_of(packed), sources, 0), shape);
}

Operand with_item(Call& call, const Operand& sequence, Value item, std::optional<Value> position) {
  const Expr length = length_of(call, sequence);
  const Expr index = index_in(call, length, position, true);
  if (sequence.kind == Kind::Sequence && (index.is_constant() || length == 0)) {
    Values items = sequence.items;
    items.insert(items.begin() + index.constant().value_or(0), item);
    return Operand::sequence(items);
  }
  const Operand packed = as_packed(call, sequence);
  const Value elements = elements_of(packed);
  const Operand added = pack(call, {item}, call.dtype(elements), std::ssize(packed.item_shape));
  const Expr start = index == length ? call.shape(elements)[0]
                                     : call.read_size(count_elements(call, packed, 0, index));
  return packed_from(spliced(call, elements, start, 0, {elements_of(added)}),
                     spliced(call, table_of(packed), index, 0, {table_of(added)}),
                     shared_sizes(packed.item_shape, added.item_shape));
}

Operand without_item(Call& call, const Operand& sequence, std::optional<Value> position) {
  const Expr index = index_in(call, length_of(call, sequence), position, false);
  if (sequence.kind == Kind::Sequence && index.is_constant()) {
    Values items = sequence.items;
    items.erase(items.begin() + index.value());
    return Operand::sequence(items);
  }
  const Operand packed = as_packed(call, sequence);
  const Value counts = call.concat(
      {count_elements(call, packed, 0, index), count_elements(call, packed, index, index + 1)}, 0);
  const Dims span = call.folder().read(call, counts, kAnySize);
  return packed_from(spliced(call, elements_of(packed), span[0], span[1], {}),
                     spliced(call, table_of(packed), index, 1, {}), packed.item_shape);
}

Value stack_packed(Call& call, const Operand& sequence) {
  const std::optional<Dims> known = common_shape(sequence);
  const Dims shape = known ? *known : read_joined_shape(call, sequence, std::nullopt);
  return call.reshape(elements_of(sequence), joined({{length_of(call, sequence)}, shape}));
}

Value concat_packed(Call& call, const Operand& sequence, int64_t axis) {
  if (common_shape(sequence)) return concat_stacked(call, stack_packed(call, sequence), axis);
  const Dims shape = read_joined_shape(call, sequence, axis);
  const Expr outer = product(part_of(shape, 0, axis));
  if (outer == 1) return call.reshape(elements_of(sequence), shape);
  const Value lengths = call.squeeze(call.slice(table_of(sequence), 1, axis, 1), {1});
  const Runs runs = runs_of(call, lengths, shape[axis]);
  const Value first = call.map(Add, {call.map(Mul, {runs.starts, call.index(outer - 1)}),
                                     call.positions(shape[axis], 0, 1)});
  const Value sources =
      call.map(Add, {first, call.map(Mul, {call.positions(outer, 0, 2), runs.lengths})});
  const Value rows =
      call.reshape(elements_of(sequence), {outer * shape[axis], product(part_of(shape, axis + 1))});
  return call.reshape(call.take(rows, sources, 0), shape);
}

}  // namespace tenon::importer
