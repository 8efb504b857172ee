// Who competes for each kind of task.
#include "backends/cuda/codegen/attention.h"
#include "backends/cuda/codegen/loops.h"
#include "backends/cuda/codegen/patches.h"
#include "backends/cuda/codegen/product.h"
#include "backends/cuda/tactics/cublas.h"
#include "backends/cuda/tactics/cudnn.h"
#include "backends/cuda/tactics/generated.h"
#include "backends/cuda/tactics/plugin.h"
#include "backends/cuda/tactics/routines.h"
#include "fusion/indexing.h"
#include "fusion/split_reduction.h"
#include "fusion/turning.h"
#include "fusion/unrolling.h"

namespace tenon::cuda {
namespace {

Candidates joined(Candidates first, const Candidates& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Expr bytes_of(const Buffer& buffer) {
  return buffer.elements * static_cast<int64_t>(byte_size(buffer.dtype));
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

  template <class Work>
  Contraction form_of(const Work& work) const {
    Contraction form = contraction_of(work);
    form.tf32 = problem.task.precision == Precision::Tf32;
    form.prologue = problem.prologue;
    return form;
  }

  Candidates tiled(const char* kind, const Contraction& form) const {
    return generated(kind, form, tilings(form, gpu, typical), generate_product);
  }

  Candidates in_two_passes(const Kernel& kernel) const {
    const int64_t chunks = reduction_chunks(kernel, gpu, typical);
    const auto split =
        chunks > 1 ? split_reduction(kernel, chunks, problem.scratch()) : std::nullopt;
    if (!split) return {};
    const auto build = [split = *split, &problem = problem, typical = typical](Toolkit& toolkit) {
      const Buffer scratch{.dtype = split.scratch_type, .elements = split.scratch_elements};
      Tactic tactic{{}, bytes_of(scratch)};
      for (const Kernel& part : split.kernels) {
        tactic.calls.push_back(compile_loops(toolkit, part, problem, scratch, typical));
      }
      return tactic;
    };
    return {{text("tenon in {} chunks", chunks), build}};
  }

  /// A lookup costs the same for any number of lanes, so more than a vector's worth may pay.
  Candidates after_turning(const TurnedTable& turned) const {
    std::vector<LoopSchedule> schedules{loop_schedules(turned.gathering, gpu, typical).front()};
    const int lanes = lanes_dividing(turned.gathering.parallel.back().extent, 8);
    if (lanes > schedules.front().lanes) schedules.push_back({.lanes = lanes});
    Candidates candidates;
    for (const LoopSchedule& schedule : schedules) {
      const auto build = [=, &problem = problem, typical = typical](Toolkit& toolkit) {
        return Tactic{{compile_loops(toolkit, turned.turning, problem, turned.scratch, typical),
                       compile_loops(toolkit, turned.gathering, problem, turned.scratch, schedule)},
                      bytes_of(turned.scratch)};
      };
      candidates.push_back({text("tenon, turning the table, {} lanes", schedule.lanes), build});
    }
    return candidates;
  }

  /// Only where threads are left for every multiprocessor.
  Candidates sharing_windows(const Kernel& kernel) const {
    constexpr int64_t kLeastPerMultiprocessor = 4096;
    const std::optional<int64_t> positions = total_extent(kernel.parallel).constant();
    if (positions.value_or(0) < kLeastPerMultiprocessor * gpu.multiprocessors) return {};
    Candidates candidates;
    for (const int count : {7, 4, 2}) {
      const std::optional<Kernel> shared = with_shared_windows(kernel, count);
      if (!shared || (count == 2 && !candidates.empty())) continue;
      std::vector<LoopSchedule> schedules = loop_schedules(*shared, gpu, typical);
      std::erase_if(schedules, [](const LoopSchedule& it) { return it.loaded_axis >= 0; });
      for (LoopSchedule& schedule : schedules) {
        schedule.windows = count;
        schedule.threads = 128;  // Each has many registers.
      }
      candidates =
          joined(candidates, generated(kind_of(kernel), *shared, schedules, generate_loops));
    }
    return candidates;
  }

  Candidates operator()(const Kernel& kernel) const {
    Candidates plain =
        generated(kind_of(kernel), kernel, loop_schedules(kernel, gpu, typical), generate_loops);
    if (const auto turned =
            with_turned_table(kernel, problem.buffers, problem.scratch(), typical)) {
      // The tuner's indices are all 0, so it could not tell what turning gains.
      for (Candidate& candidate : plain) candidate.is_last_resort = true;
      return joined(after_turning(*turned), plain);
    }
    return joined(joined(in_two_passes(kernel), plain), sharing_windows(kernel));
  }

  Candidates operator()(const AttentionTask& task) const {
    return generated("attention", task, attention_schedules(task, gpu), generate_attention);
  }

  Candidates operator()(const RoutineTask& task) const {
    return routine_candidates(problem, task, gpu, typical);
  }

  Candidates operator()(const CustomTask& task) const { return plugin_candidates(task); }

  Candidates operator()(const ConvTask& conv) const {
    const Contraction form = form_of(conv);
    const Candidates own = joined(
        tiled("conv", form), generated("conv", form, patch_tilings(form, gpu), generate_patches));
    return problem.prologue ? own : joined(own, cudnn_candidates(problem, conv, gpu));
  }

  Candidates operator()(const MatMulTask& product) const {
    // Above this many weights, the library's float32 kernels repay a separate epilogue.
    constexpr int64_t kLargeMatrix = 1 << 16;
    const Contraction form = form_of(product);
    Candidates own = tiled("matmul", form);
    if (problem.prologue) return own;
    const Candidates library = cublas_candidates(problem, product, typical);
    const bool large = typical.evaluate(form.column.extent * form.depth.extent) >= kLargeMatrix;
    return large && !suits_tensor_cores(form) ? joined(library, own) : joined(own, library);
  }
};

}  // namespace

bool suits_tf32(const Task& task) {
  const auto suits = [](const auto* work) {
    if (work == nullptr) return false;
    Contraction form = contraction_of(*work);
    form.tf32 = true;
    return form.dtype == DType::F32 && suits_tensor_cores(form);
  };
  return suits(std::get_if<ConvTask>(&task.work)) || suits(std::get_if<MatMulTask>(&task.work));
}

Candidates candidates_for(const Problem& problem, const Gpu& gpu, const Bindings& typical) {
  return std::visit(Enumerator{problem, gpu, typical}, problem.task.work);
}

}  // namespace tenon::cuda
