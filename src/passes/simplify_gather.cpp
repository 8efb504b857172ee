// A Gather whose indices step evenly is a view: a slice, split into axes, permuted and repeated.
#include <algorithm>

#include "passes/formula.h"
#include "passes/simplifier.h"

namespace tenon::passes {
namespace {

/// How one axis of the data is read: from `start`, in steps, as the result's `axes` are counted
/// through in row-major order.
struct Run {
  Expr start;
  int64_t step = 1;
  Expr length = 1;
  Ints axes;

  Expr last() const { return start + (length - 1) * step; }
};

std::optional<Run> as_run(Expr coordinate, const Dims& position, const Dims& shape) {
  Run run{coordinate};
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] == 1 || !depends_on(run.start, position[axis])) continue;
    const std::optional<Expr> stride = stride_of(run.start, position[axis]);
    if (!stride) return std::nullopt;
    if (run.axes.empty()) run.step = stride->constant().value_or(0);
    const bool is_moderate = run.step != 0 && run.step >= INT32_MIN && run.step <= INT32_MAX;
    if (!is_moderate || *stride != run.length * run.step) return std::nullopt;
    run.start = run.start - *stride * position[axis];
    run.length = run.length * shape[axis];
    run.axes.insert(run.axes.begin(), axis);
  }
  return run.start.has_index() ? std::nullopt : std::optional(run);
}

/// Nothing unless the indices are all known to count from the same end of an axis of `size`.
std::optional<Expr> from_the_front(std::optional<Expr> index, Expr size) {
  if (!index || provably_non_negative(*index)) return index;
  if (index->range().min == Range{}.min || !provably_non_negative(-1 - *index)) return std::nullopt;
  return *index + size;
}

/// One for each axis of the data.
std::optional<std::vector<Run>> runs_of(const Graph& graph, const op::Gather& gather,
                                        const Values& inputs) {
  const Dims& shape = graph.shape(inputs[1]);
  const Dims position = any_position(shape);
  std::vector<Run> runs;
  size_t next = 1;
  for (const int64_t source : gather.sources) {
    const Expr size = graph.shape(inputs[0])[runs.size()];
    const std::optional<Expr> coordinate =
        source == op::Gather::kIndexed
            ? from_the_front(formula_of(graph, inputs[next++], position), size)
            : position[source];
    const std::optional<Run> run = coordinate ? as_run(*coordinate, position, shape) : std::nullopt;
    if (!run) return std::nullopt;
    runs.push_back(*run);
  }
  return runs;
}

}  // namespace

Simplifier::Answer Simplifier::rule(const op::Gather& node, const Values& inputs) {
  const Dims result = shape(inputs[1]);
  if (product(result) == 0) return std::nullopt;
  const std::optional<std::vector<Run>> runs = runs_of(graph_, node, inputs);
  if (!runs) return std::nullopt;

  op::Slice slice;
  Ints read_axes;
  std::vector<Check> checks;
  for (const Run& run : *runs) {
    const Expr size = graph_.shape(inputs[0])[slice.shape.size()];
    const Expr low = run.step > 0 ? run.start : run.last();
    const Expr high = run.step > 0 ? run.last() : run.start;
    const Expr fits = either(equal(run.length, 0), less_equal(0, low) * less(high, size));
    if (fits == 0) return std::nullopt;  // The Gather reports it.
    checks.push_back({fits,
                      "indices {} to {} are out of range for an axis of size {}",
                      {low, high, size},
                      emit_.origins});
    slice.starts.push_back(run.start);
    slice.steps.push_back(run.step);
    slice.shape.push_back(run.length);
    read_axes.insert(read_axes.end(), run.axes.begin(), run.axes.end());
  }
  Ints ascending = read_axes;
  std::ranges::sort(ascending);
  if (std::ranges::adjacent_find(ascending) != ascending.end()) return std::nullopt;  // A diagonal.
  for (const Check& check : checks) graph_.require(check);

  Dims split;
  Dims unrepeated(result.size(), 1);
  op::Transpose transpose;
  for (size_t i = 0; i < read_axes.size(); ++i) {
    split.push_back(result[read_axes[i]]);
    unrepeated[read_axes[i]] = split.back();
    transpose.permutation.push_back(std::ranges::find(read_axes, ascending[i]) - read_axes.begin());
  }
  const Value ordered = make(transpose, {reshape(make(slice, {inputs[0]}), split)});
  return broadcast(reshape(ordered, unrepeated), result);
}

}  // namespace tenon::passes
