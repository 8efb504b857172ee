#include "calibration/search.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "ir/scopes.h"
#include "passes/int8_layers.h"
#include "passes/match.h"

namespace tenon {
namespace {

/// Enough to rank the layers. The bound itself is held to all.
constexpr size_t kRankingBatches = 8;
/// Tuning changes the order of sums, and with it the error a little.
constexpr double kMargin = 0.98;
constexpr size_t kMostSecondChances = 16;

struct Layer {
  std::set<std::string> nodes;
  /// Of the outputs, if nothing else is lowered.
  double error = 0;
};

using Layers = std::vector<Layer>;

/// Each product or attention with all that follows it, up to the next.
void find_stretches(const Graph& graph, Layers& layers) {
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    if (is_view(node) || node.origins.empty() || node.inputs.empty()) continue;
    if (layers.empty() || passes::holds_products(node)) {
      layers.emplace_back();
    }
    layers.back().nodes.insert(node.origins.begin(), node.origins.end());
    for (const Graph* inner : subgraphs_of(node.operation)) find_stretches(*inner, layers);
  }
}

Layers find_products(const Graph& graph, const PrecisionPlan& plan) {
  const passes::Wishes wishes(Precision::Int8, &plan);
  Layers layers;
  for (const Value product : passes::int8_layers(graph, wishes, true)) {
    const Origins& origins = graph.node(product).origins;
    layers.push_back({{origins.begin(), origins.end()}});
  }
  return layers;
}

class Search {
 public:
  Search(const Workbench& bench, const Samples& samples, double bound, PrecisionPlan& plan)
      : reporter_(bench.reporter), trial_(bench, samples), bound_(bound), plan_(plan) {
    for (const auto& [node, pin] : plan.pins) fixed_.insert(node);
    find_stretches(trial_.graph(), stretches_);
  }

  void run(Precision precision) {
    if (passes(plan_)) return reporter_.note("the error is within --max-error as it is");
    if (precision == Precision::Int8 &&
        raise(find_products(trial_.graph(), plan_), Precision::Int8, Precision::Fp16)) {
      return;
    }
    const Precision half = precision == Precision::Int8 ? Precision::Fp16 : precision;
    if (raise(stretches_, half, Precision::Fp32)) return;
    throw Error(text("no choice of precisions meets --max-error {}: with all that it may change "
                     "in float32, the error is {:.3g}",
                     bound_, trial_.error_with(plan_).worst()),
                "raise the bound, or leave out --layer-precision, --input-type and --output-type");
  }

 private:
  bool passes(const PrecisionPlan& plan) {
    reporter_.progress("choosing precisions", ++attempts_, 0);
    return trial_.error_with(plan).worst() <= bound_ * kMargin;
  }

  void rank(Layers& layers) {
    for (size_t done = 0; Layer& layer : layers) {
      reporter_.progress("ranking layers", done++, layers.size());
      PrecisionPlan alone = plan_;
      for (const Layer& stretch : stretches_) {
        for (const std::string& node : stretch.nodes) {
          if (!layer.nodes.contains(node)) alone.pins[node] = {Precision::Fp32};
        }
      }
      layer.error = trial_.error_with(alone, kRankingBatches).worst();
    }
    std::ranges::stable_sort(layers, std::greater(), &Layer::error);
  }

  PrecisionPlan raised(std::span<const Layer> layers, Precision from, Precision to) const {
    PrecisionPlan plan = plan_;
    for (const Layer& layer : layers) {
      const std::string reason = text("for --max-error {}: in {} its layer alone errs by {:.2g}",
                                      bound_, from, layer.error);
      for (const std::string& node : layer.nodes) {
        plan.pins[node] = {to, reason, to == Precision::Fp32 ? -1 : -2};
      }
    }
    return plan;
  }

  /// Raises enough of them to meet the bound, or else all.
  bool raise(Layers layers, Precision from, Precision to) {
    for (Layer& layer : layers) {
      std::erase_if(layer.nodes, [&](const std::string& node) { return fixed_.contains(node); });
    }
    std::erase_if(layers, [](const Layer& layer) { return layer.nodes.empty(); });
    rank(layers);
    const size_t count = layers.size();
    const bool is_met = passes(raised(layers, from, to));
    for (size_t too_few = 0; is_met && too_few + 1 < layers.size();) {
      const size_t middle = (too_few + layers.size()) / 2;
      if (passes(raised(std::span(layers).first(middle), from, to))) {
        layers.resize(middle);
      } else {
        too_few = middle;
      }
    }
    // The last is needed. Errors can cancel, so some before it may not be.
    for (size_t tried = 0, at = layers.size(); is_met && at > 1 && tried < kMostSecondChances;
         ++tried) {
      Layers fewer = layers;
      fewer.erase(fewer.begin() + static_cast<ptrdiff_t>(--at) - 1);
      if (passes(raised(fewer, from, to))) layers = std::move(fewer);
    }
    plan_ = raised(layers, from, to);
    reporter_.note(text("--max-error keeps {} of {} layers in {} instead of {}", layers.size(),
                        count, to, from));
    return is_met;
  }

  Reporter& reporter_;
  Trial trial_;
  double bound_;
  PrecisionPlan& plan_;
  std::set<std::string> fixed_;
  Layers stretches_;
  size_t attempts_ = 0;
};

}  // namespace

void bound_error(const Workbench& bench, const Samples& samples, double bound,
                 PrecisionPlan& plan) {
  Search(bench, samples, bound, plan).run(bench.options.precision);
}

}  // namespace tenon
