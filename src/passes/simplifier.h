// Builds a graph that is simplified as it is made. Every rule sees operands that are already in
// their canonical form, and builds its answer through `make`, so one sweep finishes the job.
#pragma once

#include <unordered_map>

#include "ir/emitter.h"

namespace tenon::passes {

class Simplifier {
 public:
  Simplifier(Emitter& emit, bool fusion) : emit_(emit), graph_(emit.graph()), fusion_(fusion) {}

  /// A value equal to this node, with the emitter's origins on whatever is new.
  Value make(const Operator& operation, const Values& inputs);
  /// The same, but with no rule applied.
  Value keep(const Operator& operation, const Values& inputs);

 private:
  using Answer = std::optional<Value>;

  struct Key {
    Operator operation;
    Values inputs;
    bool operator==(const Key&) const = default;
  };
  struct KeyHash {
    size_t operator()(const Key& key) const;
  };

  // simplify.cpp
  Value share(const Operator& operation, const Values& inputs, bool applies_rules);
  Answer fold(const Operator& operation, const Values& inputs);
  template <class Op>
  Answer rule(const Op& /*operation*/, const Values& /*inputs*/) {
    return std::nullopt;
  }

  // simplify_arithmetic.cpp
  Answer rule(const op::Map& node, const Values& inputs);
  Answer rule(const op::Cast& node, const Values& inputs);
  Answer rule(const op::Reduce& node, const Values& inputs);
  Answer rule(const op::Conv& node, const Values& inputs);
  Answer rule(const op::MatMul& node, const Values& inputs);
  Answer rule(const op::Attention& node, const Values& inputs);
  Values canonical_operands(Function function, Values inputs);
  Answer map_before_broadcast(Function function, const Values& inputs);
  Answer with_literal(Function function, Value x, Scalar literal);
  Answer power(Value x, double exponent);
  Answer nested(Function function, const Values& inputs);
  Answer decided_comparison(Function function, const Values& inputs);

  // simplify_movement.cpp
  Answer rule(const op::Reshape& node, const Values& inputs);
  Answer rule(const op::Transpose& node, const Values& inputs);
  Answer rule(const op::Broadcast& node, const Values& inputs);
  Answer rule(const op::Slice& node, const Values& inputs);
  Answer rule(const op::Pad& node, const Values& inputs);
  Answer rule(const op::Concat& node, const Values& inputs);
  Answer reshape_before_broadcast(Value x, const Dims& shape);
  Answer split_before_transpose(Value x, const Dims& shape);
  Answer slice_before_broadcast(Value x, op::Slice slice);
  Answer slice_of_one_part(Value x, op::Slice slice);

  // simplify_gather.cpp
  Answer rule(const op::Gather& node, const Values& inputs);

  Value map(Function function, const Values& inputs) { return make(op::Map{function}, inputs); }
  Value reshape(Value x, Dims shape) { return make(op::Reshape{std::move(shape)}, {x}); }
  Value broadcast(Value x, Dims shape) { return make(op::Broadcast{std::move(shape)}, {x}); }
  Value splat(Scalar element, const Dims& shape);
  /// The element that a constant, or a Broadcast of one, has everywhere.
  std::optional<Scalar> uniform(Value value) const;

  // These copy, since making a node moves the graph's others.
  Dims shape(Value value) const { return graph_.shape(value); }
  Value operand(Value value) const { return graph_.node(value).inputs.front(); }
  template <class Op>
  std::optional<Op> producer(Value value) const {
    const Op* found = graph_.node(value).as<Op>();
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }
  /// The first operand of a node whose work the node being made takes over.
  Value absorb(Value value);

  Emitter& emit_;
  Graph& graph_;
  bool fusion_;
  std::unordered_map<Key, Value, KeyHash> made_;
};

}  // namespace tenon::passes
