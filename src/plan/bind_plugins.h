// Gives each kernel operator of a graph its kernels for one device.
#pragma once

#include <map>

#include "base/reporter.h"
#include "ir/graph.h"
#include "plugin/registry.h"

namespace tenon {

/// What operators' `save` functions stored for nodes that had no saved state yet.
struct SavedStates {
  /// What those functions are told to tune for.
  Bindings opt_sizes;
  /// By op::Custom::instance.
  std::map<int64_t, Setting> by_instance;

  /// `graph`, with each of them in its node.
  Graph kept_in(const Graph& graph) const;
};

/// A node gets the device's kernels if any takes it, with the casts and transpositions that they
/// need around it; else its formula; else the CPU's kernels, with a warning. Throws if an operator
/// is not among `plugins`, or is no longer what the graph was built with.
Graph bind_plugins(const Graph& graph, const PluginRegistry& plugins, bool on_gpu,
                   SavedStates& states, Reporter& reporter);

/// Whether the graph, or one within it, calls a plugin's kernels.
bool has_plugins(const Graph& graph);

}  // namespace tenon
