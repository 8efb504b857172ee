// Appends nodes to a Graph with NumPy's conveniences: broadcasting, and no-ops left out.
#pragma once

#include "ir/graph.h"

namespace tenon {

class Emitter {
 public:
  explicit Emitter(Graph& graph) : graph_(&graph) {}

  Graph& graph() const { return *graph_; }
  /// Copies, since emitting moves the graph's nodes.
  Dims shape(Value value) const { return graph_->shape(value); }
  DType dtype(Value value) const { return graph_->dtype(value); }
  int64_t rank(Value value) const { return graph_->type(value).rank(); }

  /// Every node and check made from here on carries these.
  Origins origins;

  Value add(Operator operation, Values inputs);
  void require(Expr condition, std::string message, Dims values = {});

  Value constant(Tensor tensor);
  /// A constant of rank 0.
  Value scalar(DType dtype, double value);
  /// A value of rank 0 that holds `size` as `dtype`.
  Value size_as(DType dtype, Expr size);

  /// Broadcasts the operands against each other.
  Value map(Function function, Values operands);
  /// The literal takes `x`'s type.
  Value map(Function function, Value x, double literal);
  Value cast(Value x, DType to);
  Value reshape(Value x, Dims shape);
  Value transpose(Value x, Ints permutation);
  /// Adds leading axes where `shape` has more.
  Value broadcast(Value x, const Dims& shape);
  Value slice(Value x, int64_t axis, Expr start, Expr size, int64_t step = 1);
  Value reduce(Reduction reduction, Value x, Ints axes);
  /// NumPy's matmul: vectors are promoted, and batch axes broadcast.
  Value matmul(Value a, Value b);

 private:
  Graph* graph_;
};

/// The shape that NumPy's rule gives. Whether the sizes fit is checked by the Broadcast to it.
Dims broadcast_shape(const Dims& a, const Dims& b);

}  // namespace tenon
