#include "onnx/operators/scales.h"

#include <algorithm>

namespace tenon::importer {
namespace {

using enum Function;

using PartialFractions = std::vector<std::optional<Fraction>>;

/// Exporters join constant ones, for the batch and the channels, to the scales that they compute.
void add_known_elements(Call& call, Value vector, PartialFractions& known) {
  if (const std::optional<Fractions> all = call.folder().contents(vector)) {
    known.insert(known.end(), all->begin(), all->end());
  } else if (const Node node = call.graph().node(vector); node.is<op::Concat>()) {
    for (const Value part : node.inputs) add_known_elements(call, part, known);
  } else {
    known.resize(known.size() + product(call.shape(vector)).value());
  }
}

/// For each scale, a row of its numerator, its denominator and the scaled size.
Value resolve_on_device(Call& call, Value scales, const Dims& sizes) {
  constexpr double kFinest = 1 << 24;
  const auto column = [&](Value x) { return call.cast(call.aligned(x, 0, 2), DType::F64); };
  const auto in_float32 = [&](Value x) { return call.cast(call.cast(x, DType::F32), DType::F64); };
  const Value scale = column(scales);
  const auto numerator = [&](Value below) {
    return call.map(Round, {call.map(Mul, {scale, below})});
  };
  const Value tried =
      call.map(Add, call.cast(call.positions(kLargestSimpleDenominator, 1, 2), DType::F64), 1);
  const Value fits = call.map(Equal, {in_float32(call.map(Div, {numerator(tried), tried})), scale});
  const Value below = call.reduce(
      Reduction::Min, call.map(Select, {fits, tried, call.scalar(DType::F64, kFinest)}), {1});
  const Value size = in_float32(call.map(Mul, {column(emit_sizes(call, sizes)), scale}));
  return call.cast(call.concat({numerator(below), below, size}, 1), DType::I64);
}

}  // namespace

std::vector<Scaled> apply_scales(Call& call, Value scales, const Dims& sizes) {
  constexpr int64_t kLargest = 1 << 20;
  if (call.shape(scales) != Dims{std::ssize(sizes)}) {
    fail("it has scales of shape {} for {} axes", call.shape(scales), sizes.size());
  }
  PartialFractions known;
  add_known_elements(call, scales, known);
  Dims read;
  if (std::ranges::count(known, std::optional<Fraction>()) != 0) {
    read = call.folder().read(call, resolve_on_device(call, scales, sizes), kAnySize);
  }
  std::vector<Scaled> result;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Fraction scale = known[i] ? *known[i] : Fraction{read[3 * i], read[3 * i + 1]};
    call.require(is_less({0}, scale) * is_less(scale, {kLargest}),
                 text("scales must lie between 0 and {}", kLargest));
    result.push_back({scale, known[i] ? scaled_size(sizes[i], scale) : read[3 * i + 2]});
  }
  return result;
}

}  // namespace tenon::importer
