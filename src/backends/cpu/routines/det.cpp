// Determinants by elimination with partial pivoting, computed in doubles.
#include "backends/cpu/loops/elements.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"

namespace tenon::cpu {
namespace {

/// Overwrites the matrix.
double determinant(double* matrix, int64_t size) {
  // The exponent is kept apart, since a partial product may leave the range that the whole is in.
  double fraction = 1;
  int exponent = 0;
  for (int64_t k = 0; k < size; ++k) {
    double* const top = matrix + k * size;
    double* const end = matrix + size * size;
    double* pivot = top;
    for (double* row = top + size; row != end; row += size) {
      if (std::fabs(row[k]) > std::fabs(pivot[k]) || std::isnan(row[k])) pivot = row;
    }
    if (pivot != top) std::swap_ranges(top + k, top + size, pivot + k);
    int shift = 0;
    fraction = std::frexp(fraction * (pivot == top ? top[k] : -top[k]), &shift);
    exponent += shift;
    for (double* row = top + size; row != end; row += size) {
      const double factor = top[k] == 0 ? 0 : row[k] / top[k];
      for (int64_t j = k + 1; j < size; ++j) row[j] -= factor * top[j];
    }
  }
  return std::ldexp(fraction, exponent);
}

template <class T>
Action determinants(const RoutineTask& task, Preparation& preparation) {
  const Operand in = Operand::of(task.operands[0], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  const int64_t size = in.shape.back();
  const int threads = threads_for(in.elements() * size, preparation);
  preparation.need_local(size * size * sizeof(double));
  return [=](const Machine& machine) {
    split_work(threads, out.elements(), [&](int thread, int64_t first, int64_t end) {
      auto* const matrix = reinterpret_cast<double*>(machine.local[thread]);
      for (int64_t i = first; i < end; ++i) {
        const T* from = in.address<const T>(machine) + i * size * size;
        std::transform(from, from + size * size, matrix, [](T x) { return Computed<T>(x); });
        out.address<T>(machine)[i] = T(determinant(matrix, size));
      }
    });
  };
}

}  // namespace

std::unique_ptr<CompiledTask> compile_det(const RoutineTask& task) {
  return one_step(task, "tenon", [](const RoutineTask& det, Preparation& preparation) -> Step {
    return {with_float_type(det.out.dtype,
                            [&]<class T>(T) { return determinants<T>(det, preparation); })};
  });
}

}  // namespace tenon::cpu
