// DeformConv: a matrix product of the weights with samples that are gathered where data says.
#include "onnx/operators/sampling.h"
#include "onnx/operators/selection.h"
#include "onnx/operators/table.h"
#include "onnx/operators/windows.h"

namespace tenon::importer {
namespace {

using enum Function;

/// Samples are laid out as [batch, places, taps, offset groups, channels of one], so that a
/// coordinate serves a whole row of channels, and a place's samples are one row of the product.
class Deformation {
 public:
  explicit Deformation(Call& call)
      : call_(&call),
        window_(window_of_convolution(call)),
        x_(call.input(0)),
        sizes_(call.shape(x_)),
        taps_(part_of(call.shape(call.input(1)), 2)),
        groups_(call.positive("offset_group", 1)) {
    for (size_t i = 0; i < taps_.size(); ++i) {
      const Expr padded = sizes_[i + 2] + window_.pads_before[i] + window_.pads_after[i];
      const Expr span = (taps_[i] - 1) * window_.dilations[i] + 1;
      places_.push_back(floor_div(padded - span, window_.strides[i]) + 1);
    }
    call.require(equal(mod(sizes_[1], groups_), 0), "{} channels do not make {} offset groups",
                 {sizes_[1], groups_});
  }

  const Dims& places() const { return places_; }

  /// As [batch * places, taps, channels].
  Value samples() const {
    Call& call = *call_;
    const Expr each = floor_div(sizes_[1], groups_);
    const Dims shape{sizes_[0], product(places_), product(taps_), groups_, each};
    const Value grouped =
        call.reshape(call.widened(x_), {sizes_[0], groups_, each, product(part_of(sizes_, 2))});
    const Value table = corners();
    const Value zero = call.scalar(call.dtype(grouped), 0);
    std::optional<Value> sum;
    for (int64_t corner = 0; corner < int64_t{1} << taps_.size(); ++corner) {
      const Value index = call.cast(call.slice(table, 4, 2 * corner, 1), DType::I64);
      const Value weight = call.cast(call.slice(table, 4, 2 * corner + 1, 1), call.dtype(grouped));
      const Value pixel = call.add(op::Gather{{0, 3, 4, op::Gather::kIndexed}},
                                   {grouped, call.broadcast(index, shape)});
      // The element that stands in for one outside the image may be infinite.
      const Value term = call.map(
          Select, {call.map(Equal, {weight, zero}), zero, call.apply_to(Mul, pixel, weight)});
      sum = sum ? call.map(Add, {*sum, term}) : term;
    }
    return call.reshape(call.cast(*sum, call.dtype(x_)),
                        {sizes_[0] * product(places_), product(taps_), sizes_[1]});
  }

 private:
  /// An input with `count` numbers for each sample, which take the channels' axis.
  Value per_sample(size_t index, std::string_view name, int64_t count) const {
    Call& call = *call_;
    const Value given = call.input_of_rank(index, call.rank(x_), call.rank(x_));
    const Dims wanted = joined({{sizes_[0], groups_ * product(taps_) * count}, places_});
    for (size_t axis = 0; axis < wanted.size(); ++axis) {
      const Expr size = call.shape(given)[axis];
      call.require(equal(size, wanted[axis]),
                   text("axis {} of the {} has size {{}}, and must have {{}}", axis, name),
                   {size, wanted[axis]});
    }
    const Dims split{sizes_[0], groups_, product(taps_), count, product(places_)};
    return call.transpose(call.reshape(call.widened(given), split), {0, 4, 2, 1, 3});
  }

  /// For each pixel around each sample, along the channels' axis: its position in the image, and
  /// its weight. They are one tensor of float64, so that one kernel makes them in any precision.
  Value corners() const {
    Call& call = *call_;
    const int64_t axes = std::ssize(taps_);
    const Dims halves(axes + 1, 2);
    const Dims shape{sizes_[0], product(places_), product(taps_), groups_, product(halves)};
    const auto spread = [&](Value x) { return call.cast(call.broadcast(x, shape), DType::F64); };
    const Value offsets = per_sample(2, "offset", axes);
    const Values places = coordinates_of(call, call.positions(product(places_), 1, 5), places_);
    const Values taps = coordinates_of(call, call.positions(product(taps_), 2, 5), taps_);
    const Values sides = coordinates_of(call, call.positions(product(halves), 4, 5), halves);
    const Value zero = call.scalar(DType::F64, 0);
    Value index = zero;
    Value weight =
        call.has_input(4) ? spread(per_sample(4, "mask", 1)) : call.scalar(DType::F64, 1);
    for (int64_t i = 0; i < axes; ++i) {
      const Value spaced =
          call.map(Add, {call.map(Mul, {places[i], call.index(window_.strides[i])}),
                         call.map(Mul, {taps[i], call.index(window_.dilations[i])})});
      const Value regular = call.map(Sub, {spaced, call.index(window_.pads_before[i])});
      const Value offset = spread(call.slice(offsets, 4, i, 1));
      const Value step = call.map(Add, {call.map(Floor, {offset}), spread(sides[i])});
      const Value position = call.map(Add, {spread(regular), step});
      const Value share = linear_filter(call, call.map(Abs, {call.map(Sub, {offset, step})}));
      const Tap tap = tap_on_axis(call, position, share, sizes_[i + 2]);
      index = call.map(Add, {call.map(Mul, {index, call.size_as(DType::F64, sizes_[i + 2])}),
                             call.cast(tap.index, DType::F64)});
      weight = call.map(Select, {tap.exists, call.map(Mul, {weight, share}), zero});
    }
    return call.map(Select, {call.map(Equal, {spread(sides.back()), zero}), index, weight});
  }

  Call* call_;
  Window window_;
  Value x_;
  Dims sizes_;
  Dims taps_;
  Expr groups_;
  Dims places_;
};

Operands deform_conv(Call& call) {
  const Deformation deformation(call);
  const Value weights = call.input(1);
  const Dims sizes = call.shape(call.input(0));
  const Expr groups = call.positive("group", 1);
  const Expr filters = call.shape(weights)[0];
  const Expr depth = call.shape(weights)[1];
  call.require(equal(sizes[1], depth * groups) * equal(mod(filters, groups), 0),
               "{} filters of depth {} do not fit {} channels in {} groups",
               {filters, depth, sizes[1], groups});
  const Value samples = deformation.samples();
  const Expr rows = call.shape(samples)[0];
  const Expr taps = call.shape(samples)[1];
  const Expr each = floor_div(filters, groups);
  const Value left =
      call.transpose(call.reshape(samples, {rows, taps, groups, depth}), {2, 0, 1, 3});
  const Value right =
      call.transpose(call.reshape(weights, {groups, each, depth, taps}), {0, 3, 2, 1});
  const Value products = call.matmul(call.reshape(left, {groups, rows, taps * depth}),
                                     call.reshape(right, {groups, taps * depth, each}));
  const Value images =
      call.reshape(products, {groups, sizes[0], product(deformation.places()), each});
  const Value y = call.reshape(call.transpose(images, {1, 0, 3, 2}),
                               joined({{sizes[0], filters}, deformation.places()}));
  return {with_bias(call, y, 3)};
}

}  // namespace

Rows deform_conv_rows() {
  return {{"DeformConv", deform_conv, "The weights' shape is static; finite values"}};
}

}  // namespace tenon::importer
