#include <array>

#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

/// Lines that lie side by side in memory advance together, this many at a time.
constexpr int64_t kBand = 512;

/// Scans `width` adjacent lines, whose elements are `pitch` apart.
using Scan = void (*)(void* to, const void* from, int64_t length, int64_t width, int64_t pitch);

template <class T, auto kCombine>
void scan(void* to, const void* from, int64_t length, int64_t width, int64_t pitch) {
  using Wide = Computed<T>;
  auto* out = static_cast<T*>(to);
  const auto* in = static_cast<const T*>(from);
  if (width == 1) {
    auto total = static_cast<Wide>(out[0] = in[0]);
    for (int64_t i = pitch; i < length * pitch; i += pitch) {
      out[i] = T(total = kCombine(total, static_cast<Wide>(in[i])));
    }
    return;
  }
  std::array<Wide, kBand> totals;
  for (int64_t j = 0; j < width; ++j) totals[j] = static_cast<Wide>(out[j] = in[j]);
  for (int64_t i = pitch; i < length * pitch; i += pitch) {
    for (int64_t j = 0; j < width; ++j) {
      out[i + j] = T(totals[j] = kCombine(totals[j], static_cast<Wide>(in[i + j])));
    }
  }
}

Scan scan_for(Reduction reduction, DType type) {
  const auto choose = [&]<class T>(T) -> Scan {
    return reduction == Reduction::Sum ? scan<T, add<Computed<T>>> : scan<T, multiply<Computed<T>>>;
  };
  return is_float(type) ? with_float_type(type, choose) : with_width(byte_size(type), choose);
}

Step prepare(const RoutineTask& task, Preparation& preparation) {
  const auto& operation = std::get<op::PrefixScan>(task.operation);
  const Operand x = Operand::of(task.operands[0], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  const int64_t length = x.shape[operation.axis];
  const int64_t pitch = row_major_strides(x.shape)[operation.axis];
  const int64_t bands = divide_up(pitch, kBand);
  const int64_t jobs = x.elements() / (length * pitch) * bands;
  const int threads = threads_for(x.elements(), preparation);
  const Scan run = scan_for(operation.reduction, x.dtype);
  return {[=](const Machine& machine) {
    const size_t bytes = byte_size(x.dtype);
    auto* to = out.address<std::byte>(machine);
    const auto* from = x.address<const std::byte>(machine);
    split_work(threads, jobs, [&](int /*thread*/, int64_t begin, int64_t end) {
      for (int64_t job = begin; job < end; ++job) {
        const int64_t column = job % bands * kBand;
        const size_t first = (job / bands * length * pitch + column) * bytes;
        run(to + first, from + first, length, std::min(kBand, pitch - column), pitch);
      }
    });
  }};
}

}  // namespace

std::unique_ptr<CompiledTask> compile_prefix_scan(const RoutineTask& task) {
  return one_step(task, "tenon serial lines", prepare);
}

}  // namespace tenon::cpu
