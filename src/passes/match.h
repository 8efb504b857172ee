// Questions that several passes ask of a simplified graph.
#pragma once

#include "base/reporter.h"
#include "ir/view.h"

namespace tenon::passes {

/// In elements. A smaller constant may be made from nothing, or copied, without a second thought.
inline constexpr int64_t kLargeConstant = int64_t{1} << 16;

/// A score that has this added to it loses every bit of its own, and gets no weight from softmax.
inline constexpr double kMaskedScore = -1e30;

inline constexpr float kSmallestNormalHalf = 0x1p-14F;

/// Conv, ConvTranspose or MatMul.
bool is_product(const Node& node);
/// A product, or an Attention or an Rnn, which are made of products.
bool holds_products(const Node& node);
/// What `value` is a view of, or else itself.
Value viewed(const Graph& graph, Value value);
/// What `value` is a Broadcast of, or else itself.
Value unbroadcast(const Graph& graph, Value value);

/// The operands of `value`, if it is a Map of `function`.
std::optional<Values> operands_of(const Graph& graph, Value value, Function function);
/// The number that `value` repeats.
std::optional<double> literal_of(const Graph& graph, Value value);

/// Whether a tensor has elements, and all with the same bits.
bool is_uniform(const Tensor& tensor);

struct Scaled {
  Value value;
  double factor;
};
/// `value` as another value times a number, if it is a Mul or a Div by a literal.
std::optional<Scaled> as_scaled(const Graph& graph, Value value);

/// The axis of a product's result that its weights index, if they are a constant of their own.
std::optional<int64_t> channel_axis(const Graph& graph, Value product);
/// The elements of a constant that varies along `axis` at most: one, or one for each channel.
std::optional<Tensor> channel_constant(const Graph& graph, Value value, int64_t axis);
/// A shape of `rank` that is 1 but on `axis`.
Ints shape_along(int64_t rank, int64_t axis, int64_t size);

/// Reports why `rewrite` leaves `value` as it is.
std::nullopt_t decline(Reporter& reporter, std::string_view rewrite, const Graph& graph,
                       Value value, std::string_view reason);

}  // namespace tenon::passes
