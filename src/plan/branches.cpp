#include "plan/branches.h"

#include <algorithm>

namespace tenon {
namespace {

/// A step is taken to depend on all that lie further back than this, which keeps the time linear.
constexpr size_t kWindow = 64;

/// Per lane, how many steps of the whole sequence there are up to and including some step on it.
using Clock = std::vector<size_t>;

bool conflict(const std::vector<Access>& first, const std::vector<Access>& second) {
  return std::ranges::any_of(first, [&](const Access& a) {
    return std::ranges::any_of(second, [&](const Access& b) {
      return (a.writes || b.writes) && std::max(a.begin, b.begin) < std::min(a.end, b.end);
    });
  });
}

void advance(Clock& clock, const Clock& other) {
  for (size_t lane = 0; lane < clock.size(); ++lane) {
    clock[lane] = std::max(clock[lane], other[lane]);
  }
}

}  // namespace

std::vector<Placement> place_branches(const std::vector<std::vector<Access>>& steps, size_t lanes) {
  std::vector<Placement> placements;
  // Per step: what has ended once it has.
  std::vector<Clock> ended;
  Clock tails(lanes);
  Clock distant(lanes);
  for (size_t step = 0; step < steps.size(); ++step) {
    const size_t first = step - std::min(step, kWindow);
    if (first > 0) distant[placements[first - 1].lane] = first;
    Clock needed = distant;
    for (size_t earlier = first; earlier < step; ++earlier) {
      if (conflict(steps[earlier], steps[step])) needed[placements[earlier].lane] = earlier + 1;
    }
    Clock implied(lanes);
    for (const size_t count : needed) {
      if (count > 0) advance(implied, ended[count - 1]);
    }

    // Best is a lane whose last step must be waited for anyway. Failing that, the longest idle.
    Placement placement{static_cast<size_t>(std::ranges::min_element(tails) - tails.begin())};
    for (size_t lane = 0; lane < lanes; ++lane) {
      const bool is_free = implied[lane] == tails[lane];
      if (is_free && (implied[placement.lane] != tails[placement.lane] ||
                      tails[lane] > tails[placement.lane])) {
        placement.lane = lane;
      }
    }
    Clock known = tails[placement.lane] > 0 ? ended[tails[placement.lane] - 1] : Clock(lanes);
    std::ranges::sort(needed, std::greater{});
    for (const size_t count : needed) {
      if (count == 0 || known[placements[count - 1].lane] >= count) continue;
      placement.after.push_back(count - 1);
      advance(known, ended[count - 1]);
    }
    known[placement.lane] = tails[placement.lane] = step + 1;
    ended.push_back(std::move(known));
    placements.push_back(std::move(placement));
  }
  return placements;
}

}  // namespace tenon
