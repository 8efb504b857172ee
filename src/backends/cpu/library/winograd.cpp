// 3x3 convolutions by Winograd's method, which takes a quarter of the multiplications.
#include <cmath>

#include "backends/cpu/kernel/kernel_task.h"
#include "backends/cpu/library/arguments.h"
#include "backends/cpu/library/tasks.h"
#include "backends/cpu/library/weights.h"
#include "backends/cpu/loops/winograd_loops.h"
#include "backends/cpu/system.h"
#include "base/weak_cache.h"
#include "fusion/epilogue.h"

namespace tenon::cpu {
namespace {

using namespace winograd;

/// With fewer channels the transforms cost more than they save.
constexpr int64_t kFewestChannels = 48;
/// The weights grow fourfold. With more of them, or fewer tiles, reading them takes the gain.
constexpr int64_t kMostChannelPairs = int64_t{128} * 256;
constexpr int64_t kFewestTiles = 32;
/// So many tiles go through the three passes together, and mostly stay in the caches.
constexpr int64_t kTilesPerThread = 64;

/// From [outputs, inputs, 3, 3] to [36, inputs, outputs].
Tensor transform_weights(const Tensor& weights) {
  const std::array<double, kPixels - 1> points{0, kNear, -kNear, kFar, -kFar};
  std::array<std::array<double, 3>, kPixels> rows{};
  rows.back() = {0, 0, 1};
  for (size_t i = 0; i < points.size(); ++i) {
    double scale = 1;
    for (const double other : points) scale /= other == points[i] ? 1 : points[i] - other;
    rows[i] = {scale, scale * points[i], scale * points[i] * points[i]};
  }
  const int64_t outputs = weights.shape()[0];
  const int64_t inputs = weights.shape()[1];
  Tensor result(DType::F32, {kProducts, inputs, outputs});
  for (int64_t pair = 0; pair < inputs * outputs; ++pair) {
    const auto taps =
        weights.elements<float>().subspan((pair % outputs * inputs + pair / outputs) * 9);
    for (int i = 0; i < kProducts; ++i) {
      double sum = 0;
      for (int tap = 0; tap < 9; ++tap) {
        sum += rows[i / kPixels][tap / 3] * rows[i % kPixels][tap % 3] * taps[tap];
      }
      result.mutable_elements<float>()[i * inputs * outputs + pair] = static_cast<float>(sum);
    }
  }
  return result;
}

Tensor weights_of(const ConvTask& task, const Program& program) {
  const Operand part = Operand::of(task.weights, {});
  return program.buffers[part.buffer].contents.strided(part.shape, part.strides, part.offset);
}

/// The transformed weights, which all profiles share.
struct Factors : PackedWeights {
  explicit Factors(const Tensor& transformed)
      : PackedWeights(transformed, {-1, DType::F32, 0, to_dims(transformed.shape()),
                                    to_dims(row_major_strides(transformed.shape()))}) {}
  Factors(const ConvTask& task, const Program& program)
      : Factors(transform_weights(weights_of(task, program))) {}
};

/// An image at fixed sizes, cut into tiles.
struct Tiles {
  explicit Tiles(const Ints& result)
      : down(divide_up(result[2], kResults)),
        across(divide_up(result[3], kResults)),
        count(result[0] * down * across) {}

  /// The pixels of `image` from tile `number`'s corner moved by (y, x), or `outside` for those that
  /// it does not have.
  template <int kSide, class T>
  Tile<T, kSide> at(int64_t number, const Operand& image, const Machine& machine, int64_t y,
                    int64_t x, T* outside) const {
    T* const first = image.address(machine) + number / (down * across) * image.strides[0];
    Tile<T, kSide> tile;
    for (int i = 0; i < kSide * kSide; ++i) {
      const int64_t row = number / across % down * kResults + y + i / kSide;
      const int64_t column = number % across * kResults + x + i % kSide;
      const bool inside =
          row >= 0 && row < image.shape[2] && column >= 0 && column < image.shape[3];
      tile[i] = inside ? first + row * image.strides[2] + column * image.strides[3] : outside;
    }
    return tile;
  }

  int64_t down;
  int64_t across;
  int64_t count;
};

class Winograd : public CompiledTask {
 public:
  Winograd(std::unique_ptr<CompiledTask> direct, const ConvTask& task, const Program& program,
           const Preparation& typical)
      : direct_(std::move(direct)), task_(task), shape_(result_shape(task.epilogue)) {
    static WeakCache<WeightsKey, Factors> in_use;
    factors_ = in_use.get(key_of(program.buffers[task.weights.buffer].contents, task.weights), task,
                          program);
    result_ = sums_of(task.epilogue, channels_last_order(4), typical.workspace);
    epilogue_ = remainder(task.epilogue, cut_points(task.epilogue).front(), result_);
  }

  std::vector<StepInfo> describe() const override { return {{"conv", "tenon winograd"}}; }

  std::vector<Step> prepare(Preparation& preparation) const override {
    // Only one of the two ways runs to its end, so they share the workspace.
    Preparation own = preparation;
    Step direct;
    for (Step& step : direct_->prepare(preparation)) {
      std::ranges::move(step, std::back_inserter(direct));
    }
    if (Tiles(own.sizes.evaluate(shape_)).count < kFewestTiles) return {direct};
    const auto convolve = with_library([&] { return prepare_convolution(own); });
    const Action finish = prepare_kernel(epilogue_, own);
    if (own.workspace_bytes > own.workspace_limit) return {direct};
    preparation.workspace_bytes = std::max(preparation.workspace_bytes, own.workspace_bytes);
    preparation.need_local(own.local_bytes);
    return {{[=](const Machine& machine) {
      if (convolve(machine)) return finish(machine);
      for (const Action& action : direct) action(machine);
    }}};
  }

 private:
  Action prepare_products(const Operand& factors, const Operand& products,
                          Preparation& preparation) const {
    const dnnl::matmul::primitive_desc plan(engine(), layout_of(factors.shape, factors.strides),
                                            {{kProducts, factors.shape[2], products.shape[2]},
                                             dnnl::memory::data_type::f32,
                                             dnnl::memory::format_tag::any},
                                            layout_of(products.shape, products.strides),
                                            base_attributes());
    Arguments arguments;
    arguments.add(DNNL_ARG_SRC, factors);
    arguments.add(DNNL_ARG_DST, products);
    arguments.add(DNNL_ARG_WEIGHTS, factors_->in_format(plan.weights_desc()));
    return std::move(arguments).call(plan, preparation);
  }

  /// What it gives tells whether its results can be used. The method spreads a NaN, an infinity or
  /// the rounding error of a huge value over a whole tile.
  std::function<bool(const Machine&)> prepare_convolution(Preparation& preparation) const {
    const Bindings& sizes = preparation.sizes;
    const Operand x = Operand::of(task_.x, sizes);
    const Operand y = Operand::of(result_, sizes);
    // As the first thing in the workspace, this is where `result_` lies.
    if (y.buffer == preparation.workspace)
      preparation.reserve(element_count(y.shape) * sizeof(float));
    preparation.need_local(y.shape[1] * sizeof(float));
    const Tiles tiles(y.shape);
    const int threads = preparation.threads;
    // An odd number keeps a tile's 36 rows from all falling into one set of the cache.
    const int64_t batch =
        divide_up(tiles.count, divide_up(tiles.count, kTilesPerThread * threads)) | 1;
    const Operand factors =
        Operand::reserved({kProducts, batch, x.shape[1]}, {0, 1, 2}, preparation);
    const Operand products =
        Operand::reserved({kProducts, batch, y.shape[1]}, {0, 1, 2}, preparation);
    return [=, multiply = prepare_products(factors, products, preparation),
            pads = sizes.evaluate(task_.window.pads_before),
            zeros = std::vector<float>(x.shape[1])](const Machine& machine) {
      std::atomic<bool> is_sound = true;
      for (int64_t first = 0; first < tiles.count && is_sound; first += batch) {
        split_work(threads, batch, [&](int /*thread*/, int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t number = std::min(first + i, tiles.count - 1);
            if (!transform_pixels(
                    tiles.at<kPixels>(number, x, machine, -pads[0], -pads[1], zeros.data()),
                    x.shape[1], factors.address(machine) + i * x.shape[1], factors.strides[0])) {
              is_sound = false;
            }
          }
        });
        if (!is_sound) break;
        multiply(machine);
        split_work(
            threads, std::min(batch, tiles.count - first),
            [&](int thread, int64_t begin, int64_t end) {
              auto* const spare = reinterpret_cast<float*>(machine.local[thread]);
              for (int64_t i = begin; i < end; ++i) {
                if (!transform_products(products.address(machine) + i * y.shape[1],
                                        products.strides[0], y.shape[1],
                                        tiles.at<kResults>(first + i, y, machine, 0, 0, spare))) {
                  is_sound = false;
                }
              }
            });
      }
      return is_sound.load();
    };
  }

  std::unique_ptr<CompiledTask> direct_;
  const ConvTask& task_;
  Dims shape_;
  std::shared_ptr<Factors> factors_;
  View result_;
  Kernel epilogue_;
};

bool pays(const ConvTask& task, const Program& program, const Bindings& typical) {
  const Ints ones{1, 1};
  if (task.transposed || task.groups != 1 || task.window.strides != ones ||
      task.window.dilations != ones || task.weights.dtype != DType::F32 ||
      !PackedWeights::of(program, task.weights)) {
    return false;
  }
  const Ints shape = typical.evaluate(task.weights.shape);
  const auto suits = [](int64_t count) {
    return count >= kFewestChannels && count % kChannels == 0;
  };
  if (shape[2] != 3 || shape[3] != 3 || !suits(shape[0]) || !suits(shape[1]) ||
      shape[0] * shape[1] > kMostChannelPairs ||
      Tiles(typical.evaluate(result_shape(task.epilogue))).count < kFewestTiles) {
    return false;
  }
  // Products of integers are computed in float32 because that is exact, which this is not.
  const Tensor weights = weights_of(task, program);
  return std::ranges::any_of(weights.elements<float>(), [](float w) { return w != std::trunc(w); });
}

}  // namespace

std::unique_ptr<CompiledTask> with_winograd(std::unique_ptr<CompiledTask> direct,
                                            const ConvTask& task, const Program& program,
                                            const Preparation& typical) {
  if (!pays(task, program, typical.sizes)) return direct;
  return std::make_unique<Winograd>(std::move(direct), task, program, typical);
}

}  // namespace tenon::cpu
