// Where values lie: their buffers, and the views that movement operators make of those.
#pragma once

#include <map>
#include <set>

#include "fusion/indexing.h"

namespace tenon {

class Storage {
 public:
  Storage(const Graph& graph, Program& program) : graph_(graph), program_(program) {}

  const Graph& graph() const { return graph_; }
  Program& program() { return program_; }

  /// A new dense buffer.
  View allocate(const TensorType& type, const AxisOrder& order, Buffer::Role role);
  void assign(Value value, View view) { views_.insert_or_assign(value, std::move(view)); }
  /// Null for a value that is not in memory. A constant gets its buffer when first asked for.
  const View* find(Value value);
  /// A constant in a buffer of its own, in `order`.
  View repacked(Value constant, const AxisOrder& order);

  /// `value`, reshaped to `shape`, as a strided view of what is in memory, if it is one.
  /// Notes the view operators on the way in `visited`.
  std::optional<View> view_of(Value value, const Dims& shape, std::set<Value>& visited);

  /// The same, were `base` to lie in `order`.
  std::optional<View> view_if(Value base, const AxisOrder& order, Value value, const Dims& shape);

 private:
  const Graph& graph_;
  Program& program_;
  std::map<Value, View> views_;
};

}  // namespace tenon
