#include "fusion/lower.h"

#include <algorithm>

#include "base/error.h"
#include "fusion/anchor_loops.h"
#include "fusion/carriers.h"
#include "fusion/explain.h"
#include "fusion/integer_products.h"
#include "fusion/layout.h"
#include "fusion/prologues.h"
#include "ir/decompose.h"
#include "ir/rewriter.h"

namespace tenon {
namespace {

/// The loops of a region: over its seed's result and, for a Reduce, over its operand as well.
struct Domain {
  Dims outer_shape;
  Position outer;
  Dims inner_shape;
  Position inner;
};

class Lowering {
 public:
  Lowering(const Graph& graph, const Target& target)
      : graph_(graph),
        target_(target),
        uses_(graph),
        storage_(graph, program_),
        layout_(storage_, uses_, target) {}

  Program run(bool fusion) {
    for (const Port& input : graph_.inputs()) {
      const View view = allocate_port(input.value, Buffer::Role::Input);
      program_.inputs.push_back(view.buffer);
      storage_.assign(input.value, view);
    }
    for (const Region& region : find_regions(graph_, uses_, fusion)) lower_region(region);
    std::set<BufferId> taken;
    for (const Port& output : graph_.outputs()) {
      BufferId buffer = storage_.find(output.value)->buffer;
      if (program_.buffers[buffer].role != Buffer::Role::Output || !taken.insert(buffer).second) {
        const View view = allocate_port(output.value, Buffer::Role::Output);
        copy(output.value, view);
        buffer = view.buffer;
      }
      program_.outputs.push_back(buffer);
    }
    if (fusion && target_.takes_prologues) mark_prologues(program_);
    return std::move(program_);
  }

  /// After `run`.
  std::vector<StoredValue> stored_values() {
    std::vector<StoredValue> values;
    // Per value: whether it is in memory under no name, or is an unnamed view of such a one.
    std::vector<bool> is_nameless(graph_.size());
    for (const Value value : graph_.values()) {
      const Node& node = graph_.node(value);
      if (node.is<op::Constant, op::Broadcast>()) continue;
      if (const View* view = storage_.find(value)) {
        values.push_back({name_of_stored(value), *view});
        is_nameless[value.id] = values.back().name.empty();
      } else if (is_view(node) && is_nameless[node.inputs[0].id]) {
        std::set<Value> visited;
        is_nameless[value.id] = node.name.empty();
        if (node.name.empty()) continue;
        if (const auto part = storage_.view_of(value, node.type.shape, visited)) {
          values.push_back({node.name, *part});
        }
      }
    }
    return values;
  }

 private:
  /// A tensor that is computed in float32 may be stored in a half type.
  std::string name_of_stored(Value value) const {
    const Node& node = graph_.node(value);
    const bool rounds =
        node.is<op::Cast>() && is_float(node.type.dtype) && is_float(graph_.dtype(node.inputs[0]));
    return node.name.empty() && rounds ? graph_.node(node.inputs[0]).name : node.name;
  }

  View allocate_port(Value value, Buffer::Role role) {
    return storage_.allocate(graph_.type(value), row_major_order(graph_.shape(value).size()), role);
  }

  View allocate(const Region& region, Value value) {
    if (uses_.is_output(value)) return allocate_port(value, Buffer::Role::Output);
    return storage_.allocate(graph_.type(value), layout_.choose(region, value),
                             Buffer::Role::Temporary);
  }

  void add_task(Task task, const std::set<Value>& values) {
    for (const Value value : values) {
      // A Broadcast may be shared by many nodes, and carries the name of just one.
      const Node& node = graph_.node(value);
      if (!node.is<op::Broadcast>() || values.size() == 1)
        merge_origins(task.origins, node.origins);
    }
    task.precision = precision_of(task);
    program_.tasks.push_back(std::move(task));
  }

  /// A product's is that of its weights, whatever its epilogue reads and stores.
  Precision precision_of(const Task& task) const {
    const auto* conv = std::get_if<ConvTask>(&task.work);
    const auto* matmul = std::get_if<MatMulTask>(&task.work);
    const View* weights = conv != nullptr     ? &conv->weights
                          : matmul != nullptr ? &matmul->b
                                              : nullptr;
    if (weights != nullptr && weights->dtype == DType::I8) return Precision::Int8;
    for (const BufferId buffer : buffers_of(task)) {
      const DType dtype = weights != nullptr ? weights->dtype : program_.buffers[buffer].dtype;
      if (is_half(dtype)) return dtype == DType::F16 ? Precision::Fp16 : Precision::Bf16;
    }
    return Precision::Fp32;
  }

  /// Computes `value`, or copies it if it is in memory, into `to`, which may be a reshape of it.
  void copy(Value value, const View& to, const std::set<Value>& on_behalf_of = {}) {
    if (product(to.shape) == 0) return;
    KernelBuilder builder(storage_);
    builder.visited = on_behalf_of;
    builder.kernel.parallel = make_axes("i", to.shape);
    const Position position = position_of(builder.kernel.parallel);
    const int element =
        builder.element(value, reshaped_position(position, to.shape, graph_.shape(value)));
    builder.store(to, position, element, false);
    add_task({normalized(std::move(builder.kernel))}, builder.visited);
  }

  /// An anchor's operand in a form that it can read, copied if need be.
  View operand(const Node& anchor, size_t slot, std::set<Value>& visited) {
    const Value value = anchor.inputs[slot];
    const OperandRule rule = layout_.rule_for(anchor, slot);
    std::set<Value> views;
    if (const auto view = rule.accept(storage_.view_of(value, rule.shape, views))) {
      visited.merge(views);
      return *view;
    }
    for (const View& earlier : copies_[value]) {
      if (earlier.shape == rule.shape && rule.accept(earlier)) return earlier;
    }
    const View view =
        storage_.allocate({graph_.dtype(value), rule.shape}, rule.order(), Buffer::Role::Temporary);
    copy(value, view);
    return copies_[value].emplace_back(view);
  }

  void lower_region(const Region& region) {
    const Node& seed = graph_.node(region.seed());
    if (seed.is<op::Custom>()) return lower_custom(region.seed());
    const View out = allocate(region, region.exit());
    const View side = region.side_output ? allocate(region, *region.side_output) : View{};
    if (graph_.type(region.exit()).elements() == 0) {
      if (region.side_output) copy(*region.side_output, side);
    } else if (is_routine(seed)) {
      lower_routine(region, out);
    } else if (seed.is<op::Attention>()) {
      lower_attention(region, out);
    } else if (is_claimed(target_, graph_, seed)) {
      lower_claimed(region, out);
    } else if (is_anchor(seed) || seed.is<op::Reduce>()) {
      lower_loops(region, out, side);
    } else {
      copy(region.exit(), out);
    }
    storage_.assign(region.exit(), out);
    if (region.side_output) storage_.assign(*region.side_output, side);
  }

  void lower_attention(const Region& region, const View& out) {
    const Node& seed = graph_.node(region.seed());
    std::set<Value> visited{region.seed()};
    AttentionTask task{operand(seed, 0, visited),
                       operand(seed, 1, visited),
                       operand(seed, 2, visited),
                       std::nullopt,
                       out,
                       *seed.as<op::Attention>()};
    if (seed.inputs.size() == 4) task.bias = operand(seed, 3, visited);
    add_task({std::move(task)}, visited);
  }

  int add_fault(const Node& node, std::string_view problem) {
    program_.faults.push_back(text("{}: {}", describe(node.origins), problem));
    return static_cast<int>(program_.faults.size() - 1);
  }

  void lower_custom(Value value) {
    const Node& node = graph_.node(value);
    std::set<Value> visited{value};
    CustomTask task{*node.as<op::Custom>()};
    task.fault = add_fault(node, kRefusedData);
    for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
      task.operands.push_back(operand(node, slot, visited));
    }
    for (const TensorType& type : task.custom.outputs) {
      Values results = uses_.users(value);
      std::erase_if(results, [&](Value result) {
        return graph_.node(result).as<op::Result>()->index != std::ssize(task.outputs);
      });
      const bool leaves = std::ranges::any_of(results, [&](Value x) { return uses_.is_output(x); });
      task.outputs.push_back(
          storage_.allocate(type, row_major_order(type.shape.size()),
                            leaves ? Buffer::Role::Output : Buffer::Role::Temporary));
      for (const Value result : results) storage_.assign(result, task.outputs.back());
    }
    add_task({std::move(task)}, visited);
  }

  void lower_routine(const Region& region, const View& out) {
    const Node& seed = graph_.node(region.seed());
    std::set<Value> visited{region.seed()};
    RoutineTask task{seed.operation, {}, out};
    const bool scatters = seed.is<op::Scatter>();
    for (size_t slot = scatters ? 1 : 0; slot < seed.inputs.size(); ++slot) {
      task.operands.push_back(operand(seed, slot, visited));
    }
    if (scatters) copy(seed.inputs[0], out, {region.seed()});
    if (seed.is<op::Scatter, op::RoiAlign, op::Rnn>()) {
      task.fault = add_fault(seed, seed.is<op::Rnn>() ? "a sequence length is out of range"
                                                      : "an index is out of range");
    }
    add_task({std::move(task)}, visited);
  }

  void lower_claimed(const Region& region, const View& out) {
    const Node& seed = graph_.node(region.seed());
    KernelBuilder builder(storage_);
    const View first = operand(seed, 0, builder.visited);
    const View second = operand(seed, 1, builder.visited);
    Domain domain{seed.type.shape};
    if (seed.is<op::MatMul>()) {
      domain.outer_shape = first.shape;
      domain.outer_shape.back() = second.shape.back();
    }
    builder.kernel.parallel = make_axes("i", domain.outer_shape);
    domain.outer = position_of(builder.kernel.parallel);
    finish(builder, region, domain, builder.add({Opcode::Accumulator, seed.type.dtype}), out);

    Task task;
    if (const auto* conv = seed.as<op::Conv>()) {
      task.work = ConvTask{first, second, conv->window, conv->groups, false, builder.kernel};
    } else if (const auto* conv = seed.as<op::ConvTranspose>()) {
      task.work = ConvTask{first, second, conv->window, conv->groups, true, builder.kernel};
    } else {
      task.work = MatMulTask{first, second, builder.kernel};
    }
    add_task(std::move(task), builder.visited);
  }

  /// `side` is where the region's side output goes, if it has one.
  void lower_loops(const Region& region, const View& out, const View& side) {
    const Node& seed = graph_.node(region.seed());
    KernelBuilder builder(storage_);
    builder.kernel.parallel = make_axes("i", seed.type.shape);
    Domain domain{seed.type.shape, position_of(builder.kernel.parallel)};
    int result = 0;
    if (const auto* reduce = seed.as<op::Reduce>()) {
      domain.inner_shape = graph_.shape(seed.inputs[0]);
      domain.inner = domain.outer;
      Dims extents;
      for (const int64_t axis : reduce->axes) extents.push_back(domain.inner_shape[axis]);
      builder.kernel.reduce = make_axes("r", extents);
      const Position along = position_of(builder.kernel.reduce);
      for (size_t i = 0; i < along.size(); ++i) domain.inner[reduce->axes[i]] = along[i];
      if (region.side_output) {
        builder.store(side, domain.inner, builder.element(*region.side_output, domain.inner), true);
      }
      const int operand = builder.element(seed.inputs[0], domain.inner);
      result = builder.cast(builder.reduce(reduce->reduction, operand), seed.type.dtype);
    } else {
      result = build_anchor_loops(builder, storage_, seed, domain.outer);
    }
    finish(builder, region, domain, result, out);
    add_task({normalized(std::move(builder.kernel))}, builder.visited);
  }

  /// Adds the members after the seed, and the store.
  void finish(KernelBuilder& builder, const Region& region, const Domain& domain, int seed_result,
              const View& out) {
    const auto position_of_member = [&](const Region::Member& member) {
      const Dims& shape = graph_.shape(member.value);
      return member.inner ? reshaped_position(domain.inner, domain.inner_shape, shape)
                          : reshaped_position(domain.outer, domain.outer_shape, shape);
    };
    std::map<Value, int> results{{region.seed(), seed_result}};
    builder.visited.insert(region.seed());
    for (const Region::Member& member : std::span(region.members).subspan(1)) {
      const Node& node = graph_.node(member.value);
      std::vector<int> operands;
      for (const Value input : node.inputs) {
        const auto found = results.find(input);
        operands.push_back(found != results.end()
                               ? found->second
                               : builder.element(input, position_of_member(member)));
      }
      int result = operands.front();
      if (const auto* map = node.as<op::Map>()) result = builder.map(map->function, operands);
      if (const auto* reduce = node.as<op::Reduce>()) {
        result = builder.reduce(reduce->reduction, result);
      }
      if (node.is<op::BitCast>()) result = builder.bit_cast(result, node.type.dtype);
      results[member.value] = builder.cast(result, node.type.dtype);
      builder.visited.insert(member.value);
    }
    const Region::Member& exit = region.members.back();
    builder.store(out, position_of_member(exit), results[exit.value], exit.inner);
  }

  const Graph& graph_;
  const Target& target_;
  Uses uses_;
  Program program_;
  Storage storage_;
  Layout layout_;
  std::map<Value, std::vector<View>> copies_;
};

/// In the operators and types that regions are made of.
Graph plain_form(const Graph& graph, const Target& target) {
  const Graph ordinary = with_float_products(with_carriers(graph), target);
  return Rewriter::run(ordinary, [&](Rewriter& rewriter, Value value) {
    const Node& node = ordinary.node(value);
    const bool kept = is_claimed(target, ordinary, node);
    return kept ? std::nullopt : decompose(rewriter, node.operation, rewriter.mapped(node.inputs));
  });
}

}  // namespace

Program lower(const Graph& graph, const Target& target, bool fusion) {
  const Graph plain = plain_form(graph, target);
  return Lowering(plain, target).run(fusion);
}

Explanation explain(const Graph& graph, const Target& target, bool fusion) {
  const Graph plain = plain_form(graph, target);
  Lowering lowering(plain, target);
  Explanation explanation{lowering.run(fusion), lowering.stored_values()};
  if (fusion) explanation.declined = declined_fusions(plain, Uses(plain));
  return explanation;
}

}  // namespace tenon
