// What code generation and the choice of tactics need to know of a card. No CUDA header is needed.
#pragma once

#include <string>

namespace tenon::cuda {

struct Gpu {
  /// -1 for a card that is only compiled for.
  int ordinal = -1;
  std::string name;
  /// 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
  /// The most shared memory that one block may have.
  int shared_bytes = 0;

  bool is_present() const { return ordinal >= 0; }
  /// Warpgroup products and the tensor copy engine's forms that Tenon uses.
  bool is_hopper() const { return architecture == 90; }
  /// Whether a kernel may start before the one ahead of it has ended.
  bool overlaps_launches() const { return architecture >= 90; }
};

/// Throws, with the remedy, if there is no driver, no such card, or it is older than sm_80.
Gpu find_gpu(int ordinal);
/// A typical card of that architecture.
Gpu imagine_gpu(int architecture);

}  // namespace tenon::cuda
