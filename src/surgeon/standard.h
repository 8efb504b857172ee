// What libonnx knows of the standard's operators, as far as edits need it.
#pragma once

#include "surgeon/model.h"

namespace tenon::surgeon {

/// One operator as one opset defines it.
struct Signature {
  struct Input {
    std::string name;
    std::vector<DType> dtypes;
  };
  struct Parameter {
    std::string name;
    /// Its default, or else an empty value of its kind.
    AttributeValue value;
    bool has_default = false;
    bool is_required = false;
  };

  /// The last stands for all the rest of a variadic list.
  std::vector<Input> inputs;
  size_t least_inputs = 0;
  size_t most_inputs = 0;
  size_t least_outputs = 0;
  size_t most_outputs = 0;
  std::vector<Parameter> attributes;
  /// Whether the standard defines it in terms of other operators.
  bool has_definition = false;

  /// Null if it has none of that name.
  const Parameter* find(std::string_view attribute) const;
};

/// Null for an operator that this opset does not have.
const Signature* signature_of(const std::string& domain, const std::string& op, int64_t opset);

/// The tensors of the main graph that libonnx's own inference finds a type for. It knows operators
/// and types that Tenon does not.
std::vector<Port> infer_by_standard(const Model& model);

}  // namespace tenon::surgeon
