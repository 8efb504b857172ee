// Recurrent networks: all steps in one launch where the weights fit in registers, else one by one.
#include <algorithm>
#include <array>

#include "backends/cuda/codegen/device_files.h"
#include "backends/cuda/codegen/routine_writer.h"
#include "base/arithmetic.h"

namespace tenon::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMostWeightRegisters = 160;
constexpr int kLargestCluster = 8;

enum class Team : uint8_t { Block, Cluster, Grid };
/// By team.
constexpr std::array kExchanges{"LoneBlock", "ClusterExchange", "Mailbox"};

/// The terms are those of device/resident_rnn.cuh.
struct Schedule {
  Team team = Team::Block;
  bool tensor_cores = false;
  /// Per block.
  int units = 0;
  /// Per team.
  int blocks = 0;
  /// The most sequences that a team takes at once.
  int rows = 0;
  /// How many teams the GPU runs at once.
  int teams = 0;
};

struct Sizes {
  explicit Sizes(const RoutineTask& task)
      : rnn(std::get<op::Rnn>(task.operation)),
        steps(task.out.shape[1]),
        directions(task.out.shape[2].value()),
        batch(task.out.shape[3]),
        hidden(task.out.shape[4].value()) {}

  op::Rnn rnn;
  Expr steps;
  int64_t directions;
  Expr batch;
  int64_t hidden;
};

/// What follows from a schedule. It mirrors resident_rnn.cuh and rnn_exchange.cuh.
struct Layout {
  Layout(const Sizes& sizes, const Schedule& schedule) {
    const int64_t gates = gate_count(sizes.rnn.cell);
    const int64_t lanes = kThreads / schedule.units;
    const int64_t state_bytes = schedule.tensor_cores ? 2 : 4;
    const int64_t run = lanes * 16 / state_bytes;
    const int64_t runs = divide_up(sizes.hidden, run);
    const int64_t width = int64_t{schedule.blocks} * schedule.units;
    const int64_t splits = schedule.tensor_cores ? lanes / 4 : 1;
    registers = 4 * runs * (schedule.tensor_cores ? round_up(gates, 2) : gates);
    // Both paddings keep the tensor cores' lanes in different banks.
    state_pitch = round_up(std::max(runs * run, width), 64) + 32;
    sum_pitch = 4 * schedule.units + 4;
    mailbox_bytes = 2 * width * schedule.rows * 2 * state_bytes;
    const int64_t array_bytes = schedule.rows * state_pitch * state_bytes;
    shared_bytes = schedule.rows * splits * sum_pitch * 4 +
                   (schedule.team == Team::Cluster ? 2 * (array_bytes + 16) : array_bytes);
    // As few sequences to a team as keep the GPU to one wave.
    const int64_t side_by_side = std::max<int64_t>(schedule.teams / sizes.directions, 1);
    rows = max(min(ceil_div(sizes.batch, side_by_side), schedule.rows), 1);
    jobs = ceil_div(sizes.batch, rows) * sizes.directions;
    teams = min(side_by_side * sizes.directions, schedule.teams);
  }

  int64_t registers;
  int64_t state_pitch;
  int64_t sum_pitch;
  int64_t mailbox_bytes;
  int64_t shared_bytes;
  Expr rows;
  Expr jobs;
  /// In one wave.
  Expr teams;
};

/// In cycles per step, roughly.
int64_t cost_of(const Schedule& schedule, const Layout& layout, const Bindings& typical) {
  const int64_t rows = typical.evaluate(layout.rows);
  const int64_t product = schedule.tensor_cores ? divide_up(rows, 8) * (3 * layout.registers + 100)
                                                : rows * (2 * layout.registers + 100);
  const int64_t cells = 300 * divide_up(rows * schedule.units, kThreads);
  const int64_t received = layout.mailbox_bytes / 2 / schedule.rows * rows;
  const int64_t exchange = schedule.team == Team::Block ? 0
                           : schedule.team == Team::Cluster
                               ? 400 + received / 32
                               : 1200 + received / 16 + 4 * int64_t{schedule.blocks};
  return typical.evaluate(max(ceil_div(layout.jobs, layout.teams), 1)) *
         (product + cells + exchange);
}

std::string name_of(const Schedule& schedule) {
  const char* product = schedule.tensor_cores ? "mma" : "fma";
  if (schedule.team == Team::Block) return text("tenon resident {}, one block", product);
  return text("tenon resident {}, {} of {}", product,
              schedule.team == Team::Cluster ? "cluster" : "team", schedule.blocks);
}

/// The fastest at the typical sizes, or nothing if the weights do not fit.
std::optional<Schedule> resident_schedule(const RoutineTask& task, const Gpu& gpu,
                                          const Bindings& typical) {
  if (compute_type(task.out.dtype) != DType::F32) return std::nullopt;
  const Sizes sizes(task);
  std::optional<Schedule> best;
  int64_t least = INT64_MAX;
  for (const int units : {64, 32, 16, 8}) {
    const int64_t blocks = divide_up(sizes.hidden, units);
    if (blocks > gpu.multiprocessors) break;
    const Team team = blocks == 1                                    ? Team::Block
                      : gpu.is_hopper() && blocks <= kLargestCluster ? Team::Cluster
                                                                     : Team::Grid;
    // A cluster lies within one group of multiprocessors, which leaves some over.
    const int usable = team == Team::Cluster ? gpu.multiprocessors * 7 / 8 : gpu.multiprocessors;
    for (const int rows : {8, 16, 32}) {
      const Schedule schedule{team,  task.out.dtype == DType::F16,
                              units, static_cast<int>(blocks),
                              rows,  std::max(usable / static_cast<int>(blocks), 1)};
      const Layout layout(sizes, schedule);
      if (layout.registers > kMostWeightRegisters || layout.shared_bytes > gpu.shared_bytes ||
          rows * units > 2 * kThreads) {
        break;
      }
      if (const int64_t cost = cost_of(schedule, layout, typical); cost < least) {
        least = cost;
        best = schedule;
      }
    }
  }
  return best;
}

/// Of each row of the weights, in elements, and at most 8.
int alignment_of(const RoutineTask& task) {
  return lanes_dividing(task.operands[1].offset, lanes_dividing(task.out.shape.back(), 8));
}

/// What both kernels ask of their Problem.
void write_task(RoutineWriter& writer, const RoutineTask& task) {
  constexpr std::array kCells{"Tanh", "Relu", "Gru", "GruResetBefore", "Lstm"};
  constexpr std::array kOperands{"gates", "weights", "initial", "lengths", "bias"};
  const Sizes sizes(task);
  writer.member(
      text("using Element = {};\nusing Real = {};\nstatic constexpr Cell kCell = Cell::{};",
           short_name(task.out.dtype), short_name(compute_type(task.out.dtype)),
           kCells.at(static_cast<size_t>(sizes.rnn.cell))));
  writer.constant("kGates", gate_count(sizes.rnn.cell));
  writer.constant("kHidden", sizes.hidden);
  writer.constant("kDirections", sizes.directions);
  writer.constant("kAlignment", alignment_of(task));
  writer.constant("kFault", task.fault + 1);
  writer.flag("kReverses", sizes.rnn.reverses);
  writer.size("steps", sizes.steps);
  writer.size("batch", sizes.batch);
  for (size_t i = 0; i < task.operands.size(); ++i) writer.view(kOperands.at(i), task.operands[i]);
  writer.view("out", task.out);
}

Routine generate_resident(const RoutineTask& task, const std::vector<Buffer>& buffers,
                          const Schedule& schedule) {
  const Layout layout(Sizes(task), schedule);
  const bool clustered = schedule.team == Team::Cluster;
  const bool cooperative = schedule.team == Team::Grid;
  const Expr teams = cooperative ? min(layout.jobs, layout.teams) : layout.jobs;
  const Expr mailbox_bytes = cooperative ? teams * layout.mailbox_bytes : 0;
  RoutineWriter writer(buffers, (clustered ? device_files({"hopper.cuh"}) : "") +
                                    device_files({"tensor_core.cuh", "rnn.cuh", "rnn_exchange.cuh",
                                                  "resident_rnn.cuh"}));
  write_task(writer, task);
  writer.member(
      text("struct Schedule {} {{\n"
           "  static constexpr int kUnits = {}, kBlocks = {}, kRows = {};\n"
           "  static constexpr int kStatePitch = {}, kSumPitch = {};\n}};",
           clustered ? ": Cluster" : "", schedule.units, schedule.blocks, schedule.rows,
           layout.state_pitch, layout.sum_pitch));
  writer.flag("kConstantWeights", buffers[task.operands[1].buffer].role == Buffer::Role::Constant);
  writer.size("rows", layout.rows);
  writer.size("jobs", layout.jobs);
  writer.size("mailbox_bytes", mailbox_bytes);
  writer.scratch("mailboxes", "u8", mailbox_bytes);
  writer.pass("tenon clearing", "clear_mailboxes(p)",
              ceil_div(mailbox_bytes, int64_t{16} * kThreads), kThreads);

  Source source =
      writer.kernel(text("resident_rnn<{}Recurrence, {}, Problem::Schedule>(p)",
                         schedule.tensor_cores ? "TensorCore" : "Scalar",
                         kExchanges.at(static_cast<size_t>(schedule.team))),
                    text("__launch_bounds__({}, 1) {}", kThreads,
                         clustered ? text("__cluster_dims__(1, {}, 1)", schedule.blocks) : ""));
  source.blocks = teams;
  source.splits = schedule.blocks;
  source.threads = kThreads;
  source.shared_bytes = static_cast<int>(layout.shared_bytes);
  source.cooperative = cooperative;
  Routine routine = writer.finish();
  routine.passes.push_back({name_of(schedule), std::move(source)});
  return routine;
}

Routine generate_stepwise(const RoutineTask& task, const std::vector<Buffer>& buffers) {
  const Sizes sizes(task);
  const bool tensor_cores = task.out.dtype == DType::F16 && alignment_of(task) == 8;
  const int few = tensor_cores ? 8 : 2;
  const int rows = sizes.batch.range().max <= few ? few : 4 * few;
  const Expr launch = Expr::symbol("rnn launch");
  const Expr phases = sizes.steps * (sizes.rnn.cell == Cell::GruResetBefore ? 2 : 1);
  const auto list = [=](const Bindings& bound) {
    std::vector<Bindings> rounds(bound.evaluate(phases) + 1, bound);
    for (int64_t i = 0; i < std::ssize(rounds); ++i) rounds[i].set(launch, i);
    return rounds;
  };
  RoutineWriter writer(buffers, device_files({"tensor_core.cuh", "rnn.cuh", "stepwise_rnn.cuh"}));
  write_task(writer, task);
  const Expr elements = sizes.batch * sizes.directions * sizes.hidden * 4;
  writer.size("scratch_elements", elements);
  writer.scratch("scratch", "Real",
                 elements * static_cast<int64_t>(byte_size(compute_type(task.out.dtype))));
  writer.pass(
      tensor_cores ? "tenon stepwise mma" : "tenon stepwise fma",
      text("stepwise_rnn<{}Step<Problem, {}>>(p)", tensor_cores ? "TensorCore" : "Scalar", rows),
      ceil_div(sizes.batch, rows) * divide_up(sizes.hidden, kThreads / 32) * sizes.directions,
      kThreads, Rounds{{{"launch", launch}}, list});
  return writer.finish();
}

}  // namespace

Routine generate_rnn(const RoutineTask& task, const std::vector<Buffer>& buffers, const Gpu& gpu,
                     const Bindings& typical) {
  const std::optional<Schedule> schedule = resident_schedule(task, gpu, typical);
  return schedule ? generate_resident(task, buffers, *schedule) : generate_stepwise(task, buffers);
}

}  // namespace tenon::cuda
