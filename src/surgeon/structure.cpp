#include "surgeon/structure.h"

#include <algorithm>

#include "base/error.h"
#include "onnx/node_order.h"

namespace tenon::surgeon {
namespace {

void add_captures(const Body& body, Names& names) {
  const NameSet own = tensors_defined(body);
  for (const std::string& name : tensors_read(body)) {
    if (!own.contains(name)) names.push_back(name);
  }
}

template <class Visit>
void for_each_subgraph(Body& body, const Visit& visit) {
  for (Node& node : body.nodes) {
    for (Attribute& attribute : node.attributes) {
      for (Body& graph : attribute.graphs) visit(graph);
    }
  }
}

/// Counts the readers of each tensor, and removes a node when that of its last output falls to 0.
class Sweep {
 public:
  Sweep(Body& body, NameSet& doubtful, Changes& changes)
      : body_(body), doubtful_(doubtful), changes_(changes) {}

  void run(bool is_main) {
    for_each_subgraph(body_, [&](Body& graph) { Sweep(graph, doubtful_, changes_).run(false); });
    producers_ = find_producers(body_);
    for (const Port& output : body_.outputs) ++readers_[output.name];
    for (const Node& node : body_.nodes) {
      for (const std::string& name : tensors_read(node)) ++readers_[name];
    }
    remove_nodes();
    // A subgraph's inputs go by position, so there an initializer of one must stay.
    for (const Port& input : body_.inputs) readers_[input.name] += is_main ? 0 : 1;
    std::erase_if(body_.initializers, [&](const Initializer& initializer) {
      if (!is_unread(initializer.name)) return false;
      changes_.add("removed initializers", initializer.name);
      removed_.insert(initializer.name);
      return true;
    });
    const auto is_removed = [&](const Port& port) { return removed_.contains(port.name); };
    std::erase_if(body_.inputs, is_removed);
    std::erase_if(body_.annotations, is_removed);
  }

 private:
  bool is_unread(const std::string& name) {
    return doubtful_.contains(name) && readers_[name] == 0;
  }

  bool is_dead(const Node& node) {
    const auto is_read = [&](const std::string& name) { return readers_[name] != 0; };
    return std::ranges::none_of(node.outputs, is_read) &&
           std::ranges::any_of(node.outputs, [&](const auto& name) { return is_unread(name); });
  }

  void remove_nodes() {
    std::vector<bool> dead(body_.nodes.size());
    std::vector<size_t> pending;
    for (size_t i = 0; i < dead.size(); ++i) pending.push_back(i);
    while (!pending.empty()) {
      const size_t position = pending.back();
      pending.pop_back();
      if (dead[position] || !is_dead(body_.nodes[position])) continue;
      dead[position] = true;
      for (const std::string& name : tensors_read(body_.nodes[position])) {
        doubtful_.insert(name);
        const auto producer = producers_.find(name);
        if (--readers_[name] == 0 && producer != producers_.end())
          pending.push_back(producer->second);
      }
    }
    std::vector<Node> kept;
    for (size_t i = 0; i < dead.size(); ++i) {
      Node& node = body_.nodes[i];
      if (!dead[i]) {
        kept.push_back(std::move(node));
        continue;
      }
      changes_.add("removed nodes", node.label());
      removed_.insert(node.outputs.begin(), node.outputs.end());
    }
    body_.nodes = std::move(kept);
  }

  Body& body_;
  NameSet& doubtful_;
  Changes& changes_;
  Producers producers_;
  std::unordered_map<std::string, size_t> readers_;
  NameSet removed_;
};

NameSet tensors_defined_within(const Body& root) {
  NameSet names;
  for_each_body(root, [&](const Body& body) { names.merge(tensors_defined(body)); });
  return names;
}

void drop_stray_annotations(Body& root, Changes& changes) {
  const NameSet defined = tensors_defined_within(root);
  for_each_body(root, [&](Body& body) {
    std::erase_if(body.annotations, [&](const Port& annotation) {
      if (defined.contains(annotation.name)) return false;
      changes.add("removed the value_info of tensors that do not exist", annotation.name);
      return true;
    });
  });
}

}  // namespace

Names tensors_read(const Node& node) {
  Names names = node.inputs;
  std::erase(names, "");
  for (const Attribute& attribute : node.attributes) {
    for (const Body& graph : attribute.graphs) add_captures(graph, names);
  }
  return names;
}

NameSet tensors_read(const Body& body) {
  NameSet names;
  for (const Port& output : body.outputs) names.insert(output.name);
  for (const Node& node : body.nodes) {
    for (std::string& name : tensors_read(node)) names.insert(std::move(name));
  }
  return names;
}

NameSet tensors_defined(const Body& body) {
  NameSet names;
  for (const Port& input : body.inputs) names.insert(input.name);
  for (const Initializer& initializer : body.initializers) names.insert(initializer.name);
  for (const Node& node : body.nodes) names.insert(node.outputs.begin(), node.outputs.end());
  names.erase("");
  return names;
}

Producers find_producers(const Body& body) {
  Producers producers(body.nodes.size());
  for (size_t i = 0; i < body.nodes.size(); ++i) {
    for (const std::string& output : body.nodes[i].outputs) {
      if (output.empty()) continue;
      const auto [first, is_new] = producers.emplace(output, i);
      if (is_new) continue;
      throw Error(text("tensor \"{}\" is made by both node \"{}\" and node \"{}\"", output,
                       body.nodes[first->second].label(), body.nodes[i].label()),
                  "the model is malformed: give each tensor a name of its own");
    }
  }
  return producers;
}

void require_name(const std::string& name, const NameSet& known, std::string_view role) {
  constexpr size_t kMostListed = 12;
  if (known.contains(name)) return;
  Names sorted(known.begin(), known.end());
  std::ranges::sort(sorted);
  const Names near = near_misses(name, sorted);
  throw Error(text("the model has no {} \"{}\"", role, name),
              !near.empty()                 ? text("did you mean \"{}\"?", near.front())
              : sorted.empty()              ? "it has none"
              : sorted.size() > kMostListed ? "names are those in the file, as a viewer shows them"
                                            : text("it has: {}", join(sorted)));
}

std::vector<bool> nodes_needed(const Body& body, const Names& wanted, const NameSet& given) {
  const Producers producers = find_producers(body);
  std::vector<bool> needed(body.nodes.size());
  for (Names pending = wanted; !pending.empty();) {
    const auto producer = producers.find(pending.back());
    pending.pop_back();
    if (producer == producers.end() || given.contains(producer->first) ||
        needed[producer->second]) {
      continue;
    }
    needed[producer->second] = true;
    for (std::string& name : tensors_read(body.nodes[producer->second])) {
      pending.push_back(std::move(name));
    }
  }
  return needed;
}

std::vector<size_t> execution_order(const Body& body) {
  const Producers producers = find_producers(body);
  std::vector<std::vector<size_t>> needs(body.nodes.size());
  for (size_t i = 0; i < needs.size(); ++i) {
    for (const std::string& name : tensors_read(body.nodes[i])) {
      const auto producer = producers.find(name);
      if (producer != producers.end()) needs[i].push_back(producer->second);
    }
  }
  return importer::producers_first(needs, [&](size_t node) {
    return text("\"{}\" ({})", body.nodes[node].label(), body.nodes[node].op);
  });
}

Changes sort_nodes(Model& model) {
  Changes changes;
  const auto sort = [&](Body& body) {
    std::vector<Node> sorted;
    sorted.reserve(body.nodes.size());
    const std::vector<size_t> order = execution_order(body);
    size_t first_unplaced = 0;
    std::vector<bool> placed(order.size());
    for (const size_t i : order) {
      if (i != first_unplaced) changes.add("moved ahead of their readers", body.nodes[i].label());
      sorted.push_back(std::move(body.nodes[i]));
      placed[i] = true;
      while (first_unplaced < placed.size() && placed[first_unplaced]) ++first_unplaced;
    }
    body.nodes = std::move(sorted);
  };
  for_each_root(model, [&](Body& root, const Opsets& /*opsets*/) { for_each_body(root, sort); });
  return changes;
}

void rename_tensors(Body& body, const Renaming& renaming) {
  const auto rename = [&](std::string& name) {
    if (const auto found = renaming.find(name); found != renaming.end()) name = found->second;
  };
  for (std::vector<Port>* ports : {&body.inputs, &body.outputs, &body.annotations}) {
    for (Port& port : *ports) rename(port.name);
  }
  for (Initializer& initializer : body.initializers) rename(initializer.name);
  for (Node& node : body.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
  }
  for_each_subgraph(body, [&](Body& graph) {
    // A subgraph's own tensors hide those of the same name around it.
    Names captures;
    add_captures(graph, captures);
    Renaming captured;
    for (const std::string& name : captures) {
      if (const auto found = renaming.find(name); found != renaming.end()) captured.insert(*found);
    }
    if (!captured.empty()) rename_tensors(graph, captured);
  });
}

Changes drop_unread(Body& body, NameSet tensors) {
  Changes changes;
  Sweep(body, tensors, changes).run(true);
  return changes;
}

Changes drop_unused_inputs(Body& graph) {
  Changes changes;
  const NameSet read = tensors_read(graph);
  std::erase_if(graph.inputs, [&](const Port& input) {
    if (read.contains(input.name)) return false;
    changes.add("removed inputs", input.name);
    return true;
  });
  return changes;
}

Changes clean(Model& model, bool remove_unused_inputs) {
  Changes changes;
  for_each_root(model, [&](Body& root, const Opsets& /*opsets*/) {
    changes.append(drop_unread(root, tensors_defined_within(root)));
  });
  if (remove_unused_inputs) changes.append(drop_unused_inputs(model.graph));
  for_each_root(model, [&](Body& root, const Opsets&) { drop_stray_annotations(root, changes); });
  changes.append(sort_nodes(model));
  return changes;
}

FreshNames::FreshNames(const Model& model) {
  const auto note = [&](const Body& body) {
    tensors_.taken.merge(tensors_defined(body));
    for (const Port& annotation : body.annotations) tensors_.taken.insert(annotation.name);
    for (const Node& node : body.nodes) nodes_.taken.insert(node.label());
  };
  for_each_root(model, [&](const Body& root, const Opsets&) { for_each_body(root, note); });
}

std::string FreshNames::Pool::take(const std::string& wanted) {
  std::string name = wanted;
  while (!taken.insert(name).second) name = text("{}_{}", wanted, ++last_numbers[wanted]);
  return name;
}

}  // namespace tenon::surgeon
