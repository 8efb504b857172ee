// An ONNX model in plain structs, so that only the files under proto/ need protobuf.
#pragma once

#include <map>
#include <variant>

#include "base/type_codes.h"
#include "onnx/importer.h"

namespace tenon::importer {

struct Body;

/// Valid ONNX that Tenon has no form for, such as a tensor of strings. Only a use of it is an
/// error.
struct Unreadable {
  std::string what;
};

/// In a function's body: the caller's attribute of this name.
struct AttributeReference {
  std::string name;
};

using Attribute =
    std::variant<int64_t, double, std::string, Ints, std::vector<double>, std::vector<std::string>,
                 Tensor, std::shared_ptr<const Body>, AttributeReference, Unreadable>;
using Attributes = std::map<std::string, Attribute, std::less<>>;
using Names = std::vector<std::string>;
/// By domain. The default domain is always "".
using Opsets = std::map<std::string, int64_t>;

struct ModelNode {
  /// Never empty, and unique in its graph and that graph's subgraphs.
  std::string name;
  std::string domain;
  std::string op;
  std::string overload;
  /// An empty name stands for an optional input or output that is left out.
  Names inputs;
  Names outputs;
  Attributes attributes;
};

/// A size, or else a name, which may be empty.
struct DeclaredAxis {
  std::optional<int64_t> size;
  std::string name;
};

struct Declared {
  std::string name;
  std::optional<DType> dtype;
  /// What it is instead, if it has no `dtype`: "a sequence", "a tensor of string".
  std::string other_type;
  std::optional<std::vector<DeclaredAxis>> shape;
};

struct Initializer {
  std::string name;
  std::variant<Tensor, Unreadable> value;
};

/// A graph, a subgraph, or the nodes of a function.
struct Body {
  /// Without those that have an initializer.
  std::vector<Declared> inputs;
  std::vector<Declared> outputs;
  std::vector<Initializer> initializers;
  /// Producers come before their readers.
  std::vector<ModelNode> nodes;
  /// The tensors that it reads from the graphs around it.
  Names captures;
  /// Its `value_info`: what the model says of the tensors between its nodes.
  std::vector<Declared> annotations;
};

struct Definition {
  std::string domain;
  std::string name;
  std::string overload;
  Opsets opsets;
  Names attributes;
  Attributes defaults;
  Body body;
};

struct Model {
  std::string producer;
  int64_t ir_version = 0;
  Opsets opsets;
  Body graph;
  std::vector<Definition> functions;
};

/// Reads protobuf, or ONNX's text syntax from a file whose name ends in `.onnxtxt`. External data
/// lies in its folder, or under `allowed_folder`.
Model read_model(const std::string& path, const std::string& allowed_folder = "");
/// From protobuf in memory. `label` stands for a path. With no `folder`, external data is refused.
Model parse_model(const std::string& label, std::string_view bytes, const std::string& folder);

/// Those of a model, as protobuf or text, or bare ones in ONNX's text syntax. Nothing if the file
/// is neither text nor a model.
std::optional<std::vector<Definition>> read_functions(const std::string& path);

/// Sorts the nodes, moving as few as it can, and finds the captures. Throws on a cycle, and on a
/// tensor that is made twice.
void arrange(Body& body);

/// Throws what is wrong with a file, with these contents, from which no model could be read.
[[noreturn]] void reject_file(const std::string& path, std::string_view contents, bool parsed);

/// A node of a function's body, for one call: a reference becomes the attribute that it names among
/// `arguments`, and is left out if there is none. With null, references stay.
ModelNode with_arguments(ModelNode node, const Attributes* arguments);

/// `Op`, or `domain::Op` outside the default domain.
std::string qualified(std::string_view domain, std::string_view op);

std::string name_of_type_code(int64_t code);
std::vector<const Body*> subgraphs(const ModelNode& node);

}  // namespace tenon::importer
