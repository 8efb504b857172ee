// From an ONNX file to a Graph. No ONNX or protobuf type appears here.
#pragma once

#include <map>
#include <memory>

#include "base/reporter.h"
#include "base/shape_range.h"
#include "ir/graph.h"

namespace tenon {

class PluginRegistry;
namespace importer {
struct Model;
}  // namespace importer

/// By input name.
using Profile = std::map<std::string, ShapeRange>;

struct ImportOptions {
  /// The graph is good for all of them. With none, or one that is empty, dynamic axes take any
  /// size.
  std::vector<Profile> profiles;
  const PluginRegistry* plugins = nullptr;
};

struct PluginUse {
  std::string domain;
  std::string name;
  int version = 1;
  /// The file of its kernels, if the graph calls them.
  std::string library;
};

struct Imported {
  Graph graph;
  /// The first profile's opt value of every symbol; empty without a profile.
  Bindings opt_sizes;
  /// Per input whose values the profiles bound, what stands for each element. Empty for the others.
  std::vector<Dims> input_values;
  /// The plugin operators that the model uses. Formulas are already inlined.
  std::vector<PluginUse> plugins;
};

/// All nodes of one operator that cannot be imported for one reason.
struct Unsupported {
  std::string op;
  std::string domain;
  std::vector<std::string> nodes;
  std::string reason;
  /// Known operators with similar names, or with this name in another domain.
  std::vector<std::string> near_misses;
  std::string remedy;
};

/// An input or output as the file declares it.
struct DeclaredPort {
  std::string name;
  std::optional<DType> dtype;
  /// Per axis: a number, a name, or "?". Absent if the rank is not declared.
  std::optional<std::vector<std::string>> shape;
  /// What it is instead, if it has no `dtype`: "a sequence".
  std::string other_type;
};

struct ModelSummary {
  std::string producer;
  int64_t ir_version = 0;
  std::map<std::string, int64_t> opsets;
  /// Without those that have an initializer.
  std::vector<DeclaredPort> inputs;
  std::vector<DeclaredPort> outputs;
  /// Node counts by `Op`, or `domain::Op` outside the default domain.
  std::map<std::string, int64_t> operators;
  int64_t weight_bytes = 0;
};

class OnnxModel {
 public:
  /// Says what is wrong with a file that is missing, truncated or not ONNX. External data lies in
  /// its folder, or under `allowed_folder`.
  explicit OnnxModel(const std::string& path, const std::string& allowed_folder = "");
  /// `label` stands for a path. The model's graphs must have been arranged.
  OnnxModel(std::string label, importer::Model model);
  OnnxModel(OnnxModel&&) noexcept;
  OnnxModel& operator=(OnnxModel&&) noexcept;
  ~OnnxModel();

  ModelSummary summary() const;
  const importer::Model& structure() const;
  /// Makes an input a constant. The caller has checked that `value` has its type and fits its
  /// shape.
  void fix_input(const std::string& name, Tensor value);
  /// The inputs that decide the graph's structure, as a Reduce's axes do, and so must be fixed.
  /// Fixing them may bring more to light.
  std::vector<std::string> structural_inputs(const ImportOptions& options) const;
  /// Every node that cannot be imported, found in one go.
  std::vector<Unsupported> check(const ImportOptions& options) const;
  /// Throws with the whole of `check`'s findings if it has any.
  Imported import(const ImportOptions& options, Reporter& reporter = Reporter::silent()) const;

 private:
  struct Contents;
  std::unique_ptr<Contents> contents_;
};

/// The findings as text for people: grouped by operator, with what to do next.
std::string describe(const std::vector<Unsupported>& findings);

}  // namespace tenon
