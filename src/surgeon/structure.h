// Who makes and reads each tensor, and the edits that follow from that alone. All take linear time.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "surgeon/changes.h"

namespace tenon::surgeon {

using NameSet = std::unordered_set<std::string>;
using Renaming = std::unordered_map<std::string, std::string>;
/// For each output of a body's nodes, the position of its node.
using Producers = std::unordered_map<std::string, size_t>;

/// Its inputs, and what its subgraphs read from the graphs around them. There may be repeats.
Names tensors_read(const Node& node);
/// Its outputs, and what its nodes read.
NameSet tensors_read(const Body& body);
/// Its inputs and initializers, and its nodes' outputs.
NameSet tensors_defined(const Body& body);
/// Throws if a tensor is made twice.
Producers find_producers(const Body& body);
/// Throws, with the near misses, unless `name` is among `known`. `role` is "tensor" or "input".
void require_name(const std::string& name, const NameSet& known, std::string_view role);

/// Which nodes of `body` the tensors `wanted` depend on, short of those `given`.
std::vector<bool> nodes_needed(const Body& body, const Names& wanted, const NameSet& given = {});

/// The nodes' positions, producers first, and otherwise as they are. Throws on a cycle.
std::vector<size_t> execution_order(const Body& body);
/// Puts the nodes of every graph and function in that order.
Changes sort_nodes(Model& model);

/// Wherever `body` or a subgraph makes, reads or declares them.
void rename_tensors(Body& body, const Renaming& renaming);

/// Removes what makes `tensors` if nothing reads it any more, then what that leaves unread, and so
/// on, in subgraphs too. Inputs stay, unless they have an initializer.
Changes drop_unread(Body& body, NameSet tensors);
/// Removes the inputs that no node or output reads.
Changes drop_unused_inputs(Body& graph);
/// Removes every node, initializer and annotation that no output needs, and sorts the rest.
Changes clean(Model& model, bool remove_unused_inputs = false);

/// Hands out names that no tensor or node of a model has.
class FreshNames {
 public:
  explicit FreshNames(const Model& model);

  bool has_tensor(const std::string& name) const { return tensors_.taken.contains(name); }
  /// `wanted` itself if it is free, and else that with a number.
  std::string tensor(const std::string& wanted) { return tensors_.take(wanted); }
  std::string node(const std::string& wanted) { return nodes_.take(wanted); }

 private:
  struct Pool {
    NameSet taken;
    std::unordered_map<std::string, size_t> last_numbers;

    std::string take(const std::string& wanted);
  };

  Pool tensors_;
  Pool nodes_;
};

}  // namespace tenon::surgeon
