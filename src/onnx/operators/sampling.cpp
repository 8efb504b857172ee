// GridSample: reading a tensor at coordinates that are themselves data.
#include "onnx/operators/sampling.h"

#include "onnx/operators/table.h"

namespace tenon::importer {
namespace {

using enum Function;

/// Each is a gather of its own.
constexpr size_t kMostTerms = 256;

/// Coordinates are worked out in float64, so that lowering the precision cannot move them.
class AxisSampler {
 public:
  AxisSampler(Call& call, Expr size)
      : call_(&call),
        size_(size),
        padding_(call.choice("padding_mode", {"zeros", "border", "reflection"})),
        margin_(call.flag("align_corners") ? 0 : 0.5),
        last_(call.size_as(DType::F64, size - 1)),
        extent_(call.map(Add, last_, 2 * margin_)) {}

  /// `unit` runs from -1 to 1 over the axis.
  std::vector<Tap> taps(Value unit, std::string_view mode) const {
    Call& call = *call_;
    const Value share = call.map(Mul, call.map(Add, call.cast(unit, DType::F64), 1), 0.5);
    Value x = call.map(Sub, call.map(Mul, {share, extent_}), margin_);
    const bool is_cubic = mode.ends_with("cubic");
    if (!is_cubic) x = padded(x);
    if (mode == "nearest") return {tap(call.map(Round, {x}), std::nullopt)};
    const Value base = call.map(Floor, {x});
    std::vector<Tap> taps;
    for (int offset = is_cubic ? -1 : 0; offset <= (is_cubic ? 2 : 1); ++offset) {
      const Value position = call.map(Add, base, offset);
      const Value distance = call.map(Abs, {call.map(Sub, {x, position})});
      taps.push_back(
          tap(is_cubic ? padded(position) : position,
              is_cubic ? cubic_filter(call, distance, -0.75) : linear_filter(call, distance)));
    }
    return taps;
  }

 private:
  Value inside(Value x) const { return call_->clamp(x, call_->scalar(DType::F64, 0), last_); }

  Value padded(Value x) const {
    Call& call = *call_;
    if (padding_ != "reflection") return padding_ == "border" ? inside(x) : x;
    // An aligned axis of size 1 has no extent, and whatever the period, the clamp then gives 0.
    const Value period = call.map(Max, call.map(Mul, extent_, 2), 1);
    const Value phase = call.map(Rem, {call.map(Abs, {call.map(Add, x, margin_)}), period});
    return inside(call.map(Sub, call.map(Min, {phase, call.map(Sub, {period, phase})}), margin_));
  }

  Tap tap(Value position, std::optional<Value> weight) const {
    return tap_on_axis(*call_, position, weight, size_);
  }

  Call* call_;
  Expr size_;
  std::string_view padding_;
  /// How far the grid's -1 and 1 lie beyond the centres of the end elements.
  double margin_;
  Value last_;
  Value extent_;
};

/// Sums over every choice of one tap for each of the axes that `operands` has no index for yet.
Value sum_of_rest(Call& call, const std::vector<std::vector<Tap>>& axes, const Values& operands,
                  const op::Gather& gather, const Dims& shape) {
  if (operands.size() > axes.size()) return call.add(gather, operands);
  std::optional<Value> sum;
  for (const Tap& tap : axes[operands.size() - 1]) {
    Values extended = operands;
    extended.push_back(call.broadcast(tap.index, shape));
    const Value rest = sum_of_rest(call, axes, extended, gather, shape);
    const Value weighted =
        tap.weight ? call.apply_to(Mul, rest, call.cast(*tap.weight, call.dtype(rest))) : rest;
    // A weight of 0 would not do: the element that stands in may be infinite.
    const Value term = call.map(Select, {tap.exists, weighted, call.scalar(call.dtype(rest), 0)});
    sum = sum ? call.map(Add, {*sum, term}) : term;
  }
  return *sum;
}

Operands grid_sample(Call& call) {
  const Value x = call.input_of_rank(0, 3);
  const int64_t last = call.rank(x) - 1;
  const Value grid = call.input_of_rank(1, last + 1, last + 1);
  const Dims sizes = call.shape(x);
  const Dims points = part_of(call.shape(grid), 1, last);
  call.require(
      equal(call.shape(grid)[last], last - 1) * equal(call.shape(grid)[0], sizes[0]),
      text("a grid of shape {} does not fit an input of shape {}", call.shape(grid), sizes));
  const auto mode = call.choice("mode", {"linear", "nearest", "cubic", "bilinear", "bicubic"});
  std::vector<std::vector<Tap>> axes;
  size_t terms = 1;
  for (int64_t axis = 2; axis <= last; ++axis) {
    // A point lists its coordinates from the last axis to the first.
    const Value unit =
        call.reshape(call.slice(grid, last, last - axis, 1), joined({{sizes[0], 1}, points}));
    axes.push_back(AxisSampler(call, sizes[axis]).taps(unit, mode));
    terms *= axes.back().size();
    if (terms > kMostTerms) fail("each sample would blend more than {} elements", kMostTerms);
  }
  const bool blends_integers = terms > 1 && !is_float(call.dtype(x));
  const Value source = blends_integers ? call.cast(x, DType::F64) : call.widened(x);
  op::Gather gather{{0, 1}};
  gather.sources.resize(call.rank(x), op::Gather::kIndexed);
  const Value y = sum_of_rest(call, axes, {source}, gather, joined({part_of(sizes, 0, 2), points}));
  return {call.cast(y, call.dtype(x))};
}

}  // namespace

Tap tap_on_axis(Call& call, Value position, std::optional<Value> weight, Expr size) {
  const Value zero = call.scalar(DType::F64, 0);
  const Value inside = call.clamp(position, zero, call.size_as(DType::F64, size - 1));
  const Value exists = call.map(Equal, {position, inside});
  return {call.cast(call.map(Select, {exists, position, zero}), DType::I64), weight, exists};
}

Value linear_filter(Call& call, Value distance) {
  return call.map(Max, call.map(Add, call.map(Neg, {distance}), 1), 0);
}

Value cubic_filter(Call& call, Value distance, double a) {
  const Value zero = call.scalar(call.dtype(distance), 0);
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    Value sum = zero;
    for (const double next : coefficients)
      sum = call.map(Add, call.map(Mul, {sum, distance}), next);
    return sum;
  };
  const Value far =
      call.map(Select, {call.map(Less, distance, 2), polynomial({a, -5 * a, 8 * a, -4 * a}), zero});
  return call.map(Select, {call.map(Less, distance, 1), polynomial({a + 2, -a - 3, 0, 1}), far});
}

Rows sampling_rows() {
  return {{"GridSample", grid_sample, "Up to 8 spatial axes in linear mode, and 4 in cubic"}};
}

}  // namespace tenon::importer
