// Seeded tensors, and comparisons whose failures say where.
#pragma once

#include <gtest/gtest.h>

#include <cmath>

#include "base/format.h"
#include "ir/graph.h"

namespace tenon::test {

/// Floats are uniform in (-1, 1), integers in [0, 3], and bools even. The same on every machine.
inline Tensor random_tensor(DType dtype, const Ints& shape, uint64_t seed) {
  Tensor result(dtype, shape);
  uint64_t state = (seed + 1) * 0x9e3779b97f4a7c15;
  for (int64_t i = 0; i < result.size(); ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    const double unit = (static_cast<double>(state >> 40) + 0.5) / (1 << 24);
    const double whole = std::floor(unit * (dtype == DType::Bool ? 2 : 4));
    result.set(i, Scalar::of(dtype, is_float(dtype) ? 2 * unit - 1 : whole));
  }
  return result;
}

/// One tensor for each input. `sizes` gives symbols their values by name; the others are 2, 3, 4
/// and so on, as far as their ranges allow.
inline std::vector<Tensor> random_inputs(
    const Graph& graph, const std::vector<std::pair<std::string, int64_t>>& sizes = {},
    uint64_t seed = 0) {
  Bindings bindings;
  int64_t next = 2;
  for (const Expr symbol : graph.symbols()) {
    bindings.set(symbol, std::max(symbol.range().min, std::min(next++, symbol.range().max)));
    for (const auto& [name, size] : sizes) {
      if (name == symbol.name()) bindings.set(symbol, size);
    }
  }
  std::vector<Tensor> inputs;
  for (const Port& port : graph.inputs()) {
    const TensorType& type = graph.type(port.value);
    inputs.push_back(random_tensor(type.dtype, bindings.evaluate(type.shape),
                                   (seed + 1) * 1000 + inputs.size()));
  }
  return inputs;
}

/// Floats may differ by `absolute + relative * |expected|`; NaN matches NaN alone.
struct Tolerance {
  double absolute = 1e-5;
  double relative = 1e-5;
};

/// Types and shapes must be equal, and so must integers and bools.
inline ::testing::AssertionResult are_close(const Tensor& actual, const Tensor& expected,
                                            Tolerance tolerance = {}) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return ::testing::AssertionFailure()
           << text("got {}{}, expected {}{}", actual.dtype(), actual.shape(), expected.dtype(),
                   expected.shape());
  }
  for (int64_t i = 0; i < actual.size(); ++i) {
    const Scalar got = actual.at(i);
    const Scalar wanted = expected.at(i);
    if (got == wanted || (std::isnan(got.real) && std::isnan(wanted.real))) continue;
    const double allowed = tolerance.absolute + tolerance.relative * std::fabs(wanted.real);
    if (is_float(got.type) && std::isfinite(wanted.real) &&
        std::fabs(got.real - wanted.real) <= allowed) {
      continue;
    }
    return ::testing::AssertionFailure()
           << text("element {} of {} is {}, expected {}", i, actual.shape(), got.to_double(),
                   wanted.to_double());
  }
  return ::testing::AssertionSuccess();
}

inline ::testing::AssertionResult are_close(const std::vector<Tensor>& actual,
                                            const std::vector<Tensor>& expected,
                                            Tolerance tolerance = {}) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure()
           << text("got {} tensors, expected {}", actual.size(), expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    ::testing::AssertionResult result = are_close(actual[i], expected[i], tolerance);
    if (!result) return result << " in tensor " << i;
  }
  return ::testing::AssertionSuccess();
}

}  // namespace tenon::test
