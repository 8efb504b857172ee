#include "plan/branches.h"

#include <gtest/gtest.h>

#include <random>
#include <set>

namespace tenon {
namespace {

using Steps = std::vector<std::vector<Access>>;

Access reads(uintptr_t buffer) { return {buffer * 10, buffer * 10 + 10, false}; }
Access writes(uintptr_t buffer) { return {buffer * 10, buffer * 10 + 10, true}; }

/// Per step, all that have ended before it starts.
std::vector<std::set<size_t>> predecessors(const std::vector<Placement>& placements) {
  std::vector<std::set<size_t>> all(placements.size());
  for (size_t step = 0; step < placements.size(); ++step) {
    for (size_t earlier = step; earlier-- > 0;) {
      const bool is_direct = placements[earlier].lane == placements[step].lane ||
                             std::ranges::count(placements[step].after, earlier) != 0;
      if (is_direct && all[step].insert(earlier).second) {
        all[step].insert(all[earlier].begin(), all[earlier].end());
      }
    }
  }
  return all;
}

TEST(Branches, AChainStaysOnOneLane) {
  Steps steps;
  for (uintptr_t i = 0; i < 200; ++i) steps.push_back({reads(i % 2), writes(1 - i % 2)});
  for (const auto& [lane, after] : place_branches(steps, 4)) {
    EXPECT_EQ(lane, 0);
    EXPECT_TRUE(after.empty());
  }
}

TEST(Branches, ReadersOfOneBufferRunSideBySide) {
  const Steps diamond{{writes(1)},
                      {reads(1), writes(2)},
                      {reads(2), writes(3)},
                      {reads(1), writes(4)},
                      {reads(3), reads(4), writes(5)}};
  const auto before = predecessors(place_branches(diamond, 4));
  EXPECT_EQ(before[3], (std::set<size_t>{0}));
  EXPECT_EQ(before[4], (std::set<size_t>{0, 1, 2, 3}));
}

TEST(Branches, StepsThatShareAByteKeepTheirOrder) {
  std::mt19937 random(1);
  for (size_t trial = 0; trial < 40; ++trial) {
    Steps steps(150);
    for (std::vector<Access>& step : steps) {
      for (int i = 0; i < 3; ++i) {
        const uintptr_t begin = random() % (20 << trial % 8);
        step.push_back({begin, begin + random() % 5, i == 0});
      }
    }
    const auto before = predecessors(place_branches(steps, 1 + trial % 5));
    std::vector<std::vector<std::pair<size_t, bool>>> visits(4096);
    for (size_t step = 0; step < steps.size(); ++step) {
      for (const Access& access : steps[step]) {
        for (uintptr_t byte = access.begin; byte < access.end; ++byte) {
          for (const auto& [earlier, wrote] : visits[byte]) {
            const bool is_ordered = earlier == step || before[step].contains(earlier);
            ASSERT_TRUE(is_ordered || (!wrote && !access.writes)) << trial << " " << step;
          }
          visits[byte].emplace_back(step, access.writes);
        }
      }
    }
  }
}

}  // namespace
}  // namespace tenon
