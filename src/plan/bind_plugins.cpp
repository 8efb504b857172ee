#include "plan/bind_plugins.h"

#include "fusion/layout.h"
#include "ir/copy.h"
#include "ir/rewriter.h"
#include "ir/scopes.h"
#include "plugin/kernel_call.h"

namespace tenon {
namespace {

Ints inverse(const Ints& permutation) {
  Ints result(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) result[permutation[axis]] = axis;
  return result;
}

Values inline_formula(Emitter& emit, const Graph& formula, const Values& operands) {
  for (const Check& check : formula.checks()) emit.graph().require(check);
  std::map<Value, Value> mapped;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value input = formula.inputs()[i].value;
    mapped[input] =
        emit.reshape(emit.cast(operands[i], formula.dtype(input)), formula.shape(input));
  }
  copy_body(formula, mapped, emit.graph());
  Values outputs;
  for (const Port& output : formula.outputs()) outputs.push_back(mapped[output.value]);
  return outputs;
}

/// A layout is a transposition, which costs nothing where the neighbours have that layout too.
Values call_kernels(Emitter& emit, op::Custom node, const BoundKernels& form, Values operands) {
  const auto order = [&](size_t tensor, int64_t rank) {
    const bool moves = tensor < form.channels_last.size() && form.channels_last[tensor];
    return moves ? channels_last_order(rank) : row_major_order(rank);
  };
  for (const Check& check : form.outputs.checks)
    emit.require(check.condition, check.message, check.values);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Value cast = emit.cast(operands[i], form.operands[i].dtype);
    operands[i] = emit.transpose(cast, order(i, emit.rank(cast)));
  }
  node.outputs = form.outputs.with_counts();
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    Dims shape;
    for (const int64_t axis : order(operands.size() + i, node.outputs[i].rank())) {
      shape.push_back(node.outputs[i].shape[axis]);
    }
    node.outputs[i].shape = shape;
  }
  node.half_outputs = {};
  node.formula = nullptr;
  node.kernels = std::make_shared<BoundKernels>(form);
  const Value token = emit.add(node, operands);

  Values outputs;
  for (int64_t i = 0; i < std::ssize(node.outputs); ++i) {
    op::Result result{i, node.outputs[i].dtype, node.outputs[i].shape};
    for (Expr& size : result.shape) {
      if (size != -1) continue;
      size = Expr::symbol(text("allocated {} {} {}", node.instance, i, result.binds.size()));
      result.binds.push_back(size);
    }
    const Ints back = inverse(order(operands.size() + i, std::ssize(result.shape)));
    outputs.push_back(emit.transpose(emit.add(result, {token}), back));
  }
  return outputs;
}

/// Has `actual` stand for a Result that was declared when the graph was built.
Value as_declared(Emitter& emit, Value actual, const op::Result& declared) {
  const Dims shape = emit.shape(actual);
  Dims sizes;
  for (const Expr symbol : declared.binds) {
    sizes.push_back(shape[std::ranges::find(declared.shape, symbol) - declared.shape.begin()]);
  }
  if (!sizes.empty()) emit.add(op::ToDims{declared.binds}, {emit.add(op::FromDims{sizes}, {})});
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    emit.require(
        equal(shape[axis], declared.shape[axis]),
        text("axis {} of output {} has size {{}}, and was declared as {{}}", axis, declared.index),
        {shape[axis], declared.shape[axis]});
  }
  return emit.cast(emit.reshape(actual, declared.shape), declared.dtype);
}

struct Binder {
  const PluginRegistry& plugins;
  bool on_gpu;
  SavedStates& states;
  Reporter& reporter;

  Graph bind(const Graph& graph) const {
    if (!has_plugins(graph)) return graph;
    const std::vector<int64_t> convolved = convolved_ranks(graph);
    std::map<Value, Values> outputs;
    return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
      const Node& node = graph.node(value);
      const Values operands = rewriter.mapped(node.inputs);
      if (node.is<op::If, op::Loop>()) {
        return rewriter.add(
            with_subgraphs(node.operation, [&](const Graph& inner) { return bind(inner); }),
            operands);
      }
      const Value holder = node.is<op::Result>() ? node.inputs[0] : value;
      const auto* custom = graph.node(holder).as<op::Custom>();
      if (custom == nullptr) return std::nullopt;
      try {
        if (const auto* result = node.as<op::Result>()) {
          return as_declared(rewriter, outputs[holder][result->index], *result);
        }
        return (outputs[value] = replace(rewriter, *custom, operands, convolved[value.id] != 0))
            .front();
      } catch (const Error& error) {
        throw error.within(text("{} ({})", describe(node.origins), qualified_name(*custom)));
      }
    });
  }

  Values replace(Emitter& emit, const op::Custom& node, const Values& operands,
                 bool is_convolved) const {
    const auto definition = plugins.require_kernels(node.domain, node.name, node.version);
    op::Custom current = node;
    current.settings = definition->complete(node.settings);
    std::vector<TensorType> types;
    for (const Value operand : operands) types.push_back(emit.graph().type(operand));

    auto form =
        negotiate(definition, current, types, on_gpu ? TENON_CUDA : TENON_CPU, is_convolved);
    if (!form && node.formula) return inline_formula(emit, *node.formula, operands);
    if (!form && on_gpu) form = negotiate(definition, current, types, TENON_CPU);
    if (!form && !on_gpu && negotiate(definition, current, types, TENON_CUDA)) {
      throw Error(text("none of its kernels for the CPU takes ({})", join(types)),
                  "use --device cuda, for which it has one, and verify that with --golden; or add "
                  "a CPU kernel, or a formula");
    }
    if (!form) fail_unsupported(types, on_gpu ? "" : " for the CPU");
    if (on_gpu && form->device == TENON_CPU) {
      reporter.warning(
          text("{} runs on the CPU, with copies each way: {} has no CUDA kernel for ({}), and no "
               "formula",
               describe(emit.origins), qualified_name(node), join(types)));
    }
    const auto alike = [](const TensorType& a, const TensorType& b) {
      return a.rank() == b.rank() && compute_type(a.dtype) == compute_type(b.dtype);
    };
    if (const auto now = form->outputs.with_counts();
        !std::ranges::equal(now, node.outputs, alike)) {
      throw Error(text("it gives ({}), and gave ({}) when the engine was built", join(now),
                       join(node.outputs)),
                  "build the engine again, and give an operator that changes a new version");
    }
    if (definition->entry.save != nullptr &&
        std::ranges::count(current.settings, kSavedState, &Setting::name) == 0) {
      const Setting state =
          KernelCall(current, *form, {}).save(states.opt_sizes, [&](const auto& what) {
            reporter.warning(
                text("{} ({}): {}", describe(emit.origins), qualified_name(node), what));
          });
      current.settings.push_back(states.by_instance[node.instance] = state);
    }
    return call_kernels(emit, current, *form, operands);
  }
};

}  // namespace

Graph SavedStates::kept_in(const Graph& graph) const {
  return Rewriter::run(graph, [&](Rewriter& rewriter, Value value) -> std::optional<Value> {
    const Node& node = graph.node(value);
    if (node.is<op::If, op::Loop>()) {
      return rewriter.add(
          with_subgraphs(node.operation, [&](const Graph& inner) { return kept_in(inner); }),
          rewriter.mapped(node.inputs));
    }
    const auto* custom = node.as<op::Custom>();
    if (custom == nullptr || !by_instance.contains(custom->instance)) return std::nullopt;
    op::Custom keeping = *custom;
    keeping.settings.push_back(by_instance.at(custom->instance));
    return rewriter.add(keeping, rewriter.mapped(node.inputs));
  });
}

bool has_plugins(const Graph& graph) {
  return std::ranges::any_of(graph.values(), [&](Value value) {
    const Node& node = graph.node(value);
    return node.is<op::Custom>() ||
           std::ranges::any_of(subgraphs_of(node.operation),
                               [](const Graph* inner) { return has_plugins(*inner); });
  });
}

Graph bind_plugins(const Graph& graph, const PluginRegistry& plugins, bool on_gpu,
                   SavedStates& states, Reporter& reporter) {
  return Binder{plugins, on_gpu, states, reporter}.bind(graph);
}

}  // namespace tenon
