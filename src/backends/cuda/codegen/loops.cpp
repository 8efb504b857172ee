#include "backends/cuda/codegen/loops.h"

#include <algorithm>

#include "backends/cuda/codegen/body.h"
#include "backends/cuda/codegen/device_files.h"
#include "base/error.h"

namespace tenon::cuda {
namespace {

/// The most elements per thread that stay in registers from one phase to the next.
constexpr int64_t kMostKept = 64;
constexpr int64_t kMostUnrolled = 64;

Lanes lanes_for(const Kernel& kernel, const LoopSchedule& schedule) {
  const std::vector<Axis>& axes = schedule.along_rows ? kernel.reduce : kernel.parallel;
  return {axes.empty() ? Axis{0, 1} : axes.back(), schedule.lanes, "group"};
}

/// Phase `p` has the outer instructions that need `p` passes over the reduction before them, and
/// then the pass for the next Reduces. The inner stores come in a last pass of their own.
class LoopWriter {
 public:
  LoopWriter(const Kernel& kernel, const std::vector<Buffer>& buffers, const LoopSchedule& schedule)
      : schedule_(schedule),
        writer_(buffers),
        lanes_(lanes_for(kernel, schedule)),
        body_(writer_, kernel, lanes_, schedule.along_rows),
        kernel_(body_.kernel()),
        parallel_(kernel.parallel),
        reduce_(kernel.reduce),
        inner_(inner_instructions(kernel)),
        phase_(passes_before(kernel)),
        ready_(kernel.body.size()) {
    std::vector<Axis>& spread = schedule.along_rows ? reduce_ : parallel_;
    if (!spread.empty()) spread.back() = lanes_.group;
    if (schedule.loaded_axis >= 0) {
      const auto loaded = parallel_.begin() + schedule.loaded_axis;
      std::rotate(loaded, loaded + 1, parallel_.end());
    }
    passes_ = ceil_div(total_extent(reduce_), schedule.parts);
    const bool revisits =
        std::ranges::max(phase_) > 1 || std::ranges::any_of(kernel_.stores, &Store::inner);
    keeps_ = revisits && passes_.is_constant() && passes_.value() > 0 &&
             passes_.value() * schedule.lanes <= kMostKept;
    writer_.bound(total_extent(kernel.parallel) * schedule.parts);
    writer_.bound(total_extent(kernel.reduce));
  }

  Source write() {
    locate_thread();
    for (int phase = 0; phase <= std::ranges::max(phase_); ++phase) {
      for (int i = 0; i < std::ssize(phase_); ++i) {
        if (phase_[i] == phase && !inner_[i] && !is_reduce(i)) define(i);
      }
      reduce(phase + 1);
    }
    store();
    Source source = writer_.finish(device_files({"reduce.cuh"}),
                                   text("DEVICE void run() const {{\n{}}}\n", code_),
                                   text("__launch_bounds__({})", schedule_.threads), "p.run()");
    source.blocks = ceil_div(total_extent(parallel_), teams());
    source.threads = schedule_.threads;
    return source;
  }

 private:
  int teams() const { return schedule_.threads / schedule_.parts; }
  bool is_reduce(int i) const { return kernel_.body[i].opcode == Opcode::Reduce; }

  void define(int i) {
    code_ += body_.declaration(i);
    code_ += body_.computation(i);
  }

  /// Declares the axes' indices from their row-major rank `flat`.
  void unflatten(const std::vector<Axis>& axes, std::string flat) {
    for (size_t at = axes.size(); at-- > 0;) {
      const std::string extent = writer_.index(axes[at].extent);
      code_ += text("const index_t {} = {};\n", axes[at].index,
                    at == 0 ? flat : text("remainder_of({}, {})", flat, extent));
      flat = text("quotient({}, {})", flat, extent);
    }
  }

  /// Threads past the end repeat the last item without storing, so that all reach each barrier.
  void locate_thread() {
    const bool rows = schedule_.along_rows;
    const int period = rows ? schedule_.parts : teams();
    code_ += text(
        "__shared__ u64 scratch[{0}];\n"
        "const int part = {1};\n"
        "const index_t item = index_t(blockIdx.x) * {2} + threadIdx.x {3} {4};\n"
        "const index_t items = {5};\n"
        "await_previous_kernel();\n",
        schedule_.threads,
        schedule_.parts == 1 ? "0" : text("threadIdx.x {} {}", rows ? '%' : '/', period), teams(),
        rows ? '/' : '%', period, writer_.index(total_extent(parallel_)));
    if (schedule_.parts == 1) code_ += "if (item >= items) return;\n";
    unflatten(parallel_, schedule_.parts == 1 ? "item" : "lesser(item, items - 1)");
  }

  /// One pass over the reduction axes, which computes `wanted` and then runs `use`.
  void pass(const std::vector<int>& wanted, const std::function<void()>& use) {
    std::vector<bool> needed(inner_.size());
    for (const int i : wanted) needed[i] = true;
    for (size_t i = needed.size(); i-- > 0;) {
      needed[i] = needed[i] && inner_[i] && !ready_[i];
      if (!needed[i]) continue;
      for (const int operand : kernel_.body[i].operands) needed[operand] = true;
    }
    for (int i = 0; keeps_ && i < std::ssize(needed); ++i) {
      if (!needed[i]) continue;
      body_.keep_per_pass(i, static_cast<int>(passes_.value()));
      code_ += body_.declaration(i);
      ready_[i] = true;
    }
    const bool unrolls = passes_.is_constant() && passes_.value() <= kMostUnrolled;
    code_ += text("{} for (index_t pass = 0; pass < {}; ++pass) {{\n",
                  unrolls ? "UNROLL" : "_Pragma(\"unroll 4\")", writer_.index(passes_));
    code_ += text("const index_t step = pass * {} + part;\n", schedule_.parts);
    const Expr steps = total_extent(reduce_);
    code_ += mod(steps, schedule_.parts) == 0 ? "{\n"
                                              : text("if (step < {}) {{\n", writer_.index(steps));
    unflatten(reduce_, "step");
    for (int i = 0; i < std::ssize(needed); ++i) {
      if (needed[i] && !keeps_) code_ += body_.declaration(i);
      if (needed[i]) code_ += body_.computation(i);
    }
    use();
    code_ += "}}\n";
  }

  void reduce(int phase) {
    std::vector<int> reduces;
    std::vector<int> operands;
    for (int i = 0; i < std::ssize(phase_); ++i) {
      if (!is_reduce(i) || phase_[i] != phase) continue;
      const Instruction& reduce = kernel_.body[i];
      reduces.push_back(i);
      operands.push_back(reduce.operands.front());
      code_ += body_.declaration(i);
      code_ += body_.each_lane(
          body_.varies(i),
          text("{} = {};", body_.value(i), literal_code(identity(reduce.reduction, reduce.type))));
    }
    if (reduces.empty()) return;
    const auto combine = [&](int i) {
      return combiner(kernel_.body[i].reduction, kernel_.body[i].type);
    };
    pass(operands, [&] {
      for (const int i : reduces) {
        code_ += body_.each_lane(body_.varies(i) || schedule_.along_rows,
                                 text("{0} = f_{1}({0}, {2});", body_.value(i), combine(i),
                                      body_.value(kernel_.body[i].operands.front())));
      }
    });
    for (const int i : reduces) {
      code_ += body_.each_lane(
          body_.varies(i), text("{0} = all_reduce<{1}, {2}>({0}, scratch, []({3} a, {3} b) {{ "
                                "return f_{4}(a, b); }});",
                                body_.value(i), schedule_.parts, schedule_.along_rows ? 1 : teams(),
                                register_type(kernel_.body[i].type), combine(i)));
    }
  }

  void store() {
    if (schedule_.parts > 1) code_ += "if (item >= items) return;\n";
    std::vector<int> inner_values;
    for (const Store& store : kernel_.stores) {
      if (store.inner) {
        inner_values.push_back(store.value);
      } else {
        code_ += "if (part == 0) " + body_.store(store);
      }
    }
    if (inner_values.empty()) return;
    pass(inner_values, [&] {
      for (const Store& store : kernel_.stores) {
        if (store.inner) code_ += body_.store(store);
      }
    });
  }

  LoopSchedule schedule_;
  SourceWriter writer_;
  Lanes lanes_;
  BodyWriter body_;
  const Kernel& kernel_;
  /// The axes, with the lanes' groups in the place of the axis that they spread.
  std::vector<Axis> parallel_;
  std::vector<Axis> reduce_;
  std::vector<bool> inner_;
  std::vector<int> phase_;
  /// Inner instructions that an earlier pass has left in registers.
  std::vector<bool> ready_;
  Expr passes_;
  bool keeps_ = false;
  std::string code_;
};

}  // namespace

Source generate_loops(const Kernel& kernel, const std::vector<Buffer>& buffers,
                      const LoopSchedule& schedule) {
  return LoopWriter(kernel, buffers, schedule).write();
}

}  // namespace tenon::cuda
