#include "passes/rewriting.h"

namespace tenon::test {
namespace {

constexpr std::string_view kVocoder = "conv_transpose(frames, f32[4, 4, 2] @3, strides=[2])";
constexpr std::string_view kDurations = "cast(reduce(ceil(exp(h)), axes=[0, 1, 2]), to=i64)";

/// The types of the convolutions, in order, where `length` is the number of frames.
std::string layer_types(std::string_view length, std::string_view upsampled = kVocoder,
                        Precision precision = Precision::Fp16) {
  const Graph source = graph_of(text(R"(
    symbol n 0..100
    x = input f32[1, 4, 6]
    h = conv(x, f32[4, 4, 1] @0)
    read = to_dims(reshape({}, shape=[1]), binds=[n])
    stretched = broadcast(slice(h, shape=[1, 4, 1]), shape=[1, 4, n + 1])
    frames = conv(stretched, f32[4, 4, 1] @1)
    output "y" = conv(tanh({}), f32[1, 4, 1] @2))",
                                     length, upsampled));
  const Graph graph =
      passes::lower_to_half(source, Reporter::silent(), passes::Wishes(precision),
                            precision == Precision::Fp16 ? DType::F16 : DType::BF16);
  std::vector<std::string_view> types;
  for (const Value value : graph.values()) {
    if (graph.node(value).is<op::Conv, op::ConvTranspose>())
      types.push_back(short_name(graph.dtype(value)));
  }
  return join(types, " ");
}

TEST(Speech, OnlyTheVocoderIsNarrowed) {
  EXPECT_EQ(layer_types(kDurations), "f32 f32 f16 f16");
  EXPECT_EQ(layer_types(kDurations, kVocoder, Precision::Bf16), "f32 f32 bf16 bf16");
  EXPECT_EQ(layer_types("slice(prefix_scan(cast(h, to=i64), axis=2), starts=[0, 0, 5], "
                        "shape=[1, 1, 1])"),
            "f32 f32 f16 f16");
}

TEST(Speech, DurationsMayBeMovedBeforeTheyAreSummed) {
  for (const std::string_view moved : {
           "concat(ceil(h), x, axis=2)",
           "gather(ceil(h), i64[1, 1, 2] {3, 0}, sources=[0, 1, -1])",
           "scatter(ceil(h), f32[1, 1, 1] {1}, i64[1, 1, 1] {0}, sources=[0, 1, -1])",
       }) {
    EXPECT_EQ(layer_types(text("cast(reduce({}, axes=[0, 1, 2]), to=i64)", moved)),
              "f32 f32 f16 f16")
        << moved;
  }
}

TEST(Speech, WithNoVocoderOnlyTheDurationsAreHeld) {
  EXPECT_EQ(layer_types(kDurations, "frames"), "f32 f16 f16");
  EXPECT_EQ(layer_types(kDurations, "conv_transpose(frames, f32[4, 1, 2] @3, groups=4)"),
            "f32 f16 f16 f16");
}

TEST(Speech, OtherSizesHoldNothingBack) {
  for (const std::string_view length : {
           "reduce(cast(less(round(h), 2), to=i64), axes=[0, 1, 2])",
           "reduce(cast(ceil(h), to=i64), reduction=max, axes=[0, 1, 2])",
           "reduce(cast(select(less(h, 2), x, neg(x)), to=i64), axes=[0, 1, 2])",
           "cast(reduce(h, axes=[0, 1, 2]), to=i64)",
           "cast(reduce(ceil(x), axes=[0, 1, 2]), to=i64)",
       }) {
    EXPECT_EQ(layer_types(length), "f16 f16 f16 f16") << length;
  }
}

}  // namespace
}  // namespace tenon::test
