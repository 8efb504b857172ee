// Every scalar function, cast and reduction, on every type.
#include <bit>
#include <limits>

#include "backends/model.h"

namespace tenon::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::vector<DType> all_types() {
  std::vector<DType> types;
  for (int i = 0; i <= static_cast<int>(DType::F64); ++i) types.push_back(static_cast<DType>(i));
  return types;
}

std::vector<Scalar> awkward_values(DType type) {
  std::vector<Scalar> values = {Scalar::lowest(type), Scalar::highest(type)};
  for (const double value :
       {0.0, 1.0, -1.0, 2.0, 3.0, -7.0, 8.0, 16.0, 33.0, 64.0, 100.0, -200.0}) {
    values.push_back(Scalar::of(type, value));
  }
  if (!is_float(type)) return values;
  for (const double value : {-0.0, 0.5, -0.3, 2.5, 1e-6, 1e-40, 1e20, -1e20, std::nan("")}) {
    values.push_back(Scalar::of(type, value));
  }
  return values;
}

/// Two tensors that hold every pair of awkward values.
std::vector<Tensor> awkward_pairs(DType type) {
  const std::vector<Scalar> values = awkward_values(type);
  const int64_t count = std::ssize(values);
  std::vector<Tensor> pair = {Tensor(type, {count * count}), Tensor(type, {count * count})};
  for (int64_t i = 0; i < count * count; ++i) {
    pair[0].set(i, values[i / count]);
    pair[1].set(i, values[i % count]);
  }
  return pair;
}

/// A few units in the last place.
Tolerance rounding_of(DType type) {
  if (type == DType::F16) return {6e-8, 1e-3};
  if (type == DType::BF16) return {1e-15, 8e-3};
  return {1e-15, type == DType::F32 ? 5e-7 : 1e-14};
}

std::string pair_graph(DType type, std::string_view result) {
  return text("symbol n; a = input {0}[n]; b = input {0}[n]; output \"y\" = {1}", short_name(type),
              result);
}

TEST(Functions, AgreeOnAwkwardValuesOfEveryType) {
  for (const DType type : all_types()) {
    for (int i = 0; i <= static_cast<int>(Function::Select); ++i) {
      const auto function = static_cast<Function>(i);
      if (!accepts(function, type)) continue;
      const std::string_view operands[] = {"a", "a, b", "cast(b, to=bool), a, b"};
      const std::string call = text("{}({})", function, operands[info(function).arity - 1]);
      EXPECT_TRUE(Model(pair_graph(type, call), {.tune = false})
                      .agrees(awkward_pairs(type), rounding_of(type)));
    }
  }
}

TEST(Functions, CastsAreExactBetweenAllTypes) {
  for (const DType from : all_types()) {
    for (const DType to : all_types()) {
      const Model model(pair_graph(from, text("cast(a, to={})", short_name(to))), {.tune = false});
      EXPECT_TRUE(model.agrees(awkward_pairs(from), {0, 0}));
    }
  }
}

TEST(Functions, CompoundsKeepLimitsAndNan) {
  for (const char* call :
       {"mul(a, sigmoid(a))", "mul(tanh(softplus(a)), a)", "min(max(a, b), 6)"}) {
    const Model model(pair_graph(DType::F32, call));
    EXPECT_TRUE(model.agrees(awkward_pairs(DType::F32), rounding_of(DType::F32)));
    // The reference rounds each of up to three steps, where a GPU rounds once.
    EXPECT_TRUE(
        Model(pair_graph(DType::F16, call)).agrees(awkward_pairs(DType::F16), {2e-7, 2e-3}));
  }
}

TEST(CpuFunctions, MultiplyAndAddRoundTwice) {
  if (!on_cpu()) GTEST_SKIP() << "a promise of the CPU backend alone";
  const Model model("a = input f32[999]; b = input f32[999]; y = add(mul(a, b), a); output y");
  EXPECT_TRUE(model.agrees_at({}, {0, 0}));
}

TEST(CpuFunctions, HalfTypesAreRoundedAfterEachInstruction) {
  if (!on_cpu()) GTEST_SKIP() << "a promise of the CPU backend alone";
  for (const DType type : {DType::F16, DType::BF16}) {
    const Model model(pair_graph(type, "sub(add(mul(a, b), 100), 100)"));
    EXPECT_TRUE(model.agrees_at({{"n", 500}}, {0, 0}));
  }
}

TEST(CpuFunctions, VectorFormsAreAccurateOverAllFloats) {
  if (!on_cpu()) GTEST_SKIP() << "a promise of the CPU backend alone";
  constexpr int64_t kCount = 1 << 17;
  Tensor floats(DType::F32, {kCount});
  for (uint32_t i = 0; i < kCount; ++i) {
    floats.mutable_elements<float>()[i] = std::bit_cast<float>(i * 32771U);
  }
  constexpr double kUlp = 0x1p-23;
  constexpr double kLeastSubnormal = 0x1p-149;
  const auto agrees_within = [&](std::string_view call, Tolerance tolerance) {
    return Model(pair_graph(DType::F32, call)).agrees({floats, floats}, tolerance);
  };
  for (const char* name : {"exp", "log", "tanh", "erf", "sigmoid", "softplus", "rsqrt"}) {
    EXPECT_TRUE(agrees_within(text("{}(a)", name), {2 * kLeastSubnormal, 3 * kUlp}));
  }
  // Far below 0 the rounding of the square is magnified, on a result that is nearly 0.
  for (const char* name : {"gelu", "gelu_tanh"}) {
    EXPECT_TRUE(agrees_within(text("{}(a)", name), {1e-8, 4 * kUlp}));
  }
}

TEST(Reductions, AgreeOnEveryTypeAlongRowsAndColumns) {
  for (const DType type : all_types()) {
    for (const char* reduction : {"sum", "product", "max", "min"}) {
      if (type == DType::Bool && reduction[0] != 'm') continue;
      for (const char* axes : {"0", "1", "0, 1"}) {
        Tolerance tolerance = rounding_of(type);
        tolerance.absolute = 20 * tolerance.relative;
        EXPECT_TRUE(agrees(text("x = input {}[19, 37]; y = reduce(x, reduction={}, axes=[{}]); "
                                "output y",
                                short_name(type), reduction, axes),
                           tolerance));
      }
    }
  }
}

TEST(Reductions, ExtremaKeepNanWhereverItLies) {
  const Model model(R"(x = input f32[41, 41]
      output "rows" = reduce(x, reduction=max, axes=[1])
      output "columns" = reduce(x, reduction=min, axes=[0]))");
  std::vector<Tensor> inputs = model.inputs();
  inputs[0].set(1, Scalar::of(DType::F32, kInfinity));
  for (int64_t i = 2; i < 41; ++i) inputs[0].set(i * 42, Scalar::of(DType::F32, std::nan("")));
  EXPECT_TRUE(model.agrees(inputs));
}

}  // namespace
}  // namespace tenon::test
