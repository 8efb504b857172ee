// Bilinear weights are products of one for the row and one for the column. So the samples of a bin
// are first merged into weights per pixel on each axis, and each pixel is then read once.
#include <array>

#include "backends/cpu/loops/copy.h"
#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

/// A row or a column of pixels that a bin's samples touch.
struct Tap {
  int64_t pixel;
  /// Its share of the mean.
  double weight;
  /// The extremes of the weights that single samples give it.
  double least;
  double most;
};

/// A bin's extent on one axis.
struct Bin {
  std::span<const Tap> taps;
  /// Such a sample counts as 0.
  bool has_sample_outside = false;
};

/// The bins of a region on one axis of the image.
class AxisBins {
 public:
  AxisBins(const op::RoiAlign& align, int64_t bins, int64_t size)
      : align_(align), bins_(bins), size_(size) {}

  size_t bytes() const { return bins_ * (sizeof(Bin) + size_ * sizeof(Tap)); }

  /// The result lies in `memory`, which has `bytes()`.
  std::span<const Bin> between(float from, float to, std::byte* memory) const {
    const auto scale = static_cast<float>(align_.scale);
    const float offset = align_.half_pixel ? 0.5F : 0;
    const float start = from * scale - offset;
    const float extent = to * scale - offset - start;
    const float step =
        (align_.half_pixel ? extent : std::max(extent, 1.0F)) / static_cast<float>(bins_);
    const std::span bins(reinterpret_cast<Bin*>(memory), bins_);
    auto* taps = reinterpret_cast<Tap*>(memory + bins.size_bytes());
    for (int64_t i = 0; i < bins_; ++i) {
      bins[i] = sample(start + static_cast<float>(i) * step, step, taps);
      taps += bins[i].taps.size();
    }
    return bins;
  }

 private:
  int64_t samples_in(float step) const {
    constexpr float kMost = 0x1p62F;
    if (align_.samples > 0) return align_.samples;
    return step > 0 ? static_cast<int64_t>(std::min(std::ceil(step), kMost)) : 0;
  }

  /// Visits only the samples on the image, so that a huge region costs no more than the image.
  Bin sample(float start, float step, Tap* taps) const {
    const int64_t count = samples_in(step);
    const auto ascending = [&](int64_t i) {
      const auto place = static_cast<float>(step < 0 ? count - 1 - i : i);
      return start + (place + 0.5F) * step / static_cast<float>(count);
    };
    int64_t first = 0;
    for (int64_t end = count; first < end;) {
      const int64_t middle = first + (end - first) / 2;
      if (ascending(middle) >= -1) {
        end = middle;
      } else {
        first = middle + 1;
      }
    }
    // Adaptive samples are over half a pixel apart, unless rounding heaps them up.
    const int64_t end = align_.samples > 0 ? count : std::min(count, first + 2 * size_ + 4);
    size_t used = 0;
    const auto touch = [&](int64_t pixel, double weight) {
      size_t place = used;
      while (place > 0 && taps[place - 1].pixel >= pixel) --place;
      if (place == used) taps[used++] = {pixel, 0, weight, weight};
      Tap& tap = taps[place];
      tap = {tap.pixel, tap.weight + weight / static_cast<double>(count),
             std::min(tap.least, weight), std::max(tap.most, weight)};
    };
    int64_t next = first;
    for (; next < end; ++next) {
      const float at = ascending(next);
      if (!(at <= static_cast<float>(size_))) break;
      const double inside = std::clamp<double>(at, 0, static_cast<double>(size_ - 1));
      const auto low = static_cast<int64_t>(inside);
      touch(low, 1 - (inside - static_cast<double>(low)));
      touch(std::min(low + 1, size_ - 1), inside - static_cast<double>(low));
    }
    return {{taps, used}, next - first < count};
  }

  op::RoiAlign align_;
  int64_t bins_;
  int64_t size_;
};

/// One region of one image.
struct Patch {
  const std::byte* image = nullptr;
  int64_t channels = 0;
  int64_t channel_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  std::span<const Bin> rows;
  std::span<const Bin> columns;
};

/// One bin of `kWidth` channels that lie side by side. Its results are `pitch` apart.
template <class T, bool kMax, int kWidth>
void pool_bin(const Patch& patch, const T* x, const Bin& rows, const Bin& columns, T* out,
              int64_t pitch) {
  using Wide = Computed<T>;
  const bool counts_zero = !kMax || rows.has_sample_outside || columns.has_sample_outside ||
                           rows.taps.empty() || columns.taps.empty();
  std::array<Wide, kWidth> results;
  results.fill(counts_zero ? 0 : -std::numeric_limits<Wide>::infinity());
  for (const Tap& row : rows.taps) {
    for (const Tap& column : columns.taps) {
      const T* pixel = x + row.pixel * patch.row_stride + column.pixel * patch.column_stride;
      const auto weight =
          static_cast<Wide>(kMax ? row.most * column.most : row.weight * column.weight);
      const auto least = static_cast<Wide>(row.least * column.least);
#pragma GCC unroll 8
      for (int c = 0; c < kWidth; ++c) {
        const auto value = static_cast<Wide>(pixel[c]);
        if constexpr (kMax) {
          results[c] = maximum(results[c], value * (value > 0 ? weight : least));
        } else {
          results[c] += weight * value;
        }
      }
    }
  }
  for (int c = 0; c < kWidth; ++c) out[c * pitch] = T(results[c]);
}

/// Channels `begin` to `end`, in groups of `kWidth`.
template <class T, bool kMax, int kWidth>
void pool_channels(const Patch& patch, int64_t begin, int64_t end, T* out) {
  const int64_t bins = std::ssize(patch.rows) * std::ssize(patch.columns);
  const auto* x = reinterpret_cast<const T*>(patch.image);
  for (const Bin& rows : patch.rows) {
    for (const Bin& columns : patch.columns) {
      for (int64_t c = begin; c < end; c += kWidth) {
        pool_bin<T, kMax, kWidth>(patch, x + c * patch.channel_stride, rows, columns,
                                  out + c * bins, bins);
      }
      ++out;
    }
  }
}

using Pool = void (*)(const Patch& patch, std::byte* to);

template <class T, bool kMax>
void pool(const Patch& patch, std::byte* to) {
  auto* out = reinterpret_cast<T*>(to);
  int64_t done = 0;
  if constexpr (std::is_same_v<T, float>) {
    if (patch.channel_stride == 1) {
      const int64_t wide = patch.channels / 32 * 32;
      done = patch.channels / 4 * 4;
      pool_channels<T, kMax, 32>(patch, 0, wide, out);
      pool_channels<T, kMax, 4>(patch, wide, done, out);
    }
  }
  for (; done < patch.channels; ++done) pool_channels<T, kMax, 1>(patch, done, done + 1, out);
}

/// Copies `x` into the workspace with its channels last, and makes it stand for the copy.
Action put_channels_last(Operand& x, Preparation& preparation) {
  const Operand from = x;
  const int64_t channels = x.shape[1];
  const int64_t height = x.shape[2];
  const int64_t width = x.shape[3];
  const size_t bytes = byte_size(x.dtype);
  x.buffer = preparation.workspace;
  x.offset = static_cast<int64_t>(preparation.reserve(x.elements() * bytes) / bytes);
  x.strides = {height * width * channels, 1, width * channels, channels};
  return [=, to = x, threads = threads_for(x.elements(), preparation)](const Machine& machine) {
    split_work(threads, to.shape[0] * height, [&](int /*thread*/, int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        const int64_t source = row / height * from.strides[0] + row % height * from.strides[2];
        copy_block(
            {to.address<std::byte>(machine) + row * to.strides[2] * bytes, channels, 1},
            {from.address<std::byte>(machine) + source * bytes, from.strides[3], from.strides[1]},
            width, channels, bytes);
      }
    });
  };
}

Step prepare(const RoutineTask& task, Preparation& preparation) {
  const auto& align = std::get<op::RoiAlign>(task.operation);
  Operand x = Operand::of(task.operands[0], preparation.sizes);
  const Operand regions = Operand::of(task.operands[1], preparation.sizes);
  const Operand images = Operand::of(task.operands[2], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  Step step;
  // A result costs about as much, channel by channel, as copying this many elements.
  constexpr int64_t kResultCost = 8;
  if (x.dtype == DType::F32 && x.strides[1] != 1 && x.shape[1] >= 4 &&
      kResultCost * out.elements() > x.elements()) {
    step.push_back(put_channels_last(x, preparation));
  }
  const AxisBins rows(align, align.height, x.shape[2]);
  const AxisBins columns(align, align.width, x.shape[3]);
  preparation.need_local(rows.bytes() + columns.bytes());
  const int threads = threads_for(kResultCost * out.elements(), preparation);
  const Pool run = with_float_type(x.dtype, [&]<class T>(T) -> Pool {
    return align.reduction == Reduction::Max ? pool<T, true> : pool<T, false>;
  });
  step.emplace_back([=, fault = task.fault](const Machine& machine) {
    const size_t bytes = byte_size(x.dtype);
    const size_t region_bytes = out.elements() / out.shape[0] * bytes;
    split_work(threads, out.shape[0], [&](int thread, int64_t begin, int64_t end) {
      std::byte* local = machine.local[thread];
      for (int64_t region = begin; region < end; ++region) {
        const float* box = regions.address<float>(machine) + 4 * region;
        const int64_t image = images.address<int64_t>(machine)[region];
        if (image < 0 || image >= x.shape[0]) {
          *machine.fault = fault;
          return;
        }
        run({x.address<std::byte>(machine) + image * x.strides[0] * bytes, x.shape[1], x.strides[1],
             x.strides[2], x.strides[3], rows.between(box[1], box[3], local),
             columns.between(box[0], box[2], local + rows.bytes())},
            out.address<std::byte>(machine) + region * region_bytes);
      }
    });
  });
  return step;
}

}  // namespace

std::unique_ptr<CompiledTask> compile_roi_align(const RoutineTask& task) {
  return one_step(task, "tenon merged taps", prepare);
}

}  // namespace tenon::cpu
