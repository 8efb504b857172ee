#include "plan/memory.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/error.h"
#include "plan/backend.h"

namespace tenon {
namespace {

struct Life {
  Expr bytes;
  int first = 0;
  int last = 0;
};

/// Buffer `i` is stored by task `lives[i].first` and loaded by task `lives[i].last`.
Program program_of(const std::vector<Life>& lives) {
  Program program;
  for (const Life& life : lives) {
    const auto id = static_cast<BufferId>(program.buffers.size());
    program.buffers.push_back({Buffer::Role::Temporary, DType::U8, life.bytes});
    program.tasks.resize(std::max<size_t>(program.tasks.size(), life.last + 1));
    std::get<Kernel>(program.tasks[life.first].work).stores.push_back({.buffer = id});
    std::get<Kernel>(program.tasks[life.last].work)
        .body.push_back({.opcode = Opcode::Load, .buffer = id});
  }
  return program;
}

void expect_disjoint(const std::vector<Life>& lives, const ArenaLayout& arena,
                     const Bindings& sizes) {
  const auto end_of = [&](size_t i) { return arena.offsets[i] + sizes.evaluate(lives[i].bytes); };
  for (size_t a = 0; a < lives.size(); ++a) {
    ASSERT_EQ(arena.offsets[a] % kBufferAlignment, 0);
    ASSERT_LE(end_of(a), arena.bytes);
    for (size_t b = 0; b < a; ++b) {
      if (lives[a].last < lives[b].first || lives[b].last < lives[a].first) continue;
      ASSERT_TRUE(end_of(a) <= arena.offsets[b] || end_of(b) <= arena.offsets[a]) << a << " " << b;
    }
  }
}

size_t arena_bytes(const std::vector<Life>& lives) {
  return MemoryPlan(program_of(lives), {}).layout({}).bytes;
}

TEST(MemoryPlan, ALongChainTakesTwoBuffers) {
  std::vector<Life> lives;
  for (int task = 0; task < 50000; ++task) lives.push_back({1024, task, task + 1});
  EXPECT_EQ(arena_bytes(lives), 2048);
}

TEST(MemoryPlan, SmallBuffersShareTheRoomOfALargeDeadOne) {
  EXPECT_EQ(arena_bytes({{4096, 0, 1}, {1024, 1, 4}, {2048, 2, 4}, {2048, 3, 4}}), 5120);
}

TEST(MemoryPlan, OnlyUsedTemporariesTakeRoom) {
  Program program = program_of({{1024, 0, 1}, {1024, 0, 1}, {1024, 0, 1}, {1024, 0, 1}});
  program.buffers[0].role = Buffer::Role::Input;
  program.buffers[1].role = Buffer::Role::Output;
  program.buffers[2].role = Buffer::Role::Constant;
  program.buffers.push_back({Buffer::Role::Temporary, DType::F32, 1000});
  EXPECT_EQ(MemoryPlan(program, {}).layout({}).bytes, 1024);
}

TEST(MemoryPlan, LiveBuffersNeverOverlapAtAnySizes) {
  const Expr n = Expr::symbol("n");
  const Expr m = Expr::symbol("m");
  const auto bind = [&](int64_t first, int64_t second) {
    Bindings sizes;
    sizes.set(n, first);
    sizes.set(m, second);
    return sizes;
  };
  std::mt19937 random(1);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  for (int trial = 0; trial < 40; ++trial) {
    std::vector<Life> lives;
    for (int task = 0; task < 60; ++task) {
      const Expr bytes = n * below(300) * below(2) + m * m * below(9) * below(2) + below(2) * 700;
      lives.push_back({bytes, task, task + (below(6) == 0 ? below(40) : below(3))});
    }
    const MemoryPlan plan(program_of(lives), bind(trial % 8, 20));
    for (const Bindings& sizes : {bind(trial % 8, 20), bind(0, 0), bind(999, 1), bind(1, 333)}) {
      expect_disjoint(lives, plan.layout(sizes), sizes);
    }
  }
}

TEST(MemoryPlan, AResidualNetworkTakesWhatIsAliveAtOnce) {
  std::vector<Life> lives;
  for (int block = 0; block < 12; ++block) {
    const int64_t wide = int64_t{16384} >> (block / 3);
    lives.push_back({wide, 3 * block, 3 * block + 3});
    lives.push_back({wide / 4, 3 * block + 1, 3 * block + 2});
    lives.push_back({wide / 4, 3 * block + 2, 3 * block + 3});
  }
  EXPECT_EQ(arena_bytes(lives), 16384 + 4096 + 16384);
}

TEST(MemoryPlan, RefusesSizesBeyondTheAddressSpace) {
  const std::vector<Life> lives(300, {int64_t{1} << 56, 0, 1});
  EXPECT_THROW(arena_bytes(lives), Error);
}

}  // namespace
}  // namespace tenon
