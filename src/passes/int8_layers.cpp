#include "passes/int8_layers.h"

#include <algorithm>

#include "base/format.h"
#include "passes/match.h"
#include "passes/speech.h"

namespace tenon::passes {
namespace {

constexpr std::string_view kMadeUp = "(Unnamed) ";
/// Two neighbouring products add up to less than 2^15, so this many cannot overflow int32.
constexpr int64_t kLongestSum = int64_t{1} << 17;

bool is_thin(const Graph& graph, Value product) {
  const Node& node = graph.node(product);
  return node.is<op::Conv>() && graph.shape(node.inputs[1])[1].value() <= kMostThinChannels;
}

/// Large weights that are also read as they are keep their Transpose.
const Tensor* stored_weights(const Graph& graph, Value weights) {
  const Node& node = graph.node(weights);
  return graph.constant(node.is<op::Transpose>() ? node.inputs[0] : weights);
}

}  // namespace

std::string_view int8_obstacle(const Graph& graph, Value product) {
  const Node& node = graph.node(product);
  if (node.is<op::ConvTranspose>()) return "transposed convolutions have no int8 form";
  const auto* conv = node.as<op::Conv>();
  if (conv != nullptr && conv->groups != 1) return "a grouped convolution gains nothing from int8";
  const Tensor* weights = stored_weights(graph, node.inputs[1]);
  if (weights == nullptr) return "its second operand is not a constant";
  if (conv == nullptr && weights->shape().size() != 2) return "its weights are not one matrix";
  if (weights->size() == 0) return "it has no weights";
  const int64_t outputs = node.type.shape[summed_axis(graph, product)].value();
  return weights->size() / outputs > kLongestSum ? "its sums could overflow int32" : "";
}

Values int8_candidates(const Graph& graph) {
  Values candidates = graph.values();
  std::erase_if(candidates, [&](Value value) {
    return !is_product(graph.node(value)) || graph.dtype(value) != DType::F32 ||
           !int8_obstacle(graph, value).empty();
  });
  return candidates;
}

Values worth_int8(const Graph& graph, const Values& products, const Wishes& wishes,
                  bool by_default) {
  const bool all_are_thin =
      std::ranges::all_of(products, [&](Value product) { return is_thin(graph, product); });
  Values chosen;
  for (const Value product : products) {
    const Pin* pin = wishes.pin_of(graph.node(product));
    if (pin != nullptr ? pin->precision != Precision::Int8 : !by_default) continue;
    if (pin == nullptr && !all_are_thin && is_thin(graph, product)) {
      wishes.explain(graph.node(product), "with so few input channels it gains nothing from int8");
    } else {
      chosen.push_back(product);
    }
  }
  return chosen;
}

Values int8_layers(const Graph& graph, const Wishes& wishes, bool by_default) {
  const std::vector<bool> conditions_speech = speech_conditioning(graph);
  Values candidates = int8_candidates(graph);
  std::erase_if(candidates, [&](Value product) {
    return conditions_speech[product.id] && wishes.pin_of(graph.node(product)) == nullptr;
  });
  return worth_int8(graph, candidates, wishes, by_default);
}

int64_t summed_axis(const Graph& graph, Value product) {
  const Node& node = graph.node(product);
  return node.is<op::MatMul>() ? node.type.rank() - 1 : 1;
}

Tensor weights_of(const Graph& graph, Value product) {
  const Value weights = graph.node(product).inputs[1];
  const auto* transpose = graph.node(weights).as<op::Transpose>();
  const Tensor& stored = *stored_weights(graph, weights);
  return transpose != nullptr ? stored.transposed(transpose->permutation) : stored;
}

std::optional<Value> bias_addition(const Graph& graph, const Uses& uses, Value product) {
  const std::optional<Value> user = uses.only_user(product);
  const auto sum = user ? operands_of(graph, *user, Function::Add) : std::nullopt;
  const bool is_bias = sum && channel_constant(graph, sum->back(), summed_axis(graph, product));
  return is_bias ? user : std::nullopt;
}

Values name_for_calibration(Graph& graph) {
  std::map<std::string, int> counts;
  const auto make_up = [&](Value value, const Node& after, std::string_view role) {
    if (!graph.node(value).name.empty()) return;
    const std::string stem =
        text("{}{} {}", kMadeUp, after.origins.empty() ? "" : after.origins.front(), role);
    graph.set_name(value, text("{} {}", stem, counts[stem]++));
  };
  std::vector<bool> is_factor(graph.size());
  for (const Value product : int8_candidates(graph)) {
    const Value x = graph.node(product).inputs[0];
    make_up(x, graph.node(product), "input");
    is_factor[x.id] = true;
  }

  const Uses uses(graph);
  std::vector<bool> is_data(graph.size());
  Values measured;
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    is_data[value.id] = node.is<op::Input, op::Result>() ||
                        std::ranges::any_of(node.inputs, [&](Value x) { return is_data[x.id]; });
    if (node.type.dtype != DType::F32 || !(is_data[value.id] || is_factor[value.id])) continue;
    const bool is_covered =
        is_view(node) || (is_product(node) && bias_addition(graph, uses, value));
    if (!is_covered) make_up(value, node, name_of(node.operation));
    if (!node.name.empty()) measured.push_back(value);
  }
  return measured;
}

bool is_made_up(std::string_view name) { return name.starts_with(kMadeUp); }

void drop_made_up_names(Graph& graph) {
  for (const Value value : graph.values()) {
    if (is_made_up(graph.node(value).name)) graph.set_name(value, "");
  }
}

const TensorRange* find_range(const Graph& graph, const TensorRanges& ranges, Value x) {
  const Node& node = graph.node(x);
  if (const auto found = ranges.find(node.name); found != ranges.end()) return &found->second;
  const auto* pool = node.as<op::Pool>();
  const bool only_picks = is_view(node) || operands_of(graph, x, Function::Relu) ||
                          (pool != nullptr && pool->reduction == Reduction::Max);
  return only_picks ? find_range(graph, ranges, node.inputs[0]) : nullptr;
}

}  // namespace tenon::passes
