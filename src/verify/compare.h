// Comparing an engine's outputs with what they should be.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/contents.h"

namespace tenon {

/// An element passes if `|actual - expected| <= atol + rtol * |expected|`. What is left out suits
/// the precision and the expected values' scale; for integers and booleans it is 0.
struct Tolerance {
  std::optional<double> atol;
  std::optional<double> rtol;
};

struct NonFinite {
  int64_t nan = 0;
  int64_t infinite = 0;
};

struct Comparison {
  std::string name;
  /// Such as `float32[1, 10]`.
  std::string type;
  /// Why the output fails; empty if it passes.
  std::string failure;
  double atol = 0;
  double rtol = 0;
  /// The pairs of elements that are both finite. The errors are over these.
  int64_t compared = 0;
  /// NaN matches NaN, and an infinity the same infinity.
  int64_t mismatches = 0;
  double max_abs_error = 0;
  /// Over the elements that are not expected to be 0.
  double max_rel_error = 0;
  /// `|actual - expected| / |expected|` in the Euclidean norm.
  double l2_error = 0;
  double cosine = 1;
  NonFinite actual;
  NonFinite expected;

  bool passed() const { return failure.empty(); }
};

Comparison compare(const NamedTensor& actual, const Tensor& expected, const Tolerance& tolerance,
                   Precision precision);

struct Divergence {
  /// The ONNX node that produces the tensor; empty for an output that no node computes.
  std::string node;
  std::string tensor;
};

struct Verdict {
  std::vector<Comparison> outputs;
  /// Outputs that there was no expected value for.
  std::vector<std::string> unchecked;
  /// Why the whole fails; empty if it passes. Comparing no finite number at all is a failure.
  std::string failure;
  /// The failing output that the graph computes first.
  std::optional<Divergence> first_divergence;

  bool passed() const { return failure.empty(); }
};

/// `actual` holds the engine's outputs, in order. `expected` is matched to them by name.
Verdict judge(const PortableEngine& engine, const std::vector<NamedTensor>& actual,
              const std::vector<NamedTensor>& expected, const Tolerance& tolerance);

}  // namespace tenon
