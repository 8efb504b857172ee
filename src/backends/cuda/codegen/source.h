// A generated kernel, and the writer that collects its arguments while its code is being written.
#pragma once

#include "backends/cuda/codegen/tensor_map.h"

namespace tenon::cuda {

/// The kernel's name. Its first parameter holds, 8 bytes each: an address per entry of `buffers`, a
/// value per entry of `sizes`, and the address of the fault flag. The `maps` follow.
inline constexpr const char* kKernelName = "tenon_kernel";

struct Source {
  std::string code;
  std::vector<BufferId> buffers;
  Dims sizes;
  std::vector<TensorMap> maps;
  /// Whatever bounds an index. While these and `sizes` fit, 32-bit index arithmetic is exact.
  Dims extents;
  Expr blocks;
  /// The grid's second dimension, which the code may declare to be one cluster.
  int splits = 1;
  /// Whether all blocks must run at once.
  bool cooperative = false;
  /// Whether it may start while the kernel before it ends, where the GPU allows that.
  bool starts_early = true;
  int threads = 0;
  int shared_bytes = 0;
};

/// Whether 32-bit indices serve an extent.
bool fits_32_bits(int64_t extent);
/// The condition that they serve all the extents and sizes of `source`.
Expr has_narrow_indices(const Source& source);

/// Code is written for use inside a struct derived from `Arguments`.
class SourceWriter {
 public:
  explicit SourceWriter(const std::vector<Buffer>& buffers) : buffers_(buffers) {}

  const Buffer& describe(BufferId buffer) const { return buffers_[buffer]; }
  /// The name of a buffer's address.
  std::string buffer(BufferId buffer);
  /// Indices print by name. Every part without one is computed by the host, as an argument.
  std::string index(Expr e);
  /// The same, with the terms that depend on `varying` last, so that a compiler hoists the others.
  std::string index(Expr e, Expr varying);
  /// "true" if there are no guards.
  std::string condition(const Guards& guards);
  /// Adds a parameter: `map0`, then `map1`.
  void map(TensorMap map) { source_.maps.push_back(std::move(map)); }
  /// Notes a bound on some index.
  void bound(Expr extent);

  /// Gives `preamble`, the Arguments, a struct Problem with `members`, and the kernel, in which
  /// that struct is `p`. `attributes` go before the kernel's name.
  Source finish(std::string_view preamble, std::string_view members, std::string_view attributes,
                std::string_view statement);

 private:
  std::string size(Expr e);
  std::string atom(Expr e);

  const std::vector<Buffer>& buffers_;
  Source source_;
};

/// `N` neighbouring values of an index, handled by one thread: `index` becomes `N * group + lane`.
struct Lanes {
  Lanes(const Axis& axis, int count, std::string group_name);

  int count;
  Expr index;
  Axis group;
  /// Prints as `l`, and is 0 where `count` is 1.
  Expr lane;

  Expr spread(Expr e) const;
  /// As `spread`, in a form without the lane if the guard is the same for all of them.
  Expr spread_guard(Expr guard) const;
  bool varies(Expr e) const { return count > 1 && depends_on(e, lane); }
  /// Of a spread offset: the first lane's, if the lanes are one aligned run of memory.
  std::optional<Expr> run_start(Expr offset) const;
};

/// The largest power of two up to `most` that is known to divide `extent`.
int lanes_dividing(Expr extent, int most);

}  // namespace tenon::cuda
