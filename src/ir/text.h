// The Graph's text form. Tests are written in it, and engine files store it.
#pragma once

#include <string>
#include <string_view>

#include "ir/graph.h"

namespace tenon {

/// With `weights`, all but tiny constants are appended there and printed as references, and
/// `parse_graph` restores the graph exactly. Without, every constant is printed in full.
std::string print_graph(const Graph& graph, std::vector<Tensor>* weights = nullptr);

/// Errors give the line. Every node goes through type inference, so the result is well typed.
Graph parse_graph(std::string_view source, const std::vector<Tensor>& weights = {});

}  // namespace tenon
