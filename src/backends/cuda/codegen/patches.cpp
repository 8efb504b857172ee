#include "backends/cuda/codegen/patches.h"

#include <algorithm>

#include "backends/cuda/codegen/device_files.h"
#include "backends/cuda/codegen/fused_parts.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "fusion/epilogue.h"

namespace tenon::cuda {
namespace {

constexpr int kChunk = 8;
constexpr int kChunkBytes = 16;

/// A convolution at static sizes. Spatial axis 0 is y.
struct Geometry {
  explicit Geometry(const ConvTask& conv)
      : in(Bindings().evaluate(conv.x.shape)),
        out(Bindings().evaluate(result_shape(conv.epilogue))),
        weights(Bindings().evaluate(conv.weights.shape)),
        window(conv.window) {}

  int64_t chunks() const { return in[1] / kChunk; }
  /// The input under `count` neighbouring results.
  int64_t span(int axis, int count) const {
    return (count - 1) * window.strides[axis] + (weights[axis + 2] - 1) * window.dilations[axis] +
           1;
  }
  int64_t patch_pixels(const PatchTiling& tiling) const {
    return span(0, tiling.height) * span(1, tiling.width);
  }
  int64_t shared_bytes(const PatchTiling& tiling) const {
    const int64_t depth = round_up(weights[2] * weights[3] * chunks(), int64_t{2});
    return (depth * (tiling.columns + 1) + chunks() * (patch_pixels(tiling) | 1)) * kChunkBytes;
  }
  int64_t tiles(const PatchTiling& tiling) const {
    return out[0] * divide_up(out[2], tiling.height) * divide_up(out[3], tiling.width);
  }

  Ints in;
  Ints out;
  Ints weights;
  Window window;
};

/// The input's element at `image`, `channel`, `y` and `x`, with the channels in chunks.
struct InputAccess {
  explicit InputAccess(const View& x)
      : channel{Expr::index("channel", x.shape[1]), x.shape[1]}, lanes(channel, kChunk, "chunk") {
    const auto axis = [&](const char* name, int at) {
      return Axis{Expr::index(name, x.shape[at]), x.shape[at]};
    };
    offset = offset_of(x, position_of({axis("image", 0), channel, axis("y", 2), axis("x", 3)}));
  }

  Axis channel;
  Lanes lanes;
  Expr offset;
};

std::optional<Expr> weights_offset(const Contraction& form) {
  const Lanes depth(form.depth, kChunk, "step");
  return depth.run_start(depth.spread(form.b.offset));
}

bool suits_patches(const Contraction& form) {
  // The tiled products serve the others well.
  constexpr int64_t kShallow = 128;
  const bool is_shallow =
      form.depth.extent.range().max < kShallow && mod(form.depth.extent, 64) != 0;
  if (!form.conv || !(form.overlapping || is_shallow) || !is_half(form.dtype)) return false;
  const ConvTask& conv = *form.conv;
  if (conv.transposed || conv.groups != 1 || conv.x.shape.size() != 4) return false;
  for (const Dims& sizes : {conv.x.shape, result_shape(conv.epilogue), conv.weights.shape}) {
    if (!static_sizes(sizes) || product(sizes) == 0) return false;
  }
  if (!static_sizes(conv.window.pads_before) || mod(conv.x.shape[1], kChunk) != 0) return false;
  const InputAccess input(conv.x);
  return mod(form.column.extent, 4) == 0 && weights_offset(form) &&
         input.lanes.run_start(input.lanes.spread(input.offset));
}

}  // namespace

std::string to_string(const PatchTiling& tiling) {
  return text("tenon patches {}x{}x{}, {} threads", tiling.height, tiling.width, tiling.columns,
              tiling.threads);
}

std::vector<PatchTiling> patch_tilings(const Contraction& form, const Gpu& gpu) {
  // Each thread may have 128 registers. They hold its sums, or else its part of the patch.
  constexpr int kResidentThreads = 512;
  constexpr int kMostSums = 64;
  constexpr int kMostChunksHeld = 12;
  constexpr size_t kMostOffered = 3;
  if (!suits_patches(form)) return {};
  const Geometry geometry(*form.conv);
  const int64_t outputs = geometry.out[1];
  const int64_t width = geometry.out[3];
  const int64_t parts = divide_up(outputs, form.overlapping ? 64 : 128);
  const int columns =
      outputs <= 16 ? 16 : static_cast<int>(round_up(divide_up(outputs, parts), 32));
  std::vector<PatchTiling> all;
  for (const auto& [pixels, threads] :
       {std::pair(64, 128), {128, 128}, {256, 128}, {128, 256}, {256, 256}}) {
    PatchTiling tiling{
        .width = round_up(width, int64_t{16}) == round_up(width, int64_t{8}) ? 16 : 8,
        .columns = columns,
        .threads = threads};
    tiling.height = pixels / tiling.width;
    const int64_t together = std::min<int64_t>(kResidentThreads / threads,
                                               gpu.shared_bytes / geometry.shared_bytes(tiling));
    tiling.resident = static_cast<int>(together) * gpu.multiprocessors;
    // With one block to a multiprocessor, nothing would hide its loads.
    if (together >= 2 && pixels * tiling.columns <= kMostSums * threads &&
        divide_up(outputs, tiling.columns) <= tiling.resident &&
        geometry.patch_pixels(tiling) * geometry.chunks() <= int64_t{kMostChunksHeld} * threads) {
      all.push_back(tiling);
    }
  }
  if (all.size() > kMostOffered) all.erase(all.begin(), all.end() - kMostOffered);
  return all;
}

Source generate_patches(const Contraction& form, const std::vector<Buffer>& buffers,
                        const PatchTiling& tiling) {
  const Geometry geometry(*form.conv);
  const auto& [in, out, weights, window] = geometry;
  SourceWriter writer(buffers);
  writer.bound(form.row.extent * form.column.extent);
  std::string members = text(
      "static constexpr bool kConstantB = {};\n"
      "static constexpr index_t kTiles = {}, kColumns = {}, kInHeight = {}, kInWidth = {}, "
      "kOutHeight = {}, kOutWidth = {}, kPadY = {}, kPadX = {};\n"
      "static constexpr int kChunks = {}, kTapsY = {}, kTapsX = {}, kStrideY = {}, kStrideX = {}, "
      "kDilationY = {}, kDilationX = {};\n",
      buffers[form.b.buffer].role == Buffer::Role::Constant, geometry.tiles(tiling), out[1], in[2],
      in[3], out[2], out[3], writer.index(window.pads_before[0]),
      writer.index(window.pads_before[1]), geometry.chunks(), weights[2], weights[3],
      window.strides[0], window.strides[1], window.dilations[0], window.dilations[1]);
  const std::string weights_buffer = writer.buffer(form.b.buffer);
  members += text("DEVICE auto weights(index_t n, index_t step) const {{ return {} + {}; }}\n",
                  weights_buffer, writer.index(*weights_offset(form)));
  const InputAccess input(form.conv->x);
  members += source_member(writer, form, input.offset, input.lanes,
                           "index_t image, index_t y, index_t x, index_t chunk");
  members +=
      epilogue_members(writer, form, lanes_dividing(out[1], std::min(tiling.columns / 4, 8)));

  const std::string preamble =
      device_files({"tensor_core.cuh", "patch_convolution.cuh"}) +
      text(
          "struct Tiling {{\n  static constexpr int kHeight = {}, kWidth = {}, kColumns = {}, "
          "kThreads = {}, kPatchHeight = {}, kPatchWidth = {};\n  using Factor = {};\n}};\n",
          tiling.height, tiling.width, tiling.columns, tiling.threads,
          geometry.span(0, tiling.height), geometry.span(1, tiling.width), short_name(form.dtype));
  Source source = writer.finish(
      preamble, members, text("__launch_bounds__({}, {})", tiling.threads, 512 / tiling.threads),
      "PatchConvolution<Tiling, Problem>(p).run()");
  source.splits = static_cast<int>(divide_up(out[1], tiling.columns));
  // As few blocks as take the same number of turns, since each must fetch the weights.
  const int64_t turns = divide_up(geometry.tiles(tiling), tiling.resident / source.splits);
  source.blocks = divide_up(geometry.tiles(tiling), turns);
  source.threads = tiling.threads;
  source.shared_bytes = static_cast<int>(geometry.shared_bytes(tiling));
  return source;
}

}  // namespace tenon::cuda
