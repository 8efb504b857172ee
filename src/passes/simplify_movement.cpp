// The simplifier's rules for operators that move elements. Chains merge, and a Broadcast goes
// last, so that whatever comes before it works on the small side.
#include <algorithm>

#include "passes/formula.h"
#include "passes/simplifier.h"

namespace tenon::passes {
namespace {

template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Ints& permutation) {
  std::vector<T> result;
  for (const int64_t axis : permutation) result.push_back(items[axis]);
  return result;
}

bool takes_whole_axis(const op::Slice& slice, size_t axis, Expr size) {
  return slice.starts[axis] == 0 && slice.shape[axis] == size &&
         (slice.steps[axis] == 1 || size == 1);
}

}  // namespace

Simplifier::Answer Simplifier::rule(const op::Reshape& node, const Values& inputs) {
  const Value x = inputs[0];
  if (graph_.shape(x) == node.shape) return x;
  if (producer<op::Reshape>(x)) return reshape(absorb(x), node.shape);
  if (producer<op::Broadcast>(x)) return reshape_before_broadcast(x, node.shape);
  if (producer<op::Transpose>(x) && producer<op::Reshape>(operand(x))) {
    return split_before_transpose(x, node.shape);
  }
  return std::nullopt;
}

/// Works unless the reshape mixes repeated axes with others.
Simplifier::Answer Simplifier::reshape_before_broadcast(Value x, const Dims& shape) {
  const Dims whole = graph_.shape(x);
  const Dims small = graph_.shape(operand(x));
  Dims target(shape.size(), 1);
  if (product(small) == 1) return broadcast(reshape(operand(x), target), shape);
  const auto groups = regroup(whole, shape);
  if (!groups) return std::nullopt;
  for (const AxisGroup& group : *groups) {
    const Dims own = permuted(small, group.from);
    if (group.from.size() == 1 && group.to.size() == 1) {
      target[group.to.front()] = own.front();
    } else if (own == permuted(whole, group.from)) {
      for (const int64_t axis : group.to) target[axis] = shape[axis];
    } else if (product(own) != 1) {
      return std::nullopt;
    }
  }
  return broadcast(reshape(operand(x), target), shape);
}

/// A reshape that only splits axes can go before the transpose, where it meets the other reshape.
/// Exporters transpose attention's keys this way, with batch and heads merged for the moment.
Simplifier::Answer Simplifier::split_before_transpose(Value x, const Dims& shape) {
  const auto groups = regroup(graph_.shape(x), shape);
  if (!groups || groups->empty()) return std::nullopt;
  const Ints permutation = graph_.node(x).as<op::Transpose>()->permutation;
  // For each axis of the operand, the result's axes that it becomes, with the unit axes near them.
  std::vector<Ints> pieces(permutation.size());
  int64_t next = 0;
  for (const AxisGroup& group : *groups) {
    if (group.from.size() != 1) return std::nullopt;
    const int64_t end = &group == &groups->back() ? std::ssize(shape) : group.to.back() + 1;
    while (next < end) pieces[permutation[group.from.front()]].push_back(next++);
  }
  Dims split;
  op::Transpose transpose{Ints(shape.size())};
  for (const Ints& axes : pieces) {
    for (const int64_t axis : axes) {
      transpose.permutation[axis] = std::ssize(split);
      split.push_back(shape[axis]);
    }
  }
  return make(transpose, {reshape(absorb(x), split)});
}

Simplifier::Answer Simplifier::rule(const op::Transpose& node, const Values& inputs) {
  const Value x = inputs[0];
  const Dims result = permuted(shape(x), node.permutation);
  if (const auto inner = producer<op::Transpose>(x)) {
    return make(op::Transpose{permuted(inner->permutation, node.permutation)}, {absorb(x)});
  }
  if (producer<op::Broadcast>(x)) return broadcast(make(node, {operand(x)}), result);
  Ints moved = node.permutation;
  std::erase_if(moved, [&](int64_t axis) { return graph_.shape(x)[axis] == 1; });
  return std::ranges::is_sorted(moved) ? Answer(reshape(x, result)) : std::nullopt;
}

Simplifier::Answer Simplifier::rule(const op::Broadcast& node, const Values& inputs) {
  const Value x = inputs[0];
  if (graph_.shape(x) == node.shape) return x;
  if (producer<op::Broadcast>(x)) return broadcast(absorb(x), node.shape);
  return std::nullopt;
}

Simplifier::Answer Simplifier::rule(const op::Slice& node, const Values& inputs) {
  const Value x = inputs[0];
  bool takes_all = true;
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    takes_all &= takes_whole_axis(node, axis, graph_.shape(x)[axis]);
  }
  if (takes_all) return x;
  if (const auto element = static_sizes(node.shape) ? std::nullopt : uniform(x)) {
    return splat(*element, node.shape);
  }
  if (producer<op::Broadcast>(x)) return slice_before_broadcast(x, node);
  if (producer<op::Concat>(x)) return slice_of_one_part(x, node);
  std::optional<op::Slice> merged = producer<op::Slice>(x);
  if (!merged) return std::nullopt;
  // A step may be near the limit of int64 where at most one element is taken.
  const auto is_vast = [](int64_t step) { return step > INT32_MAX || step < INT32_MIN; };
  if (std::ranges::any_of(node.steps, is_vast) || std::ranges::any_of(merged->steps, is_vast)) {
    return std::nullopt;
  }
  for (size_t axis = 0; axis < node.shape.size(); ++axis) {
    merged->starts[axis] = merged->starts[axis] + node.starts[axis] * merged->steps[axis];
    merged->steps[axis] *= node.steps[axis];
  }
  merged->shape = node.shape;
  return make(*merged, {absorb(x)});
}

Simplifier::Answer Simplifier::slice_before_broadcast(Value x, op::Slice slice) {
  const Dims result = slice.shape;
  for (size_t axis = 0; axis < result.size(); ++axis) {
    const Expr whole = graph_.shape(x)[axis];
    const Expr small = graph_.shape(operand(x))[axis];
    if (small == whole) continue;
    if (small != 1 && !takes_whole_axis(slice, axis, whole)) return std::nullopt;
    slice.starts[axis] = 0;
    slice.steps[axis] = 1;
    slice.shape[axis] = small;
  }
  return broadcast(make(slice, {operand(x)}), result);
}

Simplifier::Answer Simplifier::slice_of_one_part(Value x, op::Slice slice) {
  const int64_t axis = graph_.node(x).as<op::Concat>()->axis;
  if (slice.steps[axis] != 1) return std::nullopt;
  for (const Value part : Values(graph_.node(x).inputs)) {
    const Expr size = graph_.shape(part)[axis];
    Expr& start = slice.starts[axis];
    if (!provably_non_negative(start)) break;
    if (provably_non_negative(size - start - slice.shape[axis])) return make(slice, {part});
    start = start - size;
  }
  return std::nullopt;
}

Simplifier::Answer Simplifier::rule(const op::Pad& node, const Values& inputs) {
  const Dims none(node.before.size(), 0);
  return node.before == none && node.after == none ? Answer(inputs[0]) : std::nullopt;
}

Simplifier::Answer Simplifier::rule(const op::Concat& node, const Values& inputs) {
  Values parts = inputs;
  std::erase_if(parts, [&](Value part) { return graph_.shape(part)[node.axis] == 0; });
  if (parts.size() <= 1) return parts.empty() ? inputs.front() : parts.front();
  return parts.size() < inputs.size() ? Answer(make(node, parts)) : std::nullopt;
}

}  // namespace tenon::passes
