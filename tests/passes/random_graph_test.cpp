// Rules meet in ways that nobody writes down, so these graphs are drawn from a seed.
#include <algorithm>
#include <array>
#include <numeric>
#include <random>

#include "ir/emitter.h"
#include "passes/rewriting.h"
#include "reference/evaluator.h"

namespace tenon::test {
namespace {

using enum Function;

class GraphMaker {
 public:
  explicit GraphMaker(unsigned seed) : random_(seed) {}

  Graph make() {
    const std::array<Expr, 5> sizes{1, 2, 4, Expr::symbol("m", {0, 4}), Expr::symbol("n", {1, 4})};
    Values values{graph_.add_input("x", {DType::F32, {sizes[3], sizes[4], 2}})};
    values.push_back(graph_.add_input("y", {DType::F32, {pick(sizes), pick(sizes), pick(sizes)}}));
    values.push_back(weights({2, 1, 4}));
    for (int step = 0; step < 14; ++step) {
      values.push_back(follow(below(4) == 0 ? pick(values) : values.back(), pick(sizes)));
      if (below(5) == 0) graph_.add_output(text("early{}", step), values.back());
    }
    graph_.add_output("last", values.back());
    return graph_;
  }

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }

  template <class List>
  typename List::value_type pick(const List& list) {
    return list[below(std::ssize(list))];
  }

  Value weights(const Ints& shape) {
    return emit_.constant(random_tensor(DType::F32, shape, random_()));
  }

  Value follow(Value x, Expr size) {
    const int64_t axis = below(emit_.rank(x));
    const Expr length = emit_.shape(x)[axis];
    const bool is_small = product(emit_.shape(x)).range().max <= 256;
    // clang-format off
    switch (below(11)) {
      case 0: return transposed(x);
      case 1: case 2: return reshaped(x, axis);
      case 3: return is_small ? repeated(x, axis, size) : x;
      case 4: return sliced(x, axis);
      case 5: return gathered(x, axis);
      case 6: return is_small ? emit_.add(op::Concat{axis}, {x, arithmetic(x)}) : x;
      case 7: return length.range().min > 0 ? emit_.reduce(Reduction::Max, x, {axis}) : x;
      case 8: return siblings(x);
      default: return arithmetic(x);
    }
    // clang-format on
  }

  Value transposed(Value x) {
    Ints permutation(emit_.rank(x));
    std::iota(permutation.begin(), permutation.end(), 0);
    for (int64_t& axis : permutation) std::swap(axis, permutation[below(emit_.rank(x))]);
    return emit_.transpose(x, permutation);
  }

  Value reshaped(Value x, int64_t axis) {
    Dims shape = emit_.shape(x);
    const Expr factor = pick(Dims{1, 2, 2, Expr::symbol("n", {1, 4})});
    if (axis > 0 && (shape.size() > 4 || below(2) == 0)) {
      shape[axis - 1] = shape[axis - 1] * shape[axis];
      shape.erase(shape.begin() + axis);
    } else if (mod(shape[axis], factor) == 0) {
      shape[axis] = floor_div(shape[axis], factor);
      shape.insert(shape.begin() + axis + below(2), factor);
    }
    return emit_.reshape(x, shape);
  }

  Value repeated(Value x, int64_t axis, Expr size) {
    Dims shape = emit_.shape(x);
    shape.insert(shape.begin() + axis, 1);
    x = emit_.reshape(x, shape);
    shape[axis] = size;
    return emit_.broadcast(x, shape);
  }

  Value sliced(Value x, int64_t axis) {
    const Expr length = emit_.shape(x)[axis];
    const int64_t step = pick(Ints{1, 2, -1});
    if (step < 0) return emit_.slice(x, axis, length - 1, length, step);
    return emit_.slice(x, axis, step == 1 ? floor_div(length, 2) : 0, ceil_div(length, 2), step);
  }

  /// Forwards or backwards, counted from either end, or unevenly.
  Value gathered(Value x, int64_t axis) {
    const Dims shape = emit_.shape(x);
    const Value length = emit_.size_as(DType::I64, shape[axis]);
    Value indices = emit_.add(op::Iota{shape[axis]}, {});
    if (below(4) == 0) indices = emit_.map(Min, indices, 1);
    if (below(2) == 0) indices = emit_.map(Sub, {indices, length});
    if (below(2) == 0) indices = emit_.map(Sub, emit_.map(Neg, {indices}), 1);
    Dims along(shape.size(), 1);
    along[axis] = shape[axis];
    op::Gather gather{Ints(shape.size())};
    std::iota(gather.sources.begin(), gather.sources.end(), 0);
    gather.sources[axis] = op::Gather::kIndexed;
    return emit_.add(gather, {x, emit_.broadcast(emit_.reshape(indices, along), shape)});
  }

  Value arithmetic(Value x) {
    if (below(4) == 0) return emit_.map(pick(std::array{Neg, Relu, Tanh}), {x});
    Ints shape;
    for (const Expr size : emit_.shape(x)) {
      shape.push_back(below(2) == 0 ? size.constant().value_or(1) : 1);
    }
    const Value literal = emit_.scalar(DType::F32, pick(std::array{0.0, 1.0, 0.5}));
    Values operands{x, below(2) == 0 ? literal : weights(shape)};
    if (below(2) == 0) std::swap(operands[0], operands[1]);
    return emit_.map(pick(std::array{Add, Sub, Mul, Max}), operands);
  }

  Value siblings(Value x) {
    const std::optional<int64_t> depth = emit_.shape(x).back().constant();
    if (emit_.rank(x) < 2 || !depth) return x;
    Values parts;
    for (const int64_t columns : {1, 2}) {
      parts.push_back(emit_.matmul(x, weights({*depth, columns})));
      while (below(2) == 0) parts.back() = arithmetic(parts.back());
    }
    return emit_.add(op::Concat{emit_.rank(x) - 1}, parts);
  }

  std::mt19937 random_;
  Graph graph_;
  Emitter emit_{graph_};
};

TEST(RandomGraphs, KeepTheirValuesAtEverySize) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const Graph graph = GraphMaker(seed).make();
    const Graph single = optimize(graph, {.fusion = seed % 4 != 0});
    const Graph half = optimize(graph, {.precision = Precision::Fp16});
    std::vector<Tensor> weights;
    const std::string stored = print_graph(half, &weights);
    const Graph loaded = parse_graph(stored, weights);
    verify(single);
    verify(loaded);
    for (const auto& [m, n] : {std::pair(0, 2), {1, 1}, {3, 4}}) {
      const std::vector<Tensor> inputs = random_inputs(graph, {{"m", m}, {"n", n}}, seed);
      const std::vector<Tensor> expected = reference::evaluate(graph, inputs);
      ASSERT_TRUE(are_close(reference::evaluate(single, inputs), expected)) << print_graph(graph);
      ASSERT_TRUE(are_close(reference::evaluate(loaded, inputs), expected, {2e-2, 1e-2})) << stored;
    }
  }
}

}  // namespace
}  // namespace tenon::test
