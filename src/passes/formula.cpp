#include "passes/formula.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "passes/match.h"

namespace tenon::passes {
namespace {

/// Keeps the search, and so the pass that makes it for every node, linear.
constexpr int kMostVisits = 48;

bool is_bounded(Expr e) { return e.range().min != Range{}.min && e.range().max != Range{}.max; }

/// A constant whose elements step evenly along each axis.
std::optional<Expr> progression(const Tensor& constant, const Dims& position) {
  if (constant.size() == 0 || constant.size() > kLargeConstant) return std::nullopt;
  const Ints strides = row_major_strides(constant.shape());
  if (const std::optional<Ints> at = static_sizes(position)) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < at->size(); ++axis) offset += (*at)[axis] * strides[axis];
    if (offset < 0 || offset >= constant.size()) return std::nullopt;
    return constant.at(offset).integer;
  }
  const auto element = [&](int64_t offset) { return Expr(constant.at(offset).integer); };
  Expr result = element(0);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    const int64_t size = constant.shape()[axis];
    if (size == 1) continue;
    const Expr step = element(strides[axis]) - element(0);
    for (int64_t i = 0; i < constant.size(); ++i) {
      const bool has_previous = i / strides[axis] % size != 0;
      if (has_previous && element(i) - element(i - strides[axis]) != step) return std::nullopt;
    }
    result = result + step * position[axis];
  }
  return result;
}

std::optional<Dims> before_reshape(const Dims& from, const Dims& to, const Dims& position) {
  const auto groups = regroup(from, to);
  if (!groups) return std::nullopt;
  Dims result(from.size(), 0);
  for (const AxisGroup& group : *groups) {
    if (group.from.size() != 1) return std::nullopt;
    Expr& flat = result[group.from.front()];
    for (const int64_t axis : group.to) flat = flat * to[axis] + position[axis];
  }
  return result;
}

/// Where a view reads its operand, whose shape is `from`.
std::optional<Dims> before_view(const Node& view, const Dims& from, const Dims& position) {
  if (view.is<op::Reshape>()) return before_reshape(from, view.type.shape, position);
  Dims result = position;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (const auto* transpose = view.as<op::Transpose>()) {
      result[transpose->permutation[axis]] = position[axis];
    } else if (const auto* slice = view.as<op::Slice>()) {
      result[axis] = slice->starts[axis] + position[axis] * slice->steps[axis];
    } else if (from[axis] == 1) {
      result[axis] = 0;
    } else if (from[axis] != view.type.shape[axis]) {
      return std::nullopt;  // Whether it is repeated is known only at run time.
    }
  }
  return result;
}

std::optional<Expr> applied(Function function, const Dims& operands, bool on_bools) {
  const Expr a = operands.front();
  const Expr b = operands.back();
  // What is compared must not have wrapped.
  const bool orders = is_bounded(a) && is_bounded(b);
  // clang-format off
  switch (function) {
    case Function::Neg: return -a;
    case Function::Add: return a + b;
    case Function::Sub: return a - b;
    case Function::Mul: return a * b;
    case Function::Min: if (orders) return min(a, b); break;
    case Function::Max: if (orders) return max(a, b); break;
    case Function::Equal: if (orders) return equal(a, b); break;
    case Function::Less: if (orders) return less(a, b); break;
    case Function::LessEqual: if (orders) return less_equal(a, b); break;
    case Function::Not: if (on_bools) return 1 - a; break;
    case Function::And: if (on_bools) return a * b; break;
    case Function::Select: return select(a, operands[1], b);
    default: break;
  }
  // clang-format on
  return std::nullopt;
}

std::optional<Expr> element_of(const Graph& graph, Value value, const Dims& position, int& visits) {
  const Node& node = graph.node(value);
  const DType dtype = node.type.dtype;
  if (++visits > kMostVisits || (dtype != DType::I64 && dtype != DType::Bool)) return std::nullopt;
  if (node.is<op::Iota>()) return position.front();
  if (const Tensor* constant = graph.constant(value)) return progression(*constant, position);
  if (const auto* dims = node.as<op::FromDims>()) {
    const int64_t at = position.front().constant().value_or(-1);
    return at >= 0 && at < std::ssize(dims->values) ? std::optional(dims->values[at])
                                                    : std::nullopt;
  }
  if (is_view(node)) {
    const std::optional<Dims> inner = before_view(node, graph.shape(node.inputs[0]), position);
    return inner ? element_of(graph, node.inputs[0], *inner, visits) : std::nullopt;
  }
  const auto* map = node.as<op::Map>();
  if (map == nullptr) return std::nullopt;
  Dims operands;
  for (const Value input : node.inputs) {
    const std::optional<Expr> operand = element_of(graph, input, position, visits);
    if (!operand) return std::nullopt;
    operands.push_back(*operand);
  }
  return applied(map->function, operands, dtype == DType::Bool);
}

}  // namespace

Dims any_position(const Dims& shape) {
  Dims position;
  for (const Expr size : shape) {
    position.push_back(size == 1 ? Expr(0) : Expr::index(text("i{}", position.size()), size));
  }
  return position;
}

std::optional<Expr> formula_of(const Graph& graph, Value value, const Dims& position) {
  int visits = 0;
  try {
    return element_of(graph, value, position, visits);
  } catch (const Error& error) {
    if (error.fault() != Fault::Input) throw;
    return std::nullopt;  // An expression overflowed, where the tensor would wrap.
  }
}

std::optional<std::vector<AxisGroup>> regroup(const Dims& from, const Dims& to) {
  if (product(from) != product(to) || product(from) == 0) return std::nullopt;
  std::vector<AxisGroup> groups;
  AxisGroup open;
  Expr wanted = 1;
  int64_t next = 0;
  for (int64_t axis = 0; axis < std::ssize(from); ++axis) {
    if (from[axis] == 1) continue;
    open.from.push_back(axis);
    wanted = wanted * from[axis];
    open.to.clear();
    Expr found = 1;
    int64_t end = next;
    for (; end < std::ssize(to) && found != wanted; ++end) {
      if (to[end] != 1) open.to.push_back(end);
      found = found * to[end];
    }
    if (found != wanted) continue;
    groups.push_back(std::exchange(open, {}));
    wanted = 1;
    next = end;
  }
  const bool covers = std::all_of(to.begin() + next, to.end(), [](Expr size) { return size == 1; });
  return covers && open.from.empty() ? std::optional(groups) : std::nullopt;
}

}  // namespace tenon::passes
