// Which tilings are worth compiling. A rough model of the time ranks them; the tuner decides.
#include <algorithm>
#include <array>

#include "backends/cuda/codegen/product.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

using Crew = Tiling::Crew;
using Engine = Tiling::Engine;

constexpr size_t kMostOffered = 6;
constexpr size_t kMostBesideStreamed = 4;
/// The rates below are for halves. A slab of any type takes the tensor cores as long.
constexpr int kSlabDepth = kLineBytes / 2;

struct Sizes {
  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t slabs;

  int64_t blocks(const Tiling& tiling) const {
    return batch * divide_up(rows, tiling.rows) * divide_up(columns, tiling.columns) *
           tiling.splits;
  }
};

/// In clock cycles of the busiest multiprocessor.
double estimated_time(const Tiling& tiling, const Sizes& sizes, const Gpu& gpu) {
  constexpr double kBytesPerCycle = 64;
  constexpr double kSlabOverhead = 100;
  constexpr double kBlockOverhead = 300;
  constexpr double kOverheadPerSplit = 250;
  constexpr double kExchangedPerCycle = 4;
  constexpr double kFinishedPerCycle = 8;
  const double products_per_cycle =
      tiling.engine == Engine::Scalar ? 90 : (tiling.engine == Engine::Warps ? 1500 : 3000);
  const double area = tiling.rows * tiling.columns;
  const double slab = area * kSlabDepth / products_per_cycle + kSlabOverhead +
                      stage_bytes(tiling.rows, tiling.columns) / kBytesPerCycle *
                          (tiling.engine == Engine::Scalar ? 4 : 1);
  const double block =
      static_cast<double>(divide_up(sizes.slabs, tiling.splits)) * slab + area / kFinishedPerCycle +
      kBlockOverhead +
      (tiling.splits > 1 ? tiling.splits * kOverheadPerSplit + area / kExchangedPerCycle : 0);
  return static_cast<double>(divide_up(sizes.blocks(tiling), gpu.multiprocessors)) * block;
}

/// As deep as lets two blocks share a multiprocessor, and no deeper than the work.
int stages_for(const Tiling& tiling, const Sizes& sizes, bool depth_is_fixed) {
  constexpr int kBudget = 96 * 1024;
  const int most = std::clamp(kBudget / stage_bytes(tiling.rows, tiling.columns), 3, 8);
  if (!depth_is_fixed) return most;
  return static_cast<int>(std::clamp<int64_t>(divide_up(sizes.slabs, tiling.splits) + 1, 2, most));
}

std::vector<Tiling> tensor_core_tilings(Engine engine, const Sizes& sizes, const Gpu& gpu,
                                        bool depth_is_fixed) {
  std::vector<Tiling> all;
  for (const int rows : {64, 128}) {
    for (const int columns : {32, 64, 128}) {
      for (const int splits : {1, 2, 4, 8}) {
        Tiling tiling{engine, rows, columns, 0, splits};
        tiling.stages = stages_for(tiling, sizes, depth_is_fixed);
        const bool worth_splitting = gpu.is_hopper() && sizes.slabs >= int64_t{2} * splits &&
                                     sizes.blocks(tiling) <= int64_t{2} * gpu.multiprocessors;
        if (splits == 1 || worth_splitting) all.push_back(tiling);
      }
    }
  }
  return all;
}

/// As `estimated_time`. Copies overlap with products, and so do epilogues where warpgroups
/// alternate.
double estimated_streaming_time(const Tiling& tiling, const Sizes& sizes, const Gpu& gpu) {
  constexpr double kProductsPerCycle = 3700;
  constexpr double kBytesPerCycle = 48;
  constexpr double kFinishedPerCycle = 10;
  constexpr double kTileOverhead = 300;
  const double area = tiling.rows * tiling.columns;
  const double multiplying =
      static_cast<double>(sizes.slabs) * kSlabDepth *
      std::max(area / kProductsPerCycle, (tiling.rows + tiling.columns) * 2 / kBytesPerCycle);
  const double finishing = area / kFinishedPerCycle + kTileOverhead;
  const auto turns = static_cast<double>(divide_up(sizes.blocks(tiling), gpu.multiprocessors));
  if (tiling.crew == Crew::Sharing) return turns * (multiplying + finishing);
  return turns * std::max(multiplying, finishing) + std::min(multiplying, finishing) * 1.5;
}

/// Half a line serves where a whole one would be half empty, or would span a window's taps.
int streamed_line(const Contraction& form) {
  constexpr int kHalf = kLineBytes / 2;
  const bool shallow =
      form.depth.extent.range().max <= kHalf / static_cast<int>(byte_size(form.dtype));
  return shallow || !tensor_maps(form, 64, 64, kLineBytes) ? kHalf : kLineBytes;
}

std::vector<Tiling> streamed_tilings(const Contraction& form, const Sizes& sizes, const Gpu& gpu) {
  const int line = streamed_line(form);
  const int most_stages = 8 * kLineBytes / line;
  constexpr size_t kMostStreamed = 6;
  constexpr int kLightBytes = 100 * 1024;
  using Shapes = std::initializer_list<std::pair<int, int>>;
  std::vector<Tiling> all;
  if (!tensor_maps(form, 64, 64, line)) return all;
  const auto offer = [&](Crew crew, Shapes shapes) {
    const bool light = crew == Crew::Alone;
    for (const auto& [rows, columns] : shapes) {
      const int room = light ? kLightBytes : gpu.shared_bytes;
      const int stages = std::min(room / streamed_stage_bytes(rows, columns, line), most_stages);
      Tiling tiling{Engine::Streamed,
                    rows,
                    columns,
                    stages,
                    1,
                    crew,
                    gpu.multiprocessors * (light ? 2 : 1),
                    line};
      if (light)
        tiling.stages =
            static_cast<int>(std::clamp<int64_t>(sizes.slabs * kLineBytes / line, 2, stages));
      if (!light || sizes.blocks(tiling) <= tiling.resident) all.push_back(tiling);
    }
  };
  offer(Crew::Alternating, {{64, 64}, {64, 128}, {64, 256}, {128, 64}, {128, 128}, {256, 64}});
  offer(Crew::Sharing, {{128, 64}, {128, 128}, {128, 192}, {128, 256}, {256, 64}, {256, 128}});
  std::ranges::stable_sort(
      all, {}, [&](const Tiling& t) { return estimated_streaming_time(t, sizes, gpu); });
  all.resize(kMostStreamed);
  offer(Crew::Alone, {{64, 32}, {64, 64}, {64, 128}});
  return all;
}

}  // namespace

std::string to_string(const Tiling& tiling) {
  if (tiling.engine == Engine::Streamed) {
    constexpr std::array kCrews{"", ", alternating", ", light"};
    return text("tenon tma {}x{}{}", tiling.rows, tiling.columns,
                kCrews[static_cast<size_t>(tiling.crew)]);
  }
  if (tiling.engine == Engine::Scalar) return text("tenon fma {}x{}", tiling.rows, tiling.columns);
  return text("tenon {} {}x{}, {} stages{}", tiling.engine == Engine::Warps ? "mma" : "wgmma",
              tiling.rows, tiling.columns, tiling.stages,
              tiling.splits > 1 ? text(", split {}", tiling.splits) : "");
}

std::vector<Tiling> tilings(const Contraction& form, const Gpu& gpu, const Bindings& typical) {
  const bool on_tensor_cores = suits_tensor_cores(form);
  const int64_t slab_depth =
      on_tensor_cores ? kLineBytes / static_cast<int>(byte_size(form.dtype)) : kSlabDepth;
  const Sizes sizes{typical.evaluate(form.batch.extent), typical.evaluate(form.row.extent),
                    typical.evaluate(form.column.extent),
                    divide_up(typical.evaluate(form.depth.extent), slab_depth)};
  const auto best_of = [&](std::vector<Tiling> all, size_t count) {
    std::ranges::stable_sort(all, {},
                             [&](const Tiling& t) { return estimated_time(t, sizes, gpu); });
    all.resize(std::min(all.size(), count));
    return all;
  };
  // Where windows overlap, a prologue would be computed once for each tap.
  if (form.prologue && (!on_tensor_cores || form.overlapping || !form.a.guards.empty())) return {};
  if (!on_tensor_cores) {
    return best_of({{Engine::Scalar, 32, 32},
                    {Engine::Scalar, 64, 16},
                    {Engine::Scalar, 64, 64},
                    {Engine::Scalar, 128, 64},
                    {Engine::Scalar, 128, 128}},
                   3);
  }
  const bool fixed = form.depth.extent.is_constant();
  std::vector<Tiling> warps = tensor_core_tilings(Engine::Warps, sizes, gpu, fixed);
  if (!gpu.is_hopper()) return best_of(warps, kMostOffered);
  // Nothing rounds what threads copy for wgmma, which would truncate float32.
  std::vector<Tiling> offered =
      best_of(form.tf32 ? warps : tensor_core_tilings(Engine::Warpgroups, sizes, gpu, fixed),
              kMostBesideStreamed);
  if (!form.tf32) offered.push_back(best_of(warps, 1).front());
  if (form.prologue) return offered;
  for (const Tiling& tiling : streamed_tilings(form, sizes, gpu)) offered.push_back(tiling);
  return offered;
}

}  // namespace tenon::cuda
