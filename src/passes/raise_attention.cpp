// Finds `matmul(softmax(scores), v)`, where the scores are a matrix product that has been scaled,
// masked and reshaped in any order. Undoing the keys' transposition is left to the simplifier.
#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/rewriter.h"
#include "passes/match.h"
#include "passes/passes.h"

namespace tenon::passes {
namespace {

using enum Function;

/// Bounds the search for the product behind the scores.
constexpr int kMostSteps = 8;
/// The mildest fill that models use to mean "masked". Softmax gives it a weight of exactly 0.
constexpr double kMildestFill = -1e4;

bool have_same_matrices(const Dims& a, const Dims& b) {
  return a.size() >= 2 && b.size() >= 2 && std::equal(a.end() - 2, a.end(), b.end() - 2);
}

/// The operand of a node that only regroups batch axes, or converts between float16 and float32.
std::optional<Value> repackaged(const Graph& graph, Value value) {
  const Node& node = graph.node(value);
  if (!node.is<op::Reshape, op::Cast>()) return std::nullopt;
  const TensorType& operand = graph.type(node.inputs[0]);
  const bool qualifies = have_same_matrices(node.type.shape, operand.shape) &&
                         compute_type(operand.dtype) == compute_type(node.type.dtype);
  return qualifies ? std::optional(node.inputs[0]) : std::nullopt;
}

/// A Broadcast that repeats nothing unless a dynamic size turns out 1. Scores get one where the
/// model gives the mask's axes other names than those of the tokens.
bool may_be_identity(const Graph& graph, Value value) {
  const Node& node = graph.node(value);
  return node.is<op::Broadcast>() &&
         std::ranges::equal(graph.shape(node.inputs[0]), node.type.shape,
                            [](Expr from, Expr to) { return from == to || from != 1; });
}

/// `shape` with another matrix on its last two axes.
Dims with_matrix(Dims shape, Expr rows, Expr columns) {
  shape.end()[-2] = rows;
  shape.back() = columns;
  return shape;
}

/// The operands of `value` that may carry the scores.
Values carriers(const Graph& graph, Value value) {
  if (may_be_identity(graph, value)) return graph.node(value).inputs;
  if (const std::optional<Value> operand = repackaged(graph, value)) return {*operand};
  if (const std::optional<Scaled> scaled = as_scaled(graph, value)) return {scaled->value};
  if (const auto choice = operands_of(graph, value, Select)) {
    if (literal_of(graph, (*choice)[2])) return {(*choice)[1]};
    if (literal_of(graph, (*choice)[1])) return {(*choice)[2]};
  }
  if (const auto difference = operands_of(graph, value, Sub)) return {difference->front()};
  return operands_of(graph, value, Add).value_or(Values{});
}

/// The nodes from a product of two equally batched matrices, which is no dense layer, to `value`.
std::optional<Values> path_from_product(const Graph& graph, Value value, int steps = 0) {
  const Node& node = graph.node(value);
  if (node.is<op::MatMul>() && graph.type(node.inputs[1]).rank() == node.type.rank() &&
      graph.constant(node.inputs[1]) == nullptr) {
    return Values{value};
  }
  if (steps == kMostSteps) return std::nullopt;
  for (const Value carrier : carriers(graph, value)) {
    if (std::optional<Values> path = path_from_product(graph, carrier, steps + 1)) {
      path->push_back(value);
      return path;
    }
  }
  return std::nullopt;
}

class AttentionRaiser {
 public:
  AttentionRaiser(Rewriter& rewriter, Reporter& reporter, Value root)
      : rewriter_(rewriter), graph_(rewriter.source()), reporter_(reporter), root_(root) {}

  std::optional<Value> raise() {
    const std::optional<Value> softmax = find_softmax();
    if (!softmax) return std::nullopt;
    std::optional<Values> path = path_from_product(graph_, graph_.node(*softmax).inputs[0]);
    if (path) scores_ = std::move(*path);
    if (const std::string_view problem = obstacle(*softmax); !problem.empty()) {
      return decline(reporter_, "attention", graph_, *softmax, problem);
    }
    return emit();
  }

 private:
  std::optional<Value> find_softmax() {
    for (Value value = graph_.node(root_).inputs[0];;) {
      weights_.push_back(value);
      if (graph_.node(value).is<op::Softmax>()) return value;
      if (const std::optional<Value> operand = repackaged(graph_, value)) {
        value = *operand;
        continue;
      }
      // The guard `select(is_nan(p), 0, p)`, which clears the rows that are masked throughout.
      const auto guard = operands_of(graph_, value, Select);
      if (!guard || literal_of(graph_, (*guard)[1]) != 0 ||
          operands_of(graph_, (*guard)[0], IsNan) != Values{(*guard)[2]}) {
        return std::nullopt;
      }
      attention_.zero_masked_rows = true;
      weights_.push_back((*guard)[0]);
      value = (*guard)[2];
    }
  }

  std::string_view obstacle(Value softmax) const {
    const Node& root = graph_.node(root_);
    if (graph_.node(softmax).as<op::Softmax>()->axis != graph_.type(softmax).rank() - 1) {
      return "the softmax is not over the keys";
    }
    if (scores_.empty()) return "the scores are not a scaled and masked matrix product";
    if (graph_.type(root.inputs[1]).rank() != root.type.rank()) {
      return "the values have no batch axes";
    }
    if (graph_.dtype(scores_.front()) != root.type.dtype) return "the element types differ";
    if (is_read_elsewhere()) return "the scores or the weights are also read by something else";
    for (const Value step : scores_) {
      if (byte_size(graph_.dtype(step)) < byte_size(root.type.dtype))
        return "the scores are rounded";
      const std::optional<Scaled> scaled = as_scaled(graph_, step);
      if (scaled && !is_usable(scaled->factor)) return "the scale is not a positive number";
      // Masking by addition is the same only where the fill swamps the score. A lone mask can be
      // given a fill that does; among several, the fills compete and must stay as they are.
      if (!(fill_of(step).value_or(kMaskedScore) <= (masks() == 1 ? kMildestFill : kMaskedScore))) {
        return "masked scores are replaced by a number that is not low enough";
      }
    }
    return {};
  }

  static bool is_usable(double factor) { return factor > 0 && std::isfinite(factor); }

  std::optional<double> fill_of(Value step) const {
    const auto choice = operands_of(graph_, step, Select);
    if (!choice) return std::nullopt;
    const std::optional<double> otherwise = literal_of(graph_, (*choice)[2]);
    return otherwise ? otherwise : literal_of(graph_, (*choice)[1]);
  }

  /// The steps that add to the scores or replace some, and any scaling after such a step.
  int masks() const {
    int count = 0;
    for (const Value step : scores_) {
      if (graph_.node(step).is<op::Map>() && (count > 0 || !as_scaled(graph_, step))) ++count;
    }
    return count;
  }

  Values members() const {
    Values all = scores_;
    all.insert(all.end(), weights_.rbegin(), weights_.rend());
    return all;
  }

  bool is_read_elsewhere() const {
    const Values all = members();
    const auto is_outside = [&](Value user) {
      return user != root_ && std::ranges::count(all, user) == 0;
    };
    return std::ranges::any_of(all, [&](Value member) {
      return rewriter_.uses().is_output(member) ||
             std::ranges::any_of(rewriter_.uses().users(member), is_outside);
    });
  }

  Value emit() {
    rewriter_.origins.clear();
    const Values& factors = graph_.node(scores_.front()).inputs;
    Value queries = unscaled(factors[0]);
    Value transposed_keys = unscaled(factors[1]);
    broadcast_like_scores(queries, transposed_keys);
    const std::optional<Value> bias = gather_bias();
    for (const Value member : members()) rewriter_.absorb(member);
    rewriter_.absorb(root_);

    // The views around the Attention do no ONNX node's work, and may end up in other steps.
    const Origins origins = std::exchange(rewriter_.origins, {});
    const Dims batch = batch_and_heads(queries);
    const auto by_heads = [&](Value matrices) {
      const Dims shape = rewriter_.shape(matrices);
      return rewriter_.reshape(matrices, {batch[0], batch[1], shape.end()[-2], shape.back()});
    };
    // The second product only runs with one key for each value, so that size serves for both.
    const Value values = by_heads(rewriter_.mapped(graph_.node(root_).inputs[1]));
    const auto per_value = [&](Value matrices) {
      Dims shape = rewriter_.shape(matrices);
      shape.back() = rewriter_.shape(values)[2];
      return by_heads(rewriter_.broadcast(matrices, shape));
    };
    Values inputs{by_heads(queries), rewriter_.transpose(per_value(transposed_keys), {0, 1, 3, 2}),
                  values};
    if (bias) inputs.push_back(per_value(*bias));
    return rewriter_.reshape(rewriter_.graph().add(attention_, inputs, origins),
                             graph_.shape(root_));
  }

  /// `value` without the literal factors among its views, which go into the scale.
  Value unscaled(Value value) {
    const Node& node = graph_.node(value);
    if (!rewriter_.uses().only_user(value)) return rewriter_.mapped(value);
    if (const auto scaled = as_scaled(graph_, value); scaled && is_usable(scaled->factor)) {
      attention_.scale *= scaled->factor;
      rewriter_.absorb(value);
      return unscaled(scaled->value);
    }
    if (!is_view(node)) return rewriter_.mapped(value);
    return rewriter_.graph().add(node.operation, {unscaled(node.inputs[0])}, node.origins);
  }

  /// To repeat a product's rows, columns or matrices is to repeat those of its factors.
  void broadcast_like_scores(Value& queries, Value& transposed_keys) {
    Emitter emit(rewriter_.graph());
    const Expr depth = emit.shape(queries).back();
    for (const Value step : scores_) {
      if (!graph_.node(step).is<op::Broadcast>()) continue;
      const Dims& from = graph_.shape(graph_.node(step).inputs[0]);
      const Dims& to = graph_.shape(step);
      emit.origins = graph_.node(step).origins;
      queries = emit.broadcast(emit.reshape(queries, with_matrix(from, from.end()[-2], depth)),
                               with_matrix(to, to.end()[-2], depth));
      transposed_keys =
          emit.broadcast(emit.reshape(transposed_keys, with_matrix(from, depth, from.back())),
                         with_matrix(to, depth, to.back()));
    }
  }

  /// Replays the steps on scores of 0, which gives the bias, and collects the scale.
  std::optional<Value> gather_bias() {
    const DType dtype = compute_type(graph_.dtype(root_));
    Emitter emit(rewriter_.graph());
    std::optional<Value> bias;
    for (size_t i = 1; i < scores_.size(); ++i) {
      const Node& step = graph_.node(scores_[i]);
      const auto is_scores = [&](size_t slot) { return step.inputs[slot] == scores_[i - 1]; };
      const auto other = [&] {
        return emit.cast(rewriter_.mapped(step.inputs[is_scores(0) ? 1 : 0]), dtype);
      };
      emit.origins = step.origins;
      if (const std::optional<Scaled> scaled = as_scaled(graph_, scores_[i])) {
        attention_.scale *= scaled->factor;
        if (bias) bias = emit.map(Mul, *bias, scaled->factor);
      } else if (const std::optional<double> fill = fill_of(scores_[i])) {
        const Value kept = bias ? *bias : emit.scalar(dtype, 0);
        const Value masked = emit.scalar(dtype, std::min(*fill, kMaskedScore));
        bias = emit.map(Select, {rewriter_.mapped(step.inputs[0]), is_scores(1) ? kept : masked,
                                 is_scores(1) ? masked : kept});
      } else if (const auto* map = step.as<op::Map>()) {
        const Value term = map->function == Sub ? emit.map(Neg, {other()}) : other();
        bias = bias ? emit.map(Add, {*bias, term}) : term;
      } else if (bias) {
        bias = step.is<op::Broadcast>() ? emit.broadcast(*bias, step.type.shape)
                                        : emit.reshape(*bias, step.type.shape);
      }
    }
    return bias;
  }

  /// Where a model has merged these two axes, parting them again keeps its operands views.
  Dims batch_and_heads(Value queries) const {
    const Node& node = rewriter_.graph().node(queries);
    const Dims& own = node.type.shape;
    const Expr total = product(std::span(own).first(own.size() - 2));
    std::vector<Dims> shapes{own};
    if (node.is<op::Reshape>()) shapes.push_back(rewriter_.shape(node.inputs[0]));
    for (const Value step : scores_) shapes.push_back(graph_.shape(step));
    for (const Dims& shape : shapes) {
      if (shape.size() == 4 && shape[0] * shape[1] == total) return {shape[0], shape[1]};
    }
    if (own.size() < 4) return {total, 1};
    return {product(std::span(own).first(own.size() - 3)), own.end()[-3]};
  }

  Rewriter& rewriter_;
  const Graph& graph_;
  Reporter& reporter_;
  Value root_;
  /// From the first product to the softmax's operand.
  Values scores_;
  /// From the second product's operand back to the softmax.
  Values weights_;
  op::Attention attention_;
};

}  // namespace

Graph raise_attention(const Graph& graph, Reporter& reporter) {
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    if (!graph.node(value).is<op::MatMul>()) return std::nullopt;
    return AttentionRaiser(rewriter, reporter, value).raise();
  });
}

}  // namespace tenon::passes
