#include "backends/cpu/loops/product_loops.h"

#include <algorithm>
#include <array>

#include "backends/cpu/loops/targets.h"
#include "base/arithmetic.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/loops/product_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX2
namespace hn = hwy::HWY_NAMESPACE;
constexpr int64_t kLanes = PanelProduct::kColumns / 2;
constexpr hn::FixedTag<float, kLanes> kFloats;
using Vector = hn::Vec<decltype(kFloats)>;

/// With two vectors for each, the sums take twelve of the sixteen registers.
constexpr int kMostRows = 6;

/// Multiplies the rows from `top`, and fetches `pace` floats of `ahead` for each step of the sum.
template <int kRows>
void multiply_rows(const PanelProduct& it, int64_t top, const float* ahead, int64_t pace) {
  Vector left[kRows];
  Vector right[kRows];
  HWY_UNROLL(6) for (int r = 0; r < kRows; ++r) left[r] = right[r] = hn::Zero(kFloats);
  const float* factors = it.factors + top * it.factor_pitch;
  const float* panel = it.panel;
  HWY_UNROLL(2) for (int64_t k = 0; k < it.depth; ++k, panel += 2 * kLanes, ahead += pace) {
    const Vector low = hn::Load(kFloats, panel);
    const Vector high = hn::Load(kFloats, panel + kLanes);
    __builtin_prefetch(ahead, /*rw=*/0, /*locality=*/2);
    HWY_UNROLL(6) for (int r = 0; r < kRows; ++r) {
      const Vector factor = hn::Set(kFloats, factors[r * it.factor_pitch + k]);
      left[r] = hn::MulAdd(factor, low, left[r]);
      right[r] = hn::MulAdd(factor, high, right[r]);
    }
  }
  const auto finish = [&](Vector sums, int64_t row, int64_t column) HWY_ATTR {
    const int64_t count = it.columns - column;
    if (count <= 0) return;
    const float* first = it.first + row * it.first_pitch + column;
    float* to = it.sums + row * it.sum_pitch + column;
    if (count >= kLanes) return hn::StoreU(hn::Add(sums, hn::LoadU(kFloats, first)), kFloats, to);
    hn::StoreN(hn::Add(sums, hn::LoadN(kFloats, first, count)), kFloats, to, count);
  };
  HWY_UNROLL(6) for (int r = 0; r < kRows; ++r) {
    finish(left[r], top + r, 0);
    finish(right[r], top + r, kLanes);
  }
}

void multiply_panel(const PanelProduct& it) {
  constexpr std::array kByRows{multiply_rows<1>, multiply_rows<2>, multiply_rows<3>,
                               multiply_rows<4>, multiply_rows<5>, multiply_rows<kMostRows>};
  // Groups are of like height, since a low one has too few sums to hide their latency.
  const int64_t groups = divide_up(it.rows, int64_t{kMostRows});
  const int64_t pace = divide_up(PanelProduct::kColumns, groups);
  const int64_t size = it.depth * PanelProduct::kColumns;
  for (int64_t group = 0, top = 0; group < groups; ++group) {
    const int64_t height = divide_up(it.rows - top, groups - group);
    const int64_t fetched = std::min(group * pace * it.depth, size - pace * it.depth);
    kByRows[height - 1](it, top, it.panel + size + fetched, pace);
    top += height;
  }
}

PanelLoop find_panel_loop() { return multiply_panel; }
#else
PanelLoop find_panel_loop() { return nullptr; }
#endif

}  // namespace
}  // namespace tenon::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu {

HWY_EXPORT(find_panel_loop);

PanelLoop panel_loop() { return HWY_DYNAMIC_DISPATCH(find_panel_loop)(); }

}  // namespace tenon::cpu
#endif
