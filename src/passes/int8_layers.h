// Which products can run in int8, and the tensors whose ranges that takes.
#pragma once

#include "passes/wishes.h"

namespace tenon::passes {

/// Tensor cores sum bytes 16 or 32 at a time, which an image's channels leave mostly idle.
inline constexpr int64_t kMostThinChannels = 4;
inline constexpr std::string_view kNoRange = "the calibration has no range for its input";

/// Why a float32 product can never be quantized, or nothing if it can.
std::string_view int8_obstacle(const Graph& graph, Value product);
/// The float32 products without one.
Values int8_candidates(const Graph& graph);

/// Those of `products` that are wished in int8 and gain from it. The others are explained.
/// `by_default` is whether one without a pin is wished so.
Values worth_int8(const Graph& graph, const Values& products, const Wishes& wishes,
                  bool by_default);
/// The same among all candidates, less those that condition speech and have no pin.
Values int8_layers(const Graph& graph, const Wishes& wishes, bool by_default);

/// The axis of its first operand that a product sums over.
int64_t summed_axis(const Graph& graph, Value product);
/// The weights of a candidate.
Tensor weights_of(const Graph& graph, Value product);
/// The addition of a constant for each channel, if that is the product's only reader.
std::optional<Value> bias_addition(const Graph& graph, const Uses& uses, Value product);

/// Names what calibration measures and ONNX has no name for, such as the tensors inside a function.
/// Gives all the values to measure.
Values name_for_calibration(Graph& graph);
bool is_made_up(std::string_view name);
void drop_made_up_names(Graph& graph);

/// The range of `x`, or else of a tensor that has all of its values. Null if there is none.
const TensorRange* find_range(const Graph& graph, const TensorRanges& ranges, Value x);

}  // namespace tenon::passes
