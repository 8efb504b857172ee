// Random operators. Each number is a hash of a seed, the count of runs and its position, so it
// needs no state, fuses like any arithmetic, and is the same on every device.
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/scopes.h"
#include "onnx/operators/table.h"

namespace tenon::importer {
namespace {

using enum Function;

/// How often the model's node has drawn numbers so far: once in each turn that is written out.
uint64_t count_generators(const Graph& graph, const Origins& origins) {
  uint64_t count = 0;
  for (const Value value : graph.values()) {
    const Node& node = graph.node(value);
    if (node.is<op::RunCount>() && node.origins == origins) ++count;
    for (const Graph* inner : subgraphs_of(node.operation))
      count += count_generators(*inner, origins);
  }
  return count;
}

/// The numbers of one node, by Steele, Lea and Flood's SplitMix64.
class Generator {
 public:
  explicit Generator(Call& call)
      : call_(call),
        seed_(seed_of(call)),
        runs_(call.cast(call.add(op::RunCount{}, {}), DType::U64)) {}

  /// In [0, 1), with all the bits of float32 or float64. Each call gives other numbers.
  Value uniform(DType dtype, const Dims& shape) {
    const int bits = dtype == DType::F64 ? 53 : 24;
    const Value positions = call_.cast(call_.add(op::Iota{product(shape)}, {}), DType::U64);
    const Value state = hashed(hashed(word(seed_), word(++draws_)), runs_);
    const Value random = hashed(state, call_.reshape(positions, shape));
    const Value whole = call_.cast(call_.map(ShiftRight, {random, word(64 - bits)}), DType::I64);
    return call_.map(Mul, call_.cast(whole, dtype), std::ldexp(1.0, -bits));
  }

 private:
  /// With no seed, the node's place stands in. Calls of one function have places of their own.
  static uint64_t seed_of(Call& call) {
    if (call.has("seed")) {
      return std::bit_cast<uint64_t>(call.real("seed")) +
             count_generators(call.graph(), call.origins) * 0xd1342543de82ef95;
    }
    uint64_t seed = call.graph().size();
    for (const unsigned char letter : describe(call.origins)) seed = seed * 0x100000001b3 + letter;
    return seed;
  }

  Value word(uint64_t bits) {
    return call_.constant(
        Tensor::scalar(Scalar::of_integer(DType::U64, static_cast<int64_t>(bits))));
  }

  /// The `count`th number of the sequence that starts at `state`.
  Value hashed(Value state, Value count) {
    const auto folded = [&](Value x, int shift) {
      return call_.map(Xor, {x, call_.map(ShiftRight, {x, word(shift)})});
    };
    Value x = call_.map(Add, {call_.map(Mul, {count, word(0x9e3779b97f4a7c15)}), state});
    x = call_.map(Mul, {folded(x, 30), word(0xbf58476d1ce4e5b9)});
    x = call_.map(Mul, {folded(x, 27), word(0x94d049bb133111eb)});
    return folded(x, 31);
  }

  Call& call_;
  uint64_t seed_;
  Value runs_;
  uint64_t draws_ = 0;
};

/// The value of `dtype` that is nearest to `limit`, among those beyond it on the side of `side`.
double next_beyond(DType dtype, double limit, double side) {
  for (double gap = std::fabs(std::nextafter(limit, side * HUGE_VAL) - limit);; gap *= 2) {
    const double rounded = Scalar::of(dtype, limit + side * gap).real;
    if (!((rounded - limit) * side <= 0)) return rounded;
  }
}

Value uniform(Call& call, const TensorType& type) {
  const double low = call.real("low", 0);
  const double high = call.real("high", 1);
  if (!(low <= high) || !std::isfinite(high - low)) {
    throw Refusal(text("it cannot draw from {} to {}", low, high),
                  "make \"low\" and \"high\" finite, and put them in order");
  }
  const bool overflows = std::isinf(Scalar::of(DType::F32, high - low).real);
  const DType wide = overflows ? DType::F64 : compute_type(type.dtype);
  const Value spread = call.map(Mul, Generator(call).uniform(wide, type.shape), high - low);
  const Value drawn = call.map(Add, spread, low);
  if (low == high) return drawn;
  // Rounding must neither reach `high` nor fall below `low`.
  const double rounded_low = Scalar::of(type.dtype, low).real;
  const double least = rounded_low < low ? next_beyond(type.dtype, low, 1) : rounded_low;
  return call.clamp(drawn, call.scalar(wide, least),
                    call.scalar(wide, next_beyond(type.dtype, high, -1)));
}

/// Box and Muller's transform.
Value normal(Call& call, const TensorType& type) {
  const DType wide = compute_type(type.dtype);
  Generator generator(call);
  const Value above_zero =
      call.map(Sub, {call.scalar(wide, 1), generator.uniform(wide, type.shape)});
  const Value radius = call.map(Sqrt, {call.map(Mul, call.map(Log, {above_zero}), -2)});
  const Value angle = call.map(Mul, generator.uniform(wide, type.shape), 2 * std::numbers::pi);
  const Value standard = call.map(Mul, {radius, call.map(Cos, {angle})});
  return call.map(Add, call.map(Mul, standard, call.real("scale", 1)), call.real("mean", 0));
}

using Distribution = Value (*)(Call&, const TensorType&);

Operands draw(Call& call, Distribution distribution, DType usual, Dims shape) {
  const DType dtype = call.element_type("dtype", usual);
  if (!is_float(dtype)) {
    throw Error(text("it draws floats, not {}", dtype),
                "set the attribute \"dtype\" to a float type");
  }
  return {call.cast(distribution(call, {dtype, std::move(shape)}), dtype)};
}

template <Distribution kDistribution>
Operands of_shape(Call& call) {
  const Ints shape = call.integers("shape");
  element_count(shape);  // Refuses negative sizes.
  return draw(call, kDistribution, DType::F32, to_dims(shape));
}

template <Distribution kDistribution>
Operands like_input(Call& call) {
  return draw(call, kDistribution, call.dtype(call.input(0)), call.shape(call.input(0)));
}

Value float_input(Call& call, Value x) {
  if (!is_float(call.dtype(x))) fail("it takes floats, not {}", call.dtype(x));
  return call.widened(x);
}

Operands bernoulli(Call& call) {
  const Value chance = float_input(call, call.input(0));
  const Value drawn = Generator(call).uniform(call.dtype(chance), call.shape(chance));
  return {call.cast(call.map(Less, {drawn, chance}),
                    call.element_type("dtype", call.dtype(call.input(0))))};
}

/// Counts the running sums that a draw passes. Doubles keep rare classes beside likely ones.
Operands multinomial(Call& call) {
  const Value logits = call.cast(float_input(call, call.input_of_rank(0, 2, 2)), DType::F64);
  const Expr batch = call.shape(logits)[0];
  const Expr classes = call.shape(logits)[1];
  const int64_t samples = call.positive("sample_size", 1);
  call.require(less(0, classes), "it has no classes to draw from");
  const Value weights =
      call.map(Exp, {call.map(Sub, {logits, call.reduce(Reduction::Max, logits, {1})})});
  const Value sums =
      call.reshape(call.add(op::PrefixScan{Reduction::Sum, 1}, {weights}), {batch, 1, classes});
  const Value drawn = call.map(Mul, {Generator(call).uniform(DType::F64, {batch, samples, 1}),
                                     call.slice(sums, 2, classes - 1, 1)});
  const Value passed = call.map(LessEqual, {call.slice(sums, 2, 0, classes - 1), drawn});
  const Value counts = call.reduce(Reduction::Sum, call.cast(passed, DType::I64), {2});
  return {call.cast(call.squeeze(counts, {2}), call.element_type("dtype", DType::I32))};
}

/// The share of elements to drop, which is 0 outside training. Nothing if it is known to be 0.
std::optional<Value> dropout_ratio(Call& call) {
  const double usual = call.real("ratio", 0.5);
  call.ignore_input(1);
  // Opsets before 7 train unless `is_test` is set, but exporters that leave it out mean inference.
  const Value trains = call.has_input(2)
                           ? call.cast(call.scalar_input(2), DType::Bool)
                           : call.scalar(DType::Bool, call.flag("is_test", true) ? 0 : 1);
  const std::optional<Tensor> decided = call.folder().constant(trains);
  if (decided && decided->at(0).integer == 0) return std::nullopt;
  const Value ratio =
      call.has_input(1) ? float_input(call, call.scalar_input(1)) : call.scalar(DType::F32, usual);
  if (const std::optional<Tensor> known = call.folder().constant(ratio)) {
    const double share = known->at(0).real;
    if (share == 0) return std::nullopt;
    if (!(share > 0 && share < 1)) fail("its ratio is {}, but must be from 0 to below 1", share);
  }
  return call.map(Select, {trains, ratio, call.scalar(call.dtype(ratio), 0)});
}

Operands dropout(Call& call) {
  const Value x = call.input(0);
  const DType mask = call.opset() < 10 ? call.dtype(x) : DType::Bool;
  const std::optional<Value> ratio = dropout_ratio(call);
  call.ignore("seed");
  if (!ratio) return {x, call.broadcast(call.scalar(mask, 1), call.shape(x))};
  const Value wide = float_input(call, x);
  const DType dtype = call.dtype(wide);
  const Value share = call.cast(*ratio, dtype);
  const Value kept = call.map(LessEqual, {share, Generator(call).uniform(dtype, call.shape(x))});
  const Value scaled = call.map(Div, {wide, call.map(Sub, {call.scalar(dtype, 1), share})});
  return {call.cast(call.map(Select, {kept, scaled, call.scalar(dtype, 0)}), call.dtype(x)),
          call.cast(kept, mask)};
}

}  // namespace

Rows random_rows() {
  return {
      {"Bernoulli", bernoulli},
      {"Dropout", dropout},
      {"Multinomial", multinomial},
      {"RandomNormal", of_shape<normal>},
      {"RandomNormalLike", like_input<normal>},
      {"RandomUniform", of_shape<uniform>},
      {"RandomUniformLike", like_input<uniform>},
  };
}

}  // namespace tenon::importer
