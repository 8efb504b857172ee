// The forms of a Kernel that a GPU's tactics use, run on any device.
#include "backends/model.h"
#include "fusion/turning.h"
#include "fusion/unrolling.h"

namespace tenon::test {
namespace {

Kernel& reduction_of(Program& program) {
  for (Task& task : program.tasks) {
    auto* kernel = std::get_if<Kernel>(&task.work);
    if (kernel != nullptr && !kernel->reduce.empty()) return *kernel;
  }
  throw std::logic_error("the program has no reduction");
}

Graph windows(std::string_view operation) {
  return graph_of(text(R"(x = input f32[1, 28, 28, 8]; t = transpose(x, permutation=[0, 3, 1, 2])
      output "y" = transpose(relu(add({}, *f32[8, 1, 1] @1)), permutation=[0, 2, 3, 1]))",
                       operation));
}

TEST(SharedWindows, GiveTheSameResults) {
  for (const char* operation :
       {"conv(t, f32[8, 1, 5, 5] @0, groups=8, pads_before=[2, 2], pads_after=[2, 2])",
        "conv(t, f32[8, 1, 2, 3] @0, groups=8, strides=[2, 2], pads_before=[0, 1], pads_after=[1, "
        "1])",
        "pool(t, reduction=max, taps=[3, 3], pads_before=[1, 1], pads_after=[1, 1])"}) {
    for (const int count : {2, 7}) {
      const auto share = [&](Program& program) {
        reduction_of(program) = with_shared_windows(reduction_of(program), count).value();
      };
      EXPECT_TRUE(Model(windows(operation), {.edit = share}).agrees_at({})) << operation;
    }
  }
}

TEST(SharedWindows, NeedOverlapAndAnEvenShare) {
  const auto shares = [](std::string_view operation, int count) {
    Program program = lower_to_kernels(windows(operation));
    return with_shared_windows(reduction_of(program), count).has_value();
  };
  EXPECT_TRUE(
      shares("pool(t, reduction=max, taps=[3, 3], pads_before=[1, 1], pads_after=[1, 1])", 4));
  EXPECT_FALSE(
      shares("pool(t, reduction=max, taps=[3, 3], pads_before=[1, 1], pads_after=[1, 1])", 3));
  EXPECT_FALSE(shares("pool(t, reduction=max, taps=[3, 2], strides=[3, 2])", 2));
}

/// Rows of 32 channels from a table that has them first. `rows` of its 5 are looked up.
Graph lookups(int rows) {
  return graph_of(text(R"(x = input f32[2, 32, 5]; i = input f32[2, {0}, 1]
      at = broadcast(cast(min(abs(mul(i, 4)), 4), to=i64), shape=[2, {0}, 32])
      output "y" = gather(x, at, sources=[0, 2, -1]))",
                       rows));
}

TEST(TurnedTables, GiveTheSameResults) {
  const auto turn = [](Program& program) {
    Task& task = program.tasks.back();
    const TurnedTable turned = with_turned_table(std::get<Kernel>(task.work), program.buffers,
                                                 static_cast<BufferId>(program.buffers.size()), {})
                                   .value();
    EXPECT_EQ(to_string(turned.gathering).find('/'), std::string::npos);
    program.buffers.push_back(turned.scratch);
    task.work = turned.turning;
    program.tasks.push_back({turned.gathering});
  };
  EXPECT_TRUE(Model(lookups(21), {.edit = turn}).agrees_at({}));
  EXPECT_TRUE(agrees(lookups(21)));
  EXPECT_TRUE(Model(lookups(21), {.workspace_limit = 0}).agrees_at({}));
}

TEST(TurnedTables, MustBeReadSeveralTimesOver) {
  const Program program = lower_to_kernels(lookups(9));
  EXPECT_FALSE(
      with_turned_table(std::get<Kernel>(program.tasks.back().work), program.buffers, 9, {}));
}

}  // namespace
}  // namespace tenon::test
