#include "onnx/importer.h"

#include "base/error.h"
#include "onnx/inputs.h"
#include "onnx/nesting.h"
#include "onnx/translation.h"

namespace tenon {
namespace {

using importer::Body;
using importer::Declared;

std::vector<DeclaredPort> summarize(const std::vector<Declared>& ports) {
  std::vector<DeclaredPort> result;
  for (const Declared& port : ports) {
    result.push_back({port.name, port.dtype, std::nullopt, port.other_type});
    if (port.shape) result.back().shape = importer::spelled(*port.shape);
  }
  return result;
}

void count_contents(const Body& body, ModelSummary& summary) {
  const auto weigh = [&](const auto& held) {
    const auto* tensor = std::get_if<Tensor>(&held);
    if (tensor != nullptr) summary.weight_bytes += static_cast<int64_t>(tensor->bytes());
  };
  for (const importer::Initializer& initializer : body.initializers) weigh(initializer.value);
  for (const importer::ModelNode& node : body.nodes) {
    ++summary.operators[importer::qualified(node.domain, node.op)];
    for (const auto& [name, attribute] : node.attributes) weigh(attribute);
    for (const Body* subgraph : importer::subgraphs(node)) count_contents(*subgraph, summary);
  }
}

/// What a model says of its outputs is a hint, and what its nodes compute is the truth.
void compare_with_declaration(const Declared& output, const TensorType& type,
                              const Dims& input_symbols, Reporter& reporter) {
  if (output.dtype && *output.dtype != type.dtype) {
    reporter.warning(text("output \"{}\" is declared as {}, but its nodes give {}", output.name,
                          *output.dtype, type.dtype));
  }
  if (!output.shape) return;
  bool agrees = output.shape->size() == type.shape.size();
  for (size_t axis = 0; agrees && axis < type.shape.size(); ++axis) {
    const std::optional<int64_t> size = (*output.shape)[axis].size;
    // What depends on data may well always be the declared size.
    Dims symbols = input_symbols;
    collect_variables(type.shape[axis], symbols);
    const bool is_data = symbols.size() > input_symbols.size();
    agrees = !size || type.shape[axis] == *size || (is_data && equal(type.shape[axis], *size) != 0);
  }
  if (agrees) return;
  reporter.warning(text("output \"{}\" is declared with shape {}, but its nodes give {}{}",
                        output.name, importer::spelled(*output.shape), type.shape,
                        static_sizes(type.shape) ? "" : ", which depends on a dynamic axis"));
}

}  // namespace

struct OnnxModel::Contents {
  std::string path;
  importer::Model model;
};

OnnxModel::OnnxModel(const std::string& path, const std::string& allowed_folder)
    : OnnxModel(path, importer::read_model(path, allowed_folder)) {}
OnnxModel::OnnxModel(std::string label, importer::Model model)
    : contents_(new Contents{std::move(label), std::move(model)}) {}
OnnxModel::OnnxModel(OnnxModel&&) noexcept = default;
OnnxModel& OnnxModel::operator=(OnnxModel&&) noexcept = default;
OnnxModel::~OnnxModel() = default;

const importer::Model& OnnxModel::structure() const { return contents_->model; }

ModelSummary OnnxModel::summary() const {
  const importer::Model& model = contents_->model;
  ModelSummary summary{model.producer, model.ir_version, model.opsets,
                       summarize(model.graph.inputs), summarize(model.graph.outputs)};
  count_contents(model.graph, summary);
  return summary;
}

void OnnxModel::fix_input(const std::string& name, Tensor value) {
  Body& graph = contents_->model.graph;
  const size_t removed =
      std::erase_if(graph.inputs, [&](const Declared& input) { return input.name == name; });
  TENON_ASSERT(removed == 1);
  graph.initializers.push_back({name, std::move(value)});
}

std::vector<std::string> OnnxModel::structural_inputs(const ImportOptions& options) const {
  return importer::translate(contents_->model, options).wanted_constant;
}

std::vector<Unsupported> OnnxModel::check(const ImportOptions& options) const {
  return importer::translate(contents_->model, options).findings;
}

Imported OnnxModel::import(const ImportOptions& options, Reporter& reporter) const {
  importer::Translation translation = importer::translate(contents_->model, options);
  for (const std::string& notice : translation.notices) reporter.warning(notice);
  if (!translation.findings.empty()) {
    fail("model \"{}\" cannot be imported:\n\n{}", contents_->path, describe(translation.findings));
  }
  for (const auto& [node, message] : translation.warnings) {
    reporter.warning(text("node \"{}\": {}", node, message));
  }
  Graph& graph = translation.imported.graph;
  graph = importer::without_idle_guards(graph);
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    compare_with_declaration(contents_->model.graph.outputs[i],
                             graph.type(graph.outputs()[i].value), graph.symbols(), reporter);
  }
  return std::move(translation.imported);
}

}  // namespace tenon
