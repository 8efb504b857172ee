// What the small tensors of a graph under construction contain: constants, or expressions in the
// inputs' sizes. It works on Graph operators, so no importer of an ONNX operator has to fold.
#pragma once

#include "ir/emitter.h"
#include "onnx/fraction.h"

namespace tenon::importer {

class Folder {
 public:
  explicit Folder(Graph& graph) : graph_(&graph) {}

  std::optional<Tensor> constant(Value value);
  /// In row-major order. Bools are 0 or 1.
  std::optional<Fractions> contents(Value value);
  /// For integers and bools whose contents are known, a value that states them directly.
  Value simplest(Emitter& emit, Value value);

 private:
  using Known = std::variant<std::monostate, Tensor, Fractions>;

  /// Folds the nodes added since the last call.
  const Known& known(Value value);
  Known fold(const Node& node);
  std::optional<Tensor> fold_constants(const Node& node);
  std::optional<Fractions> fold_sizes(const Node& node);
  std::optional<Fractions> fold_rounded_product(const Node& node);
  std::optional<Fractions> fold_movement(const Node& node);

  Graph* graph_;
  std::vector<Known> known_;
};

/// The int64 vector of `values`: a constant where it can be.
Value emit_sizes(Emitter& emit, const Dims& values);

}  // namespace tenon::importer
