#include <array>

#include "backends/cpu/routines/ranking.h"
#include "backends/cpu/routines/routine.h"
#include "backends/cpu/routines/routines.h"
#include "base/error.h"

namespace tenon::cpu {
namespace {

/// A candidate meets this many kept boxes in one vector loop.
constexpr int64_t kGroup = 16;

struct Box {
  explicit Box(const float* corners)
      : top(std::min(corners[0], corners[2])),
        left(std::min(corners[1], corners[3])),
        bottom(corners[2] < corners[0] ? corners[0] : corners[2]),
        right(corners[3] < corners[1] ? corners[1] : corners[3]),
        area((bottom - top) * (right - left)) {}

  float top, left, bottom, right, area;
};

/// Places that are not taken yet hold a box with no area.
struct Group {
  std::array<float, kGroup> top, left, bottom, right, area;

  void set(int64_t i, const Box& box) {
    top[i] = box.top;
    left[i] = box.left;
    bottom[i] = box.bottom;
    right[i] = box.right;
    area[i] = box.area;
  }

  /// `limit` is not negative, so the NaN of two boxes with no area suppresses nothing.
  bool suppresses(const Box box, float limit) const {
    int any = 0;
#pragma omp simd reduction(| : any)
    for (int64_t i = 0; i < kGroup; ++i) {
      const float height = lesser(bottom[i], box.bottom) - greater(top[i], box.top);
      const float width = lesser(right[i], box.right) - greater(left[i], box.left);
      const float shared = greater(height, 0) * greater(width, 0);
      any |= shared / (box.area + area[i] - shared) > limit ? 1 : 0;
    }
    return any != 0;
  }

  // These take values, where std::min takes references, and so become single instructions.
  static float lesser(float a, float b) { return a < b ? a : b; }
  static float greater(float a, float b) { return a > b ? a : b; }
};

/// One class of one image.
struct Contest {
  const float* boxes = nullptr;
  const float* scores = nullptr;
  int64_t count = 0;
  int64_t most = 0;
  float overlap = 0;
  float threshold = 0;
};

int64_t find_candidates(const Contest& contest, Entry* entries) {
  constexpr int64_t kBlock = 16;
  int64_t found = 0;
  for (int64_t first = 0; first < contest.count; first += kBlock) {
    const int64_t end = std::min(first + kBlock, contest.count);
    int any = 0;
    for (int64_t i = first; i < end; ++i) any |= contest.scores[i] > contest.threshold ? 1 : 0;
    if (any == 0) continue;
    for (int64_t i = first; i < end; ++i) {
      entries[found] = entry_of<Entry>(~key_of(contest.scores[i]), i);
      found += contest.scores[i] > contest.threshold ? 1 : 0;
    }
  }
  return found;
}

void suppress(const Contest& contest, Group* groups, Entry* entries, int64_t* out) {
  const int64_t candidates = find_candidates(contest, entries);
  // Even boxes that lie apart overlap by more than a negative limit.
  const int64_t most = contest.overlap < 0 ? 1 : contest.most;
  int64_t kept = 0;
  int64_t sorted = 0;
  for (int64_t next = 0; next < candidates && kept < most; ++next) {
    if (next == sorted) {
      // The places are often filled long before the candidates run out.
      sorted = std::min(candidates, 4 * (sorted + most));
      if (sorted < candidates) select_entries(entries + next, candidates - next, sorted - next);
      sort_entries(entries + next, sorted - next);
    }
    const int64_t position = position_in(entries[next]);
    const Box box(contest.boxes + 4 * position);
    const auto suppresses = [&](const Group& group) {
      return group.suppresses(box, contest.overlap);
    };
    if (std::any_of(groups, groups + divide_up(kept, kGroup), suppresses)) continue;
    if (kept % kGroup == 0) groups[kept / kGroup] = {};
    groups[kept / kGroup].set(kept % kGroup, box);
    out[kept++] = position;
  }
  std::fill(out + kept, out + contest.most, -1);
}

Step prepare(const RoutineTask& task, Preparation& preparation) {
  const Operand boxes = Operand::of(task.operands[0], preparation.sizes);
  const Operand scores = Operand::of(task.operands[1], preparation.sizes);
  const Operand overlap = Operand::of(task.operands[2], preparation.sizes);
  const Operand threshold = Operand::of(task.operands[3], preparation.sizes);
  const Operand out = Operand::of(task.out, preparation.sizes);
  const int64_t classes = scores.shape[1];
  const int64_t count = scores.shape[2];
  const int64_t most = out.shape[2];
  if (count > UINT32_MAX) fail("it has {} boxes, and can take {} at most", count, UINT32_MAX);
  const size_t group_bytes = divide_up(std::min(most, count), kGroup) * sizeof(Group);
  preparation.need_local(group_bytes + count * sizeof(Entry));
  const int threads = threads_for(8 * scores.elements(), preparation);
  return {[=](const Machine& machine) {
    // Classes differ widely in their candidates, so each thread takes the next that is left.
    std::atomic<int64_t> taken = 0;
    const int64_t contests = scores.shape[0] * classes;
    split_work(threads, contests, [&](int thread, int64_t /*begin*/, int64_t /*end*/) {
      std::byte* local = machine.local[thread];
      for (int64_t i = taken++; i < contests; i = taken++) {
        suppress({boxes.address<float>(machine) + i / classes * count * 4,
                  scores.address<float>(machine) + i * count, count, most,
                  *overlap.address<float>(machine), *threshold.address<float>(machine)},
                 reinterpret_cast<Group*>(local), reinterpret_cast<Entry*>(local + group_bytes),
                 out.address<int64_t>(machine) + i * most);
      }
    });
  }};
}

}  // namespace

std::unique_ptr<CompiledTask> compile_nms(const RoutineTask& task) {
  return one_step(task, "tenon greedy per class", prepare);
}

}  // namespace tenon::cpu
