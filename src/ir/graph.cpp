#include "ir/graph.h"

#include <algorithm>

#include "base/error.h"
#include "ir/checks.h"
#include "ir/infer.h"
#include "ir/view.h"

namespace tenon {
namespace {

std::string filled_in(const Check& check, const Bindings& sizes) {
  std::string message = check.message;
  size_t position = 0;
  for (const Expr value : check.values) {
    position = message.find("{}", position);
    if (position == std::string::npos) break;
    message.replace(position, 2, to_string(sizes.apply(value)));
  }
  return message;
}

}  // namespace

Operator::Operator() = default;
Operator::Operator(const Operator& other) = default;
Operator::Operator(Operator&& other) noexcept = default;
Operator& Operator::operator=(const Operator& other) = default;
Operator& Operator::operator=(Operator&& other) noexcept = default;
Operator::~Operator() = default;
bool Operator::operator==(const Operator& other) const = default;

std::string_view name_of(const Operator& operation) {
  return std::visit([](const auto& known) { return known.kName; }, operation);
}

std::string to_string(const TensorType& type) {
  return text("{}{}", short_name(type.dtype), type.shape);
}

void merge_origins(Origins& into, const Origins& more) {
  for (const std::string& origin : more) {
    if (std::ranges::find(into, origin) == into.end()) into.push_back(origin);
  }
}

std::string describe(const Origins& origins) {
  if (origins.empty()) return "an unnamed node";
  return text("{} \"{}\"", origins.size() == 1 ? "node" : "nodes", join(origins, "\", \""));
}

Value Graph::add_input(std::string name, TensorType type) {
  const Value value = add(op::Input{type.dtype, std::move(type.shape)}, {});
  set_name(value, name);
  inputs_.push_back({std::move(name), value});
  return value;
}

Value Graph::add(Operator operation, Values inputs, Origins origins) {
  std::vector<TensorType> operands;
  for (const Value input : inputs) {
    TENON_ASSERT(input.id < nodes_.size());
    operands.push_back(type(input));
  }
  Inferred inferred = infer(operation, operands);
  constexpr size_t kMostAxes = 64;
  if (inferred.type.shape.size() > kMostAxes) {
    throw Error(
        text("a tensor has {} axes, and the limit is {}", inferred.type.shape.size(), kMostAxes),
        "merge neighbouring axes");
  }
  for (Check& check : inferred.checks) {
    check.origins = origins;
    require(std::move(check));
  }
  nodes_.push_back(
      {std::move(operation), std::move(inputs), std::move(inferred.type), std::move(origins), {}});
  return {static_cast<uint32_t>(nodes_.size() - 1)};
}

void Graph::add_output(std::string name, Value value) {
  TENON_ASSERT(value.id < nodes_.size());
  outputs_.push_back({std::move(name), value});
}

void Graph::require(Check check) {
  if (check.condition == 0) throw Error(filled_in(check, {}));
  if (check.condition.is_constant()) return;
  if (std::ranges::find(checks_, check.condition, &Check::condition) != checks_.end()) return;
  checks_.push_back(std::move(check));
}

void Graph::rewind(size_t nodes, size_t checks) {
  TENON_ASSERT(nodes <= nodes_.size() && checks <= checks_.size());
  nodes_.resize(nodes);
  checks_.resize(checks);
}

void Graph::set_name(Value value, std::string name) { nodes_[value.id].name = std::move(name); }

void Graph::add_origins(Value value, const Origins& origins) {
  merge_origins(nodes_[value.id].origins, origins);
}

const Tensor* Graph::constant(Value value) const {
  const auto* constant = node(value).as<op::Constant>();
  return constant != nullptr ? &constant->value : nullptr;
}

Values Graph::values() const {
  Values all(nodes_.size());
  for (uint32_t id = 0; id < all.size(); ++id) all[id] = {id};
  return all;
}

std::vector<Expr> Graph::symbols() const {
  std::vector<Expr> symbols;
  for (const Port& input : inputs_) {
    for (const Expr size : shape(input.value)) collect_variables(size, symbols);
  }
  return symbols;
}

void Check::run(const Bindings& sizes) const {
  if (sizes.evaluate(condition) != 0) return;
  std::vector<std::string> given;
  for (const Expr symbol : deciding_symbols(*this))
    given.push_back(text("{} = {}", symbol, sizes.evaluate(symbol)));
  throw Error(text("{}: {}", describe(origins), filled_in(*this, sizes)),
              text("the model cannot take inputs with {}; give it others", join(given)));
}

void Graph::run_checks(const Bindings& sizes) const {
  const auto is_bound = [&](Expr symbol) { return sizes.find(symbol).has_value(); };
  for (const Check& check : checks_) {
    if (std::ranges::all_of(deciding_symbols(check), is_bound)) check.run(sizes);
  }
}

Uses::Uses(const Graph& graph) : users_(graph.size()), is_output_(graph.size()) {
  for (const Value value : graph.values()) {
    for (const Value input : graph.node(value).inputs) {
      Values& users = users_[input.id];
      if (users.empty() || users.back() != value) users.push_back(value);
    }
  }
  for (const Port& output : graph.outputs()) is_output_[output.value.id] = true;
}

std::optional<Value> Uses::only_user(Value value) const {
  if (is_output(value) || users(value).size() != 1) return std::nullopt;
  return users(value).front();
}

std::optional<Scalar> splat_of(const Graph& graph, Value value) {
  while (is_view(graph.node(value))) {
    value = graph.node(value).inputs.front();
  }
  const Tensor* constant = graph.constant(value);
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  return constant->at(0);
}

}  // namespace tenon
