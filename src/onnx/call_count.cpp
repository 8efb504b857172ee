#include "onnx/call_count.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/error.h"

namespace tenon::importer {
namespace {

constexpr double kMostNodes = 10'000'000;
constexpr int kDeepestSubgraph = 24;

struct Extent {
  double nodes = 0;
  int levels = 0;
};

class Counter {
 public:
  explicit Counter(const Model& model) {
    for (const Definition& function : model.functions) {
      functions_[{function.domain, function.name, function.overload}] = {&function.body};
    }
  }

  Extent extent_of(const Body& body, size_t calls) {
    Extent whole;
    const auto include = [&](const Extent& part, int levels) {
      whole = {whole.nodes + part.nodes, std::max(whole.levels, part.levels + levels)};
    };
    for (const ModelNode& node : body.nodes) {
      ++whole.nodes;
      include(behind(node, calls), 0);
      for (const Body* inner : subgraphs(node)) include(extent_of(*inner, calls), 1);
    }
    return whole;
  }

 private:
  struct Entry {
    const Body* body = nullptr;
    std::optional<Extent> extent;
  };

  Extent behind(const ModelNode& call, size_t calls) {
    const auto found = functions_.find({call.domain, call.op, call.overload});
    if (found == functions_.end() || calls >= kDeepestCall) return {};
    auto& [body, extent] = found->second;
    if (!extent) {
      extent = Extent();  // The translator refuses a function that calls itself.
      extent = extent_of(*body, calls + 1);
    }
    return *extent;
  }

  std::map<std::tuple<std::string, std::string, std::string>, Entry> functions_;
};

}  // namespace

void check_expansion(const Model& model) {
  const auto [nodes, levels] = Counter(model).extent_of(model.graph, 0);
  if (levels > kDeepestSubgraph) {
    throw Error(text("its subgraphs nest {} deep, and the limit is {}", levels, kDeepestSubgraph),
                "export a chain of conditions as Ifs that follow each other");
  }
  if (nodes <= kMostNodes) return;
  throw Error(
      text("with its functions written out, the model has {:.3g} nodes, and the limit is {:.0f}",
           nodes, kMostNodes),
      "export repeated work as a Loop");
}

}  // namespace tenon::importer
