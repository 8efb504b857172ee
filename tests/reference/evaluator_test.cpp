// Every expected value here was worked out from the operator's definition, not by Tenon.
#include "reference/evaluator.h"

#include "base/error.h"
#include "support/graphs.h"

namespace tenon {
namespace {

Tensor value_of(std::string_view term) {
  return reference::evaluate(test::graph_of(text("output \"y\" = {}", term)), {}).front();
}

struct Row {
  std::string_view term;
  std::string_view expected;
};

void expect_values(std::initializer_list<Row> rows, test::Tolerance tolerance = {0, 0}) {
  for (const Row& row : rows) {
    EXPECT_TRUE(test::are_close(value_of(row.term), value_of(row.expected), tolerance)) << row.term;
  }
}

TEST(Evaluator, ExactFloatFunctions) {
  expect_values({
      {"abs(f32[2] {-2, 3})", "f32[2] {2, 3}"},
      {"neg(f64[2] {-2, 3})", "f64[2] {2, -3}"},
      {"sign(f32[4] {-2, 0, 3, nan})", "f32[4] {-1, 0, 1, nan}"},
      {"relu(f32[3] {-2, 3, nan})", "f32[3] {0, 3, nan}"},
      {"floor(f32[2] {-1.5, 1.5})", "f32[2] {-2, 1}"},
      {"ceil(f32[2] {-1.5, 1.5})", "f32[2] {-1, 2}"},
      {"round(f32[4] {0.5, 1.5, 2.5, -2.5})", "f32[4] {0, 2, 2, -2}"},
      {"rsqrt(f32[2] {4, 0})", "f32[2] {0.5, inf}"},
      {"mod(f32[2] {-7, 7}, f32[2] {3, -3})", "f32[2] {2, -2}"},
      {"rem(f32[2] {-7, 7}, f32[2] {3, -3})", "f32[2] {-1, 1}"},
      {"pow(f32[2] {-2, 9}, f32[2] {3, 0.5})", "f32[2] {-8, 3}"},
      {"min(f32[3] {1, nan, 1}, f32[3] {2, 0, nan})", "f32[3] {1, nan, nan}"},
      {"max(f32[3] {1, nan, 1}, f32[3] {2, 0, nan})", "f32[3] {2, nan, nan}"},
      {"is_nan(f16[2] {inf, nan})", "bool[2] {0, 1}"},
      {"is_inf(f32[2] {-inf, nan})", "bool[2] {1, 0}"},
      {"less_equal(f32[3] {1, 2, nan}, 1)", "bool[3] {1, 0, 0}"},
      {"select(bool[2] {1, 0}, f32[2] {1, 2}, 7)", "f32[2] {1, 7}"},
  });
}

TEST(Evaluator, TranscendentalFunctions) {
  const std::vector<std::pair<std::string_view, double>> at_one_half = {
      {"exp", 1.6487213},      {"log", -0.6931472},  {"sqrt", 0.7071068},
      {"sin", 0.4794255},      {"cos", 0.8775826},   {"tan", 0.5463025},
      {"asin", 0.5235988},     {"acos", 1.0471976},  {"atan", 0.4636476},
      {"sinh", 0.5210953},     {"cosh", 1.1276260},  {"tanh", 0.4621172},
      {"asinh", 0.4812118},    {"atanh", 0.5493061}, {"erf", 0.5204999},
      {"sigmoid", 0.6224593},  {"gelu", 0.3457312},  {"softplus", 0.9740770},
      {"gelu_tanh", 0.3457140}};
  for (const auto& [name, expected] : at_one_half) {
    EXPECT_NEAR(value_of(text("{}(f64[] {{0.5}})", name)).at(0).real, expected, 1e-7) << name;
  }
  expect_values({{"acosh(f32[] {2})", "f32[] {1.3169579}"},
                 {"softplus(f32[2] {-1000, 1000})", "f32[2] {0, 1000}"},
                 {"sigmoid(f32[2] {-1000, 1000})", "f32[2] {0, 1}"}},
                {1e-7, 0});
}

TEST(Evaluator, IntegersWrapAndNeverTrap) {
  expect_values({
      {"add(i8[] {127}, 1)", "i8[] {-128}"},
      {"sub(u8[] {0}, 1)", "u8[] {255}"},
      {"mul(i64[] {9007199254740993}, 3)", "i64[] {27021597764222979}"},
      {"div(i32[3] {-7, 7, 7}, i32[3] {2, -2, 0})", "i32[3] {-3, -3, 0}"},
      {"div(i64[] {-9223372036854775808}, -1)", "i64[] {-9223372036854775808}"},
      {"mod(i32[3] {-7, 7, 7}, i32[3] {3, -3, 0})", "i32[3] {2, -2, 0}"},
      {"rem(i64[2] {-7, -9223372036854775808}, i64[2] {3, -1})", "i64[2] {-1, 0}"},
      {"pow(i32[4] {3, 2, -1, -1}, i32[4] {4, -1, -3, -2})", "i32[4] {81, 0, -1, 1}"},
      {"sign(i16[3] {-5, 0, 5})", "i16[3] {-1, 0, 1}"},
      {"abs(u64[] {18446744073709551615})", "u64[] {18446744073709551615}"},
      {"less(u64[] {1}, 18446744073709551615)", "bool[] {1}"},
      {"shift_left(u8[3] {3, 3, 3}, u8[3] {1, 7, 8})", "u8[3] {6, 128, 0}"},
      {"shift_right(i8[3] {-8, -8, 8}, i8[3] {1, 8, -1})", "i8[3] {-4, 0, 0}"},
      {"not(u8[] {5})", "u8[] {250}"},
      {"not(bool[2] {0, 1})", "bool[2] {1, 0}"},
      {"xor(or(and(i32[] {12}, 10), 1), 3)", "i32[] {10}"},
  });
}

TEST(Evaluator, RoundsEachValueOnce) {
  expect_values({
      {"add(add(f16[] {2048}, 1), 1)", "f16[] {2048}"},
      {"reduce(f16[3] {2048, 1, 1}, axes=[0])", "f16[1] {2050}"},
      {"matmul(f32[1, 3] {1e8, 1, -1e8}, f32[3, 1] {1, 1, 1})", "f32[1, 1] {1}"},
      {"cast(f32[2] {-1.9, 1.9}, to=i32)", "i32[2] {-1, 1}"},
      {"cast(f32[] {70000}, to=f16)", "f16[] {inf}"},
  });
}

TEST(Evaluator, Movement) {
  expect_values({
      {"transpose(reshape(iota(length=6), shape=[2, 3]), permutation=[1, 0])",
       "i64[3, 2] {0, 3, 1, 4, 2, 5}"},
      {"broadcast(u8[2, 1] {1, 2}, shape=[2, 2])", "u8[2, 2] {1, 1, 2, 2}"},
      {"slice(iota(length=6), starts=[5], steps=[-2], shape=[3])", "i64[3] {5, 3, 1}"},
      {"slice(iota(length=6), starts=[6], shape=[0])", "i64[0] {}"},
      {"concat(f32[2, 1] {1, 2}, f32[2, 0] {}, f32[2, 2] {3, 4, 5, 6}, axis=1)",
       "f32[2, 3] {1, 3, 4, 2, 5, 6}"},
      {"pad(iota(length=3), 9, before=[2], after=[-1])", "i64[4] {9, 9, 0, 1}"},
      {"pad(iota(length=3), before=[2], after=[1], mode=edge)", "i64[6] {0, 0, 0, 1, 2, 2}"},
      {"pad(iota(length=3), before=[3], after=[1], mode=reflect)", "i64[7] {1, 2, 1, 0, 1, 2, 1}"},
      {"pad(iota(length=3), before=[1], after=[2], mode=wrap)", "i64[6] {2, 0, 1, 2, 0, 1}"},
      {"gather(f32[2, 3] {1, 2, 3, 4, 5, 6}, i64[2, 1] {-1, 0}, sources=[0, -1])",
       "f32[2, 1] {3, 4}"},
      {"gather(f32[2, 2] {1, 2, 3, 4}, i64[1] {1}, i64[1] {0}, sources=[-1, -1])", "f32[1] {3}"},
  });
  EXPECT_THROW(value_of("gather(f32[2] {1, 2}, i64[1] {2}, sources=[-1])"), Error);
}

TEST(Evaluator, Reductions) {
  expect_values({
      {"reduce(f32[2, 2] {1, 2, 3, 4}, reduction=mean, axes=[0])", "f32[1, 2] {2, 3}"},
      {"reduce(i32[2, 2] {1, 2, 3, 4}, reduction=product, axes=[1])", "i32[2, 1] {2, 12}"},
      {"reduce(f32[3] {1, nan, 2}, reduction=max, axes=[0])", "f32[1] {nan}"},
      {"reduce(bool[2, 2] {1, 0, 1, 1}, reduction=min, axes=[1])", "bool[2, 1] {0, 1}"},
      {"reduce(i8[0] {}, reduction=max, axes=[0])", "i8[1] {-128}"},
      {"pool(f32[1, 1, 3] {-1, -2, -3}, taps=[2], pads_before=[1])", "f32[1, 1, 3] {-1, -1, -2}"},
      {"pool(f32[1, 1, 3] {2, 4, 8}, reduction=mean, taps=[2], strides=[2], pads_after=[1])",
       "f32[1, 1, 2] {3, 4}"},
  });
}

TEST(Evaluator, Products) {
  expect_values({
      {"matmul(i32[2, 1, 2] {1, 2, 3, 4}, i32[2, 1] {10, 1})", "i32[2, 1, 1] {12, 34}"},
      {"matmul(f32[2, 1, 2] {1, 2, 3, 4}, f32[2, 2, 1] {10, 1, 1, 10})", "f32[2, 1, 1] {12, 43}"},
      {"conv(f32[1, 1, 2, 3] {1, 2, 3, 4, 5, 6}, f32[1, 1, 2, 2] {1000, 100, 10, 1})",
       "f32[1, 1, 1, 2] {1245, 2356}"},
      {"conv(f32[1, 1, 4] {1, 2, 3, 4}, f32[1, 1, 2] {10, 1}, strides=[2], dilations=[2],"
       "     pads_before=[1])",
       "f32[1, 1, 2] {2, 24}"},
      {"conv(f32[1, 4, 1] {1, 2, 3, 4}, f32[2, 2, 1] {10, 1, 1, 10}, groups=2)",
       "f32[1, 2, 1] {12, 43}"},
      {"conv_transpose(f32[1, 1, 2] {1, 10}, f32[1, 1, 3] {1, 2, 3}, strides=[2], pads_before=[1],"
       "               pads_after=[-1])",
       "f32[1, 1, 5] {2, 13, 20, 30, 0}"},
      {"conv_transpose(f32[1, 2, 1] {1, 10}, f32[2, 2, 1] {1, 2, 3, 4}, groups=2)",
       "f32[1, 4, 1] {1, 2, 30, 40}"},
  });
}

TEST(Evaluator, Composites) {
  expect_values(
      {
          {"softmax(f32[3] {0, 1.0986123, -inf})", "f32[3] {0.25, 0.75, 0}"},
          {"norm(f16[2] {-1000, 3000}, axes=[0])", "f16[2] {-1, 1}"},
          {"norm(f32[2] {1, 7}, axes=[0], epsilon=75, centered=false)", "f32[2] {0.1, 0.7}"},
          {"attention(f32[1, 1, 2, 1] {2, 2}, f32[1, 1, 2, 1] {0, 1.0986123},"
           "          f32[1, 1, 2, 1] {4, 8}, scale=0.5, causal=true)",
           "f32[1, 1, 2, 1] {4, 7}"},
          {"attention(f32[1, 1, 2, 1] {1, 1}, f32[1, 1, 1, 1] {1}, f32[1, 1, 1, 1] {5},"
           "          f32[1, 1, 2, 1] {-inf, 0}, zero_masked_rows=true)",
           "f32[1, 1, 2, 1] {0, 5}"},
      },
      {1e-6, 0});
}

TEST(Evaluator, BindsSymbolsAndRunsChecks) {
  const Graph graph = test::graph_of(R"(
    symbol n 1..8
    x = input f32[n]
    pairs = reshape(x, shape=[floordiv(n, 2), 2])
    output "sizes" = from_dims(values=[3*n + 1]))");
  const auto run = [&](DType dtype, int64_t size) {
    return reference::evaluate(graph, {Tensor(dtype, {size})}).front().to_integers();
  };
  EXPECT_EQ(run(DType::F32, 4), Ints{13});
  EXPECT_THROW(run(DType::F32, 3), Error);
  EXPECT_THROW(run(DType::F32, 10), Error);
  EXPECT_THROW(run(DType::F16, 4), Error);
}

}  // namespace
}  // namespace tenon
