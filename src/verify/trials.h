// The sizes at which an engine with dynamic shapes is verified.
#pragma once

#include "engine/engine.h"

namespace tenon {

struct ShapeTrial {
  /// "opt", "min", "max" or "sweep". Without a profile: "typical", "smaller", "larger" or "sweep".
  std::string label;
  size_t profile = 0;
  InputSizes sizes;
};

/// The opt, min and max of each profile, or of the `named` one, and then `sweep` more sizes per
/// profile that are spread evenly between min and max. None is there twice.
std::vector<ShapeTrial> plan_trials(const Engine& engine, std::optional<size_t> named, size_t sweep,
                                    uint64_t seed);

/// As `--shapes` takes them: an input that holds a shape has its values there.
NamedShapes shapes_by_name(const Engine& engine, const InputSizes& sizes);

/// Throws if the graph's checks refuse the sizes.
std::vector<NamedTensor> random_inputs(const Engine& engine, const InputSizes& sizes,
                                       uint64_t seed);

}  // namespace tenon
