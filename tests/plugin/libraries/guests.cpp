// Formulas with each kind of input, output and attribute, to be run inside ONNX Runtime.
#include <atomic>
#include <tenon/plugin.hpp>

using tenon::Node;
using tenon::op;
using tenon::Value;

TENON_FORMULA("t", "Affine", [](Value x, std::optional<Value> gain, std::optional<Value> bias) {
  const Value y = gain ? x * *gain : x;
  return bias ? y + *bias : y;
});

TENON_FORMULA("t", "Total", [](Value sum, const std::vector<Value>& rest) {
  for (const Value& next : rest) sum = sum + next;
  return sum;
});

TENON_FORMULA("t", "Best", [](Value x, Node node) {
  return op(2, "TopK", {x, tenon::Integers{node.integer("count", 1)}});
});

namespace {
std::atomic<int> expanded;
}

/// How often Tiled has been expanded, which is at least once in each build.
extern "C" int expansions() { return expanded; }

TENON_FORMULA("t", "Tiled", [](Value x, Node node) {
  ++expanded;
  return op("Tile", {x, tenon::Integers{node.integer("times", 1)}});
});

// It asks for `pads` and `fill` only once it has seen `mode`.
TENON_FORMULA("t", "Framed", [](Value x, Node node) {
  if (node.string("mode", "none") == "none") return x;
  return op("Pad", {x * node.real("gain", 1), node.integers("pads"), node.tensor("fill")});
});
