// The transforms of Winograd's F(4x4, 3x3), on float32 images with their channels last.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace tenon::cpu::winograd {

/// A tile is 4x4 results, from 6x6 pixels, through 36 products.
inline constexpr int kResults = 4;
inline constexpr int kPixels = 6;
inline constexpr int kProducts = kPixels * kPixels;
/// Channels must be a multiple of this.
inline constexpr int kChannels = 16;

/// The polynomials are taken at 0, at plus and minus each of these, and at infinity. They round
/// several times less than the usual 1 and 2, and are exact in binary.
inline constexpr float kNear = 0.625F;
inline constexpr float kFar = 1.5F;

/// A pixel's channels, for each pixel of a tile in row-major order.
template <class T, int kSide>
using Tile = std::array<T*, size_t{kSide} * kSide>;

/// Writes the channels of factor `i` to `factors + i * pitch`. Gives whether the pixels are of
/// like magnitude, so that the rounding of one does not drown another.
bool transform_pixels(const Tile<const float, kPixels>& pixels, int64_t channels, float* factors,
                      int64_t pitch);
/// The reverse, from the products. Gives whether all the results are finite.
bool transform_products(const float* products, int64_t pitch, int64_t channels,
                        const Tile<float, kResults>& results);

}  // namespace tenon::cpu::winograd
