// An ONNX model that can be edited, in plain structs. Copies are independent, and share weights.
//
// Each struct has a `rest`: the fields of its protobuf message that it has no member for, unknown
// ones included, as bytes. Leave it alone, and a model is saved as it was loaded.
#pragma once

#include <variant>

#include "base/tensor.h"

namespace tenon::surgeon {

using Names = std::vector<std::string>;

/// A tensor as a model stores it: in any encoding, dense or sparse, in the file or beside it.
class Weights {
 public:
  struct Stored;

  Weights(const Tensor& tensor);  // NOLINT(*-explicit-*)
  explicit Weights(std::shared_ptr<const Stored> stored) : stored_(std::move(stored)) {}

  /// Nothing for a type that Tenon has no form for, such as strings.
  std::optional<DType> dtype() const;
  Ints shape() const;
  /// Throws without a `dtype`, and if external data is missing.
  Tensor value() const;
  const Stored& stored() const { return *stored_; }

 private:
  std::shared_ptr<const Stored> stored_;
};

struct Initializer {
  std::string name;
  Weights weights;
};

/// A size, or else a name, which may be empty.
struct Axis {
  std::optional<int64_t> size;
  std::string name;
  std::string rest;
};

/// What a graph declares of an input, an output or another tensor.
struct Port {
  std::string name;
  /// Nothing if it is not declared, or is one that only `rest` can hold: strings, a sequence.
  std::optional<DType> dtype;
  /// Nothing if the rank is not declared.
  std::optional<std::vector<Axis>> shape;
  /// Whether `rest` holds such a type.
  bool has_other_type = false;
  std::string rest;
};

struct Body;

/// `std::monostate` is for subgraphs, and for the kinds that stay in `rest`.
using AttributeValue = std::variant<std::monostate, int64_t, double, std::string, Ints,
                                    std::vector<double>, Names, Weights>;

struct Attribute {
  std::string name;
  AttributeValue value;
  std::vector<Body> graphs;
  std::string rest;
};

struct Node {
  std::string name;
  std::string domain;
  std::string op;
  /// An empty name stands for an optional input or output that is left out.
  Names inputs;
  Names outputs;
  std::vector<Attribute> attributes;
  /// Which of the model's functions of one name it calls.
  std::string overload;
  /// Set by loading, if it has no name of its own: the one that Tenon gives it. It is not saved.
  std::string alias;
  std::string rest;

  /// What messages and engines call it.
  const std::string& label() const { return alias.empty() ? name : alias; }
  bool is_standard() const { return domain.empty() || domain == "ai.onnx"; }
  bool is(std::string_view standard_op) const { return op == standard_op && is_standard(); }

  /// Null if it does not have it.
  const Attribute* find(std::string_view attribute) const;
  /// Null also if it is of another kind.
  template <class Kind>
  const Kind* get(std::string_view attribute) const {
    const Attribute* found = find(attribute);
    return found != nullptr ? std::get_if<Kind>(&found->value) : nullptr;
  }
  void set(const std::string& attribute, AttributeValue value);
  void erase(std::string_view attribute);
};

/// A graph, a subgraph, or the nodes of a function. The nodes may be in any order.
struct Body {
  /// With those that have an initializer.
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Initializer> initializers;
  std::vector<Node> nodes;
  /// Its `value_info`.
  std::vector<Port> annotations;
  std::string rest;
};

struct Opset {
  std::string domain;
  int64_t version = 1;
  std::string rest;
};

using Opsets = std::vector<Opset>;

struct Function {
  std::string domain;
  std::string name;
  Opsets opsets;
  /// Its inputs and outputs have only names, and it has no initializers.
  Body body;
  std::string rest;
};

struct Model {
  /// The file that it was loaded from, beside which its external data lies.
  std::string path;
  /// Empty, or one more folder under which that data may lie.
  std::string allowed_folder;
  int64_t ir_version = 0;
  Opsets opsets;
  Body graph;
  std::vector<Function> functions;
  std::string rest;
};

/// "" and "ai.onnx" are one domain.
bool same_domain(std::string_view a, std::string_view b);
std::optional<int64_t> opset_of(const Opsets& opsets, std::string_view domain);
void set_opset(Opsets& opsets, const std::string& domain, int64_t version);

/// A declaration of exactly this type and shape.
Port port_of(std::string name, DType dtype, const Ints& shape);
/// Such as `float32[batch, 3, ?]`.
std::string describe_type(const Port& port);
/// `Op`, or `domain::Op` outside the default domain.
std::string operator_of(const Node& node);

/// To the main graph. Before IR version 4 that makes it an input too, as ONNX then required.
void add_initializer(Model& model, const std::string& name, const Tensor& value);
Node constant_node(const std::string& output, const Tensor& value);

/// Makes each node's alias its name, so that it is called the same after any edit.
void name_nodes(Model& model);

/// Calls `visit` for `body`, and then for the subgraphs of the nodes that it has by then.
template <class MaybeConstBody, class Visit>
void for_each_body(MaybeConstBody& body, const Visit& visit) {
  visit(body);
  for (auto& node : body.nodes) {
    for (auto& attribute : node.attributes) {
      for (auto& graph : attribute.graphs) for_each_body(graph, visit);
    }
  }
}

/// Calls `visit(body, opsets)` for the main graph, and for the body of each function.
template <class MaybeConstModel, class Visit>
void for_each_root(MaybeConstModel& model, const Visit& visit) {
  visit(model.graph, model.opsets);
  for (auto& function : model.functions) visit(function.body, function.opsets);
}

}  // namespace tenon::surgeon
