#include "backends/cpu/loops/winograd_loops.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/loops/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/loops/winograd_loops.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tenon::cpu::winograd::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::CappedTag<float, kChannels> kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Vector = hn::Vec<decltype(kFloats)>;

HWY_INLINE Vector plus(Vector sum, float factor, Vector x) {
  return hn::MulAdd(hn::Set(kFloats, factor), x, sum);
}

/// Along one axis, in place.
HWY_INLINE void spread(Vector* at, int stride) {
  constexpr float kNear2 = kNear * kNear;
  constexpr float kFar2 = kFar * kFar;
  Vector d[kPixels];
  HWY_UNROLL(6) for (int i = 0; i < kPixels; ++i) d[i] = at[i * stride];
  at[0] = plus(plus(d[4], -kNear2 - kFar2, d[2]), kNear2 * kFar2, d[0]);
  at[5 * stride] = plus(plus(d[5], -kNear2 - kFar2, d[3]), kNear2 * kFar2, d[1]);
  const auto pair = [&](int first, float point, float other_squared) HWY_ATTR {
    const Vector even = plus(d[4], -other_squared, d[2]);
    const Vector odd = plus(d[3], -other_squared, d[1]);
    at[first * stride] = plus(even, point, odd);
    at[(first + 1) * stride] = plus(even, -point, odd);
  };
  pair(1, kNear, kFar2);
  pair(3, kFar, kNear2);
}

/// Along one axis, in place: six products become the first four.
HWY_INLINE void gather(Vector* at, int stride) {
  const Vector near_sum = hn::Add(at[stride], at[2 * stride]);
  const Vector near_gap = hn::Sub(at[stride], at[2 * stride]);
  const Vector far_sum = hn::Add(at[3 * stride], at[4 * stride]);
  const Vector far_gap = hn::Sub(at[3 * stride], at[4 * stride]);
  const Vector zero = hn::Zero(kFloats);
  at[0] = hn::Add(at[0], hn::Add(near_sum, far_sum));
  at[stride] = plus(plus(zero, kNear, near_gap), kFar, far_gap);
  at[2 * stride] = plus(plus(zero, kNear * kNear, near_sum), kFar * kFar, far_sum);
  at[3 * stride] =
      plus(plus(at[5 * stride], kNear * kNear * kNear, near_gap), kFar * kFar * kFar, far_gap);
}

bool are_alike(const Tile<const float, kPixels>& pixels, int64_t channels) {
  constexpr float kWidestRatio = 256;
  // Zeros have no scale, and are held to lie beside ordinary numbers: those up to this.
  constexpr float kOrdinary = 4096;
  float least = HUGE_VALF;
  float most = 0;
  for (const float* pixel : pixels) {
    Vector largest = hn::Zero(kFloats);
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      largest = hn::Max(largest, hn::Abs(hn::LoadU(kFloats, pixel + channel)));
    }
    const float magnitude = hn::ReduceMax(kFloats, largest);
    least = std::min(least, magnitude == 0 ? kOrdinary / kWidestRatio : magnitude);
    most = std::max(most, magnitude);
  }
  return most <= kWidestRatio * least;
}

bool from_pixels(const Tile<const float, kPixels>& pixels, int64_t channels, float* factors,
                 int64_t pitch) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector tile[kProducts];
    for (int x = 0; x < kPixels; ++x) {
      HWY_UNROLL(6) for (int i = 0; i < kProducts; i += kPixels) {
        tile[i + x] = hn::LoadU(kFloats, pixels[i + x] + channel);
      }
      spread(tile + x, kPixels);
    }
    for (int i = 0; i < kProducts; i += kPixels) {
      spread(tile + i, 1);
      HWY_UNROLL(6) for (int x = 0; x < kPixels; ++x) {
        hn::StoreU(tile[i + x], kFloats, factors + (i + x) * pitch + channel);
      }
    }
  }
  return are_alike(pixels, channels);
}

bool from_products(const float* products, int64_t pitch, int64_t channels,
                   const Tile<float, kResults>& results) {
  Vector zero_if_finite = hn::Zero(kFloats);
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Vector tile[kProducts];
    for (int x = 0; x < kPixels; ++x) {
      HWY_UNROLL(6) for (int i = 0; i < kProducts; i += kPixels) {
        tile[i + x] = hn::LoadU(kFloats, products + (i + x) * pitch + channel);
      }
      gather(tile + x, kPixels);
    }
    for (int y = 0; y < kResults; ++y) {
      Vector* const row = &tile[y * kPixels];
      gather(row, 1);
      HWY_UNROLL(4) for (int x = 0; x < kResults; ++x) {
        hn::StoreU(row[x], kFloats, results[y * kResults + x] + channel);
        zero_if_finite = plus(zero_if_finite, 0, row[x]);
      }
    }
  }
  return hn::AllFalse(kFloats, hn::IsNaN(zero_if_finite));
}

}  // namespace
}  // namespace tenon::cpu::winograd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tenon::cpu::winograd {

HWY_EXPORT(from_pixels);
HWY_EXPORT(from_products);

bool transform_pixels(const Tile<const float, kPixels>& pixels, int64_t channels, float* factors,
                      int64_t pitch) {
  return HWY_DYNAMIC_DISPATCH(from_pixels)(pixels, channels, factors, pitch);
}

bool transform_products(const float* products, int64_t pitch, int64_t channels,
                        const Tile<float, kResults>& results) {
  return HWY_DYNAMIC_DISPATCH(from_products)(products, pitch, channels, results);
}

}  // namespace tenon::cpu::winograd
#endif
