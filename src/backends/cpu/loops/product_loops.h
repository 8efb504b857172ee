// The inner loop of a float32 matrix product, on a panel of packed weights.
#pragma once

#include <cstdint>

namespace tenon::cpu {

/// `sums[r, c] = first[r, c] + Σk factors[r, k] * panel[k, c]`. Pitches count elements.
struct PanelProduct {
  static constexpr int64_t kColumns = 16;

  int64_t rows = 0;
  /// The panel has kColumns, of which this many count.
  int64_t columns = 0;
  int64_t depth = 0;
  const float* factors = nullptr;
  int64_t factor_pitch = 0;
  /// Aligned to a row. As much again must follow it in memory, and is fetched meanwhile.
  const float* panel = nullptr;
  /// May be `sums`.
  const float* first = nullptr;
  int64_t first_pitch = 0;
  float* sums = nullptr;
  int64_t sum_pitch = 0;
};

using PanelLoop = void (*)(const PanelProduct& product);
/// Null unless the processor's widest instruction set is AVX2, for whose registers it is laid out.
PanelLoop panel_loop();

}  // namespace tenon::cpu
