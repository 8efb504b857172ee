#include "onnx/call_count.h"

#include <map>
#include <tuple>

#include "base/error.h"

namespace tenon::importer {
namespace {

constexpr double kMostNodes = 10'000'000;

class Counter {
 public:
  explicit Counter(const Model& model) {
    for (const Definition& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = {&function.body};
    }
  }

  double nodes_of(const Body& body, size_t depth) {
    double count = 0;
    for (const ModelNode& node : body.nodes) {
      count += 1 + nodes_behind(node, depth);
      for (const Body* inner : subgraphs(node)) count += nodes_of(*inner, depth);
    }
    return count;
  }

 private:
  struct Entry {
    const Body* body = nullptr;
    std::optional<double> nodes;
  };

  double nodes_behind(const ModelNode& call, size_t depth) {
    const auto found = functions_.find({call.domain, call.op, call.overload});
    if (found == functions_.end() || depth >= kDeepestCall) return 0;
    auto& [body, nodes] = found->second;
    if (!nodes) {
      nodes = 0;  // The translator refuses a function that calls itself.
      nodes = nodes_of(*body, depth + 1);
    }
    return *nodes;
  }

  std::map<std::tuple<std::string, std::string, std::string>, Entry> functions_;
};

}  // namespace

void check_expansion(const Model& model) {
  const double nodes = Counter(model).nodes_of(model.graph, 0);
  if (nodes <= kMostNodes) return;
  throw Error(
      text("with its functions written out, the model has {:.3g} nodes, and the limit is {:.0f}",
           nodes, kMostNodes),
      "export repeated work as a Loop");
}

}  // namespace tenon::importer
