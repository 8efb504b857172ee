#include "backends/cuda/widen_channels.h"

#include <numeric>

#include "backends/cuda/codegen/slabs.h"
#include "base/arithmetic.h"
#include "fusion/program.h"
#include "ir/rewriter.h"

namespace tenon::cuda {
namespace {

struct Folding {
  /// How many pixels of the last axis become one.
  int64_t pixels;
  /// Channels per pixel, padded.
  int64_t channels;
  /// Taps along the last axis, afterwards.
  int64_t taps;
};

Tensor fold_weights(const Tensor& weights, const Folding& folding) {
  const Ints& from = weights.shape();
  Ints shape = from;
  shape[1] = folding.pixels * folding.channels;
  shape.back() = folding.taps;
  Tensor folded(weights.dtype(), shape);
  const int64_t rows = weights.size() / from[0] / from[1] / from.back();
  for (int64_t at = 0; at < weights.size(); ++at) {
    const int64_t tap = at % from.back();
    const int64_t row = at / from.back() % rows;
    const int64_t channel = at / from.back() / rows % from[1];
    const int64_t output = at / from.back() / rows / from[1];
    const int64_t wide_channel = tap % folding.pixels * folding.channels + channel;
    const int64_t line = (output * shape[1] + wide_channel) * rows + row;
    folded.set(line * folding.taps + tap / folding.pixels, weights.at(at));
  }
  return folded;
}

/// [N, C, ..., W * pixels] to [N, pixels * C, ..., W].
Value fold_pixels(Emitter& emit, Value x, int64_t pixels, Expr width) {
  if (pixels == 1) return x;
  Dims shape = emit.shape(x);
  shape.back() = width;
  Dims split = shape;
  split.emplace_back(pixels);
  Ints order = row_major_order(shape.size());
  order.insert(order.begin() + 1, std::ssize(shape));
  shape[1] = shape[1] * pixels;
  return emit.reshape(emit.transpose(emit.reshape(x, split), order), shape);
}

std::optional<Value> widen(Rewriter& rewriter, Value value) {
  const Node& node = rewriter.source().node(value);
  const auto* given = node.as<op::Conv>();
  if (given == nullptr || given->groups != 1) return std::nullopt;
  const Tensor* weights = rewriter.source().constant(node.inputs[1]);
  if (weights == nullptr || weights->size() == 0) return std::nullopt;
  const DType type = weights->dtype();
  const int64_t run = chunk_of(type);
  if ((!is_half(type) && type != DType::I8) || weights->shape()[1] % run == 0) return std::nullopt;

  op::Conv conv = *given;
  Window& window = conv.window;
  const int64_t channels = weights->shape()[1];
  const int64_t taps = weights->shape().back();
  const int64_t stride = window.strides.back();
  const int64_t pixels = window.dilations.back() == 1 && stride <= taps ? stride : 1;
  const int64_t multiple = run / std::gcd(run, pixels);
  const Folding folding{pixels, round_up(channels, multiple), divide_up(taps, pixels)};

  Value x = rewriter.mapped(node.inputs[0]);
  const Dims shape = rewriter.shape(x);
  const Expr width = node.type.shape.back() + folding.taps - 1;
  op::Pad pad{Dims(shape.size(), 0), Dims(shape.size(), 0)};
  pad.after[1] = folding.channels - channels;
  if (pixels > 1) {
    pad.before.back() = window.pads_before.back();
    pad.after.back() = width * pixels - shape.back() - pad.before.back();
    window.pads_before.back() = window.pads_after.back() = 0;
    window.strides.back() = 1;
  }
  // The padding belongs with whatever made the input, so that the two are one step.
  const Origins origins = std::exchange(rewriter.origins, rewriter.graph().node(x).origins);
  x = rewriter.add(std::move(pad), {x, rewriter.scalar(rewriter.dtype(x), 0)});
  rewriter.origins = origins;
  x = fold_pixels(rewriter, x, pixels, width);
  return rewriter.add(std::move(conv), {x, rewriter.constant(fold_weights(*weights, folding))});
}

}  // namespace

Graph widen_channels(const Graph& graph) { return Rewriter::run(graph, widen); }

}  // namespace tenon::cuda
