#include "backends/cuda/codegen/product.h"

#include <algorithm>

#include "backends/cuda/codegen/device_files.h"
#include "backends/cuda/codegen/factors.h"
#include "backends/cuda/codegen/fused_parts.h"
#include "base/error.h"
#include "fusion/epilogue.h"

namespace tenon::cuda {
namespace {

using Engine = Tiling::Engine;

constexpr int kScalarSlabDepth = 16;

/// The operand with its depth counted in the lanes' groups, if each is one run of memory.
std::optional<Contraction::Operand> in_runs(Contraction::Operand operand, const Lanes& depth) {
  for (Expr& guard : operand.guards) {
    guard = depth.spread_guard(guard);
    if (depth.varies(guard)) return std::nullopt;
  }
  const Expr offset = depth.spread(operand.offset);
  const std::optional<Expr> start = depth.count == 1 ? offset : depth.run_start(offset);
  if (!start) return std::nullopt;
  operand.offset = *start;
  return operand;
}

class ProductWriter {
 public:
  ProductWriter(const Contraction& form, const std::vector<Buffer>& buffers, const Tiling& tiling)
      : form_(form),
        tiling_(tiling),
        writer_(buffers),
        depth_(form.depth, is_scalar() ? 1 : chunk_of(form.dtype), "step"),
        slab_depth_(tiling.line / static_cast<int>(byte_size(form.dtype))) {}

  Source write() {
    std::string members = sizes();
    if (is_streamed()) {
      members += streamed_operands();
    } else {
      members += form_.prologue ? source_member(writer_, form_, form_.a.offset, depth_,
                                                "index_t z, index_t m, index_t step")
                                : operand("a", form_.a, form_.row, tiling_.rows);
      members += operand("b", form_.b, form_.column, tiling_.columns);
    }
    members += epilogue();
    const std::string attributes =
        text("__launch_bounds__({}{}){}", threads(), is_streamed() ? ", 1" : "",
             tiling_.splits > 1 ? text(" __cluster_dims__(1, {}, 1)", tiling_.splits) : "");
    Source source = writer_.finish(preamble(), members, attributes, call());
    source.blocks = is_streamed() ? min(tiles(), tiling_.resident) : tiles();
    source.splits = tiling_.splits;
    source.threads = threads();
    source.shared_bytes = shared_bytes();
    // Early blocks crowd onto the multiprocessors that are free first, and leave others idle. For a
    // long loop of scalar arithmetic, that costs more than the head start gains.
    constexpr int64_t kLongLoop = 128;
    source.starts_early = !is_scalar() || form_.depth.extent.range().max < kLongLoop;
    return source;
  }

 private:
  bool is_scalar() const { return tiling_.engine == Engine::Scalar; }

  bool is_streamed() const { return tiling_.engine == Engine::Streamed; }

  Expr tiles() const {
    return form_.batch.extent * ceil_div(form_.row.extent, tiling_.rows) *
           ceil_div(form_.column.extent, tiling_.columns);
  }

  int threads() const {
    if (is_streamed()) return tiling_.crew == Tiling::Crew::Alone ? 160 : 384;
    if (tiling_.engine == Engine::Warpgroups) return tiling_.rows * 2;
    return is_scalar() || tiling_.rows * tiling_.columns > 128 * 64 ? 256 : 128;
  }

  int shared_bytes() const {
    const int lines = tiling_.rows + tiling_.columns;
    if (is_streamed())
      return tiling_.stages * streamed_stage_bytes(tiling_.rows, tiling_.columns, tiling_.line);
    const int staged = tiling_.rows * (tiling_.columns + 8) * 4;
    if (is_scalar()) return std::max(staged, (lines + 8) * kScalarSlabDepth * 4);
    int64_t slots = tiling_.stages;
    if (const auto slabs = ceil_div(form_.depth.extent, slab_depth_ * tiling_.splits).constant()) {
      slots = std::min(slots, *slabs);
    }
    return std::max(staged, static_cast<int>(slots) * stage_bytes(tiling_.rows, tiling_.columns));
  }

  std::string preamble() const {
    const bool hopper = tiling_.engine == Engine::Warpgroups || is_streamed() || tiling_.splits > 1;
    std::string code = device_files({"tensor_core.cuh", "tile.cuh"});
    if (hopper)
      code += device_files({"hopper.cuh"}) + warpgroup_multiply(form_.dtype, tiling_.columns);
    code += is_streamed()
                ? device_files({"streamed_product.cuh"})
                : device_files({is_scalar() ? "scalar_product.cuh" : "pipelined_product.cuh"});
    return code + text(
                      "struct Tiling{} {{\n  static constexpr int kRows = {}, kColumns = {}, "
                      "kStages = {}, kSplits = {}, kThreads = {};\n"
                      "  static constexpr bool kAlternate = {}, kAlone = {};\n"
                      "  static constexpr int kLine = {}, kSlabDepth = {};\n"
                      "  using Factor = {};\n  using Sum = {};\n}};\n",
                      tiling_.splits > 1 ? " : Cluster" : "", tiling_.rows, tiling_.columns,
                      tiling_.stages, tiling_.splits, threads(),
                      tiling_.crew == Tiling::Crew::Alternating,
                      tiling_.crew == Tiling::Crew::Alone, tiling_.line, slab_depth_,
                      factor_type(form_.dtype), sum_type(form_.dtype));
  }

  std::string call() const {
    if (is_scalar()) return "scalar_product<Tiling>(p)";
    if (is_streamed()) return "streamed_product<Tiling>(p, &map0, &map1)";
    return text("pipelined_product<Tiling, {}<Tiling>>(p)",
                tiling_.engine == Engine::Warps ? "WarpSums" : "WarpgroupSums");
  }

  bool is_along_depth(const Contraction::Operand& operand, const Axis& line) const {
    return nominal_stride(operand.offset, form_.depth.index) <=
           nominal_stride(operand.offset, line.index);
  }

  std::string sizes() {
    writer_.bound(form_.batch.extent * form_.row.extent * form_.column.extent);
    std::string code = text(
        "static constexpr bool kBatched = {}, kConstantB = {}, kOverlapping = {}, "
        "kAlongDepthA = {}, kAlongDepthB = {}, kPrologue = {};\n",
        form_.batch.extent != 1, writer_.describe(form_.b.buffer).role == Buffer::Role::Constant,
        form_.overlapping, is_along_depth(form_.a, form_.row),
        is_along_depth(form_.b, form_.column), form_.prologue.has_value());
    for (const auto& [name, axis] :
         {std::pair("rows", form_.row), {"columns", form_.column}, {"depth", form_.depth}}) {
      code +=
          text("DEVICE index_t {}() const {{ return {}; }}\n", name, writer_.index(axis.extent));
    }
    return code;
  }

  std::string operand(std::string_view name, const Contraction::Operand& given, const Axis& line,
                      int tile) {
    const std::optional<Contraction::Operand> operand = in_runs(given, depth_);
    TENON_ASSERT(operand.has_value());
    const Expr step = depth_.group.index;
    std::vector<std::string> tests{"true"};
    const auto stay_inside = [&](const Axis& axis, int multiple) {
      if (mod(axis.extent, multiple) == 0) return;
      tests.push_back(text("({} < {})", axis.index, writer_.index(axis.extent)));
    };
    stay_inside(line, tile);
    stay_inside(depth_.group, is_scalar() ? kScalarSlabDepth : slab_depth_ / depth_.count);
    for (const Expr guard : operand->guards) {
      tests.push_back(text("({} >= 0)", writer_.index(guard, step)));
    }
    const std::string buffer = writer_.buffer(operand->buffer);
    return text(
        "DEVICE const {}* {}(index_t z, index_t {}, index_t step, bool& valid) const {{\n"
        "  valid = {};\n  return {} + {};\n}}\n",
        short_name(writer_.describe(operand->buffer).dtype), name, line.index, join(tests, " & "),
        buffer, writer_.index(operand->offset, step));
  }

  /// The arguments of Delivery::windows for the tile at row `m`, and slab `slab` of the depth.
  std::string window_request(const ConvTask& conv) {
    const Dims out = result_shape(conv.epilogue);
    const Dims& taps = conv.weights.shape;
    const Expr slabs = floor_div(form_.depth.extent, slab_depth_);
    const Position pixel =
        reshaped_position({form_.row.index}, {form_.row.extent}, {out[0], out[2], out[3]});
    const Position tap = reshaped_position({Expr::index("slab", slabs)}, {slabs},
                                           {taps[2], taps[3], floor_div(taps[1], slab_depth_)});
    const Window& window = conv.window;
    std::vector<std::string> arguments;
    for (const Expr e : {tap[2] * slab_depth_, pixel[2] * window.strides[1] - window.pads_before[1],
                         pixel[1] * window.strides[0] - window.pads_before[0], pixel[0],
                         tap[1] * window.dilations[1], tap[0] * window.dilations[0]}) {
      arguments.push_back(writer_.index(e));
    }
    return text("windows({})", join(arguments));
  }

  std::string streamed_operands() {
    const auto maps = tensor_maps(form_, tiling_.rows, tiling_.columns, tiling_.line);
    TENON_ASSERT(maps.has_value());
    writer_.map(maps->first);
    writer_.map(maps->second);
    const bool windowed = form_.conv && !maps->first.steps.empty();
    return text(
        "static constexpr int kRows = {}, kColumns = {}, kSlabs = {}, kTiles = {};\n"
        "DEVICE void request_a(Delivery delivery, index_t m, index_t slab) const {{ delivery.{}; "
        "}}\n",
        form_.row.extent, form_.column.extent, ceil_div(form_.depth.extent, slab_depth_), tiles(),
        windowed ? window_request(*form_.conv) : text("rows(slab * {}, m)", slab_depth_));
  }

  std::string epilogue() {
    const Kernel& kernel = form_.epilogue;
    const DType stored = kernel.body[kernel.stores.front().value].type;
    const int most = !is_streamed() && byte_size(stored) > 2 ? 4 : 8;
    return epilogue_members(writer_, form_, lanes_dividing(form_.column.extent, most));
  }

  const Contraction& form_;
  Tiling tiling_;
  SourceWriter writer_;
  Lanes depth_;
  int slab_depth_;
};

}  // namespace

bool suits_tensor_cores(const Contraction& form) {
  const int chunk = chunk_of(form.dtype);
  if ((form.dtype == DType::F32 && !form.tf32) || mod(form.depth.extent, chunk) != 0) return false;
  const Lanes depth(form.depth, chunk, "step");
  return in_runs(form.a, depth) && in_runs(form.b, depth);
}

Source generate_product(const Contraction& form, const std::vector<Buffer>& buffers,
                        const Tiling& tiling) {
  return ProductWriter(form, buffers, tiling).write();
}

}  // namespace tenon::cuda
