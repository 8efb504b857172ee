#include "onnx/model.h"

#include <algorithm>
#include <array>
#include <set>
#include <unordered_map>

#include "base/error.h"
#include "onnx/node_order.h"

namespace tenon::importer {
namespace {

constexpr size_t kGiven = SIZE_MAX;
/// For each tensor, the position of the node that makes it, or `kGiven`.
using Producers = std::unordered_map<std::string, size_t>;

Producers find_producers(const Body& body) {
  Producers producers;
  const auto define = [&](const std::string& name, size_t producer) {
    if (name.empty() || producers.emplace(name, producer).second) return;
    throw Error(text("tensor \"{}\" is defined twice{}", name,
                     producer == kGiven
                         ? ""
                         : text(", the second time by node \"{}\"", body.nodes[producer].name)),
                "the model is malformed: give each tensor a name of its own");
  };
  for (const Declared& input : body.inputs) define(input.name, kGiven);
  for (const Initializer& initializer : body.initializers) define(initializer.name, kGiven);
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    for (const std::string& output : body.nodes[i].outputs) define(output, i);
  }
  return producers;
}

Names tensors_read(const ModelNode& node) {
  Names names = node.inputs;
  std::erase(names, "");
  for (const Body* subgraph : subgraphs(node)) {
    names.insert(names.end(), subgraph->captures.begin(), subgraph->captures.end());
  }
  return names;
}

}  // namespace

// Depth first, on a stack of its own: a chain of nodes can be longer than the call stack is deep.
std::vector<size_t> producers_first(const std::vector<std::vector<size_t>>& needs,
                                    const std::function<std::string(size_t)>& describe) {
  enum class State : uint8_t { New, Open, Placed };
  std::vector<State> states(needs.size(), State::New);
  std::vector<size_t> order;
  std::vector<size_t> stack;
  for (size_t root = needs.size(); root > 0; --root) stack.push_back(root - 1);
  while (!stack.empty()) {
    const size_t node = stack.back();
    if (states[node] != State::New) {
      if (states[node] == State::Open) order.push_back(node);
      states[node] = State::Placed;
      stack.pop_back();
      continue;
    }
    states[node] = State::Open;
    for (const size_t needed : needs[node]) {
      if (states[needed] == State::Open) {
        throw Error(
            text("the graph has a cycle: node {} depends on its own output", describe(needed)),
            "the model is malformed: export it again");
      }
      if (states[needed] == State::New) stack.push_back(needed);
    }
  }
  return order;
}

void arrange(Body& body) {
  const Producers producers = find_producers(body);
  std::set<std::string> captures;
  std::vector<std::vector<size_t>> needs(body.nodes.size());
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    for (const std::string& name : tensors_read(body.nodes[i])) {
      const auto found = producers.find(name);
      if (found == producers.end()) {
        captures.insert(name);
      } else if (found->second != kGiven) {
        needs[i].push_back(found->second);
      }
    }
  }
  for (const Declared& output : body.outputs) {
    if (!producers.contains(output.name)) captures.insert(output.name);
  }
  body.captures.assign(captures.begin(), captures.end());
  std::vector<ModelNode> sorted;
  const auto describe = [&](size_t i) {
    return text("\"{}\" ({})", body.nodes[i].name, body.nodes[i].op);
  };
  for (const size_t i : producers_first(needs, describe))
    sorted.push_back(std::move(body.nodes[i]));
  body.nodes = std::move(sorted);
}

ModelNode with_arguments(ModelNode node, const Attributes* arguments) {
  Attributes resolved;
  for (auto& [name, value] : node.attributes) {
    const auto* reference = std::get_if<AttributeReference>(&value);
    if (reference == nullptr || arguments == nullptr) {
      resolved.emplace(name, std::move(value));
    } else if (const auto given = arguments->find(reference->name); given != arguments->end()) {
      resolved.emplace(name, given->second);
    }
  }
  node.attributes = std::move(resolved);
  return node;
}

std::string qualified(std::string_view domain, std::string_view op) {
  return domain.empty() ? std::string(op) : text("{}::{}", domain, op);
}

std::vector<const Body*> subgraphs(const ModelNode& node) {
  std::vector<const Body*> bodies;
  for (const auto& [name, attribute] : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<const Body>>(&attribute)) {
      bodies.push_back(body->get());
    }
  }
  return bodies;
}

}  // namespace tenon::importer
