// Who competes for each kind of task.
#include "backends/cuda/codegen/attention.h"
#include "backends/cuda/codegen/loops.h"
#include "backends/cuda/codegen/product.h"
#include "backends/cuda/tactics/cublas.h"
#include "backends/cuda/tactics/cudnn.h"
#include "backends/cuda/tactics/generated.h"

namespace tenon::cuda {
namespace {

Candidates joined(Candidates first, const Candidates& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

struct Enumerator {
  const Problem& problem;
  const Gpu& gpu;
  const Bindings& typical;

  /// A candidate per schedule, each a kernel of Tenon's own.
  template <class Work, class Schedule>
  Candidates generated(const char* kind, const Work& work, const std::vector<Schedule>& schedules,
                       Source (*generate)(const Work&, const std::vector<Buffer>&,
                                          const Schedule&)) const {
    Candidates candidates;
    for (const Schedule& schedule : schedules) {
      const std::string name = to_string(schedule);
      candidates.push_back(
          {name, [=, &buffers = problem.buffers](Toolkit& toolkit) {
             return Tactic{{compile_call(toolkit, generate(work, buffers, schedule), kind, name)}};
           }});
    }
    return candidates;
  }

  Candidates tiled(const char* kind, const Contraction& form) const {
    return generated(kind, form, tilings(form, gpu, typical), generate_product);
  }

  Candidates operator()(const Kernel& kernel) const {
    return generated(kernel.reduce.empty() ? "pointwise" : "reduction", kernel,
                     loop_schedules(kernel, gpu, typical), generate_loops);
  }

  Candidates operator()(const AttentionTask& task) const {
    return generated("attention", task, attention_schedules(task, gpu), generate_attention);
  }

  Candidates operator()(const ConvTask& conv) const {
    return joined(tiled("conv", contraction_of(conv)), cudnn_candidates(problem, conv));
  }

  Candidates operator()(const MatMulTask& product) const {
    // Above this many weights, the library's float32 kernels repay a separate epilogue.
    constexpr int64_t kLargeMatrix = 1 << 16;
    const Contraction form = contraction_of(product);
    const Candidates own = tiled("matmul", form);
    const Candidates library = cublas_candidates(problem, product, typical);
    const bool large = typical.evaluate(form.column.extent * form.depth.extent) >= kLargeMatrix;
    return large && !suits_tensor_cores(form) ? joined(library, own) : joined(own, library);
  }
};

}  // namespace

Candidates candidates_for(const Problem& problem, const Gpu& gpu, const Bindings& typical) {
  return std::visit(Enumerator{problem, gpu, typical}, problem.task.work);
}

}  // namespace tenon::cuda
