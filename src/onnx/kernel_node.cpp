#include "onnx/kernel_node.h"

#include <algorithm>

#include "onnx/nesting.h"
#include "plugin/negotiation.h"

namespace tenon::importer {
namespace {

using Types = std::vector<TensorType>;

class KernelNode {
 public:
  KernelNode(Call& call, const PluginOperator& plugin, const ModelNode& node, int64_t instance)
      : call_(call),
        plugin_(plugin),
        node_(node),
        custom_{node.domain, node.op, plugin.version, instance} {
    const KernelOperator& definition = *plugin.kernels;
    check_input_count(call.input_count(), definition.entry.min_inputs, definition.entry.max_inputs);
    uint64_t shape_inputs = 0;
    try {
      custom_.settings = definition.complete(settings_of(node));
      shape_inputs = definition.shape_inputs_of(custom_.settings, call.input_count());
    } catch (const Error& error) {
      throw Refusal(error.what(), error.remedy());
    }
    for (size_t i = 0; i < call.input_count(); ++i) {
      if (!call.has_input(i) && i >= definition.entry.min_inputs) {
        custom_.slots.push_back(op::Custom::kAbsent);
      } else if (i < 64 && ((shape_inputs >> i) & 1) != 0) {
        const Dims contents = call.sizes(i, kSignedSize);
        custom_.slots.push_back(std::ssize(contents));
        custom_.contents.insert(custom_.contents.end(), contents.begin(), contents.end());
      } else {
        custom_.slots.push_back(op::Custom::kOperand);
        const bool is_single = definition.is_float32_input(i);
        if (is_single) custom_.single_operands.push_back(std::ssize(operands_));
        operands_.push_back(is_single ? call.widened(call.input(i)) : call.input(i));
        types_.push_back(call.graph().type(operands_.back()));
      }
    }
  }

  std::optional<Operands> import(const Body* body, const StandardImporter& standard) {
    for (const std::string& name : node_.outputs) custom_.outputs.push_back(expected(body, name));
    const std::optional<BoundKernels> form = negotiate_anywhere(plugin_.kernels, custom_, types_);
    if (!form && plugin_.formula) return std::nullopt;
    if (!form) fail_unsupported(types_, "");
    declared_ = outputs_at_own_types(*form);
    if (declared_.types.size() < call_.output_count()) {
      throw Refusal(text("it gives {} outputs, and the node has {}", declared_.types.size(),
                         call_.output_count()));
    }
    for (const Check& check : declared_.checks)
      call_.require(check.condition, check.message, check.values);
    custom_.outputs = declared_.with_counts();
    custom_.half_outputs = half_outputs();
    if (plugin_.formula) custom_.formula = outline_formula(standard);
    return results(call_.add(custom_, operands_));
  }

 private:
  /// Only its element type and its rank count.
  TensorType expected(const Body* body, const std::string& name) const {
    TensorType type = types_.empty() ? TensorType{} : types_.front();
    if (body == nullptr) return type;
    for (const std::vector<Declared>* list : {&body->annotations, &body->outputs}) {
      const auto found = std::ranges::find(*list, name, &Declared::name);
      if (found == list->end()) continue;
      type.dtype = found->dtype.value_or(type.dtype);
      if (found->shape) type.shape = Dims(found->shape->size(), 1);
    }
    return type;
  }

  /// A model in a half type keeps it, though the kernels may take only float32.
  DeclaredOutputs outputs_at_own_types(const BoundKernels& form) const {
    if (form.operands == types_) return form.outputs;
    try {
      return declare_outputs(*plugin_.kernels, custom_, types_);
    } catch (const Error&) {
      DeclaredOutputs outputs = form.outputs;
      const DType half = std::ranges::find_if(types_, is_half, &TensorType::dtype)->dtype;
      for (TensorType& type : outputs.types) {
        if (type.dtype == DType::F32) type.dtype = half;
      }
      return outputs;
    }
  }

  std::vector<DType> half_outputs() const {
    Types halves = types_;
    for (TensorType& type : halves) {
      if (type.dtype == DType::F32) type.dtype = DType::F16;
    }
    for (const int64_t operand : custom_.single_operands) halves[operand] = types_[operand];
    if (halves == types_) return {};
    const std::optional<BoundKernels> form = negotiate_anywhere(plugin_.kernels, custom_, halves);
    if (!form || form->operands != halves) return {};
    const Types outputs = form->outputs.with_counts();
    const auto alike = [](const TensorType& half, const TensorType& own) {
      return half.shape == own.shape &&
             (half.dtype == own.dtype || (half.dtype == DType::F16 && own.dtype == DType::F32));
    };
    if (!std::ranges::equal(outputs, custom_.outputs, alike)) return {};
    std::vector<DType> dtypes;
    for (const TensorType& output : outputs) dtypes.push_back(output.dtype);
    return dtypes;
  }

  Subgraph outline_formula(const StandardImporter& standard) {
    Nest nest(call_);
    Operands arguments;
    for (const std::optional<CustomInput>& input : inputs_of(custom_)) {
      Operand argument;
      if (input && input->operand) {
        argument = nest.add_input(types_[*input->operand]);
      } else if (input) {
        const TensorType given = call_.graph().type(call_.input(arguments.size()));
        argument =
            call_.cast(call_.reshape(emit_sizes(call_, input->contents), given.shape), given.dtype);
      }
      arguments.push_back(argument);
    }
    ModelNode whole = node_;
    whole.outputs.resize(declared_.types.size());
    Values values;
    for (const Operand& output :
         expand_formula(plugin_, whole, arguments, call_.graph(), call_.folder(), standard)) {
      if (values.size() < declared_.types.size()) values.push_back(output.value);
    }
    Outlined outlined = nest.outline(as_the_kernels_give(values));
    TENON_ASSERT(outlined.captures.empty());
    for (const Value result : outlined.results) outlined.graph.add_output("", result);
    return std::make_shared<Graph>(std::move(outlined.graph));
  }

  Values as_the_kernels_give(Values values) {
    Types wanted = declared_.types;
    for (size_t i = 0; i < values.size(); ++i) {
      const TensorType type = call_.graph().type(values[i]);
      if (type.dtype == wanted[i].dtype && type.rank() == wanted[i].rank()) continue;
      fail("its formula gives {} as output {}, and its shape rule {}", type, i, wanted[i]);
    }
    Dims counts;
    for (const DeclaredOutputs::Open& open : declared_.open) {
      const Expr size = call_.shape(values[open.axes[0].first])[open.axes[0].second];
      for (const auto& [output, axis] : open.axes) wanted[output].shape[axis] = size;
      if (!open.most) continue;
      call_.require(less_equal(size, *open.most),
                    "its formula gives a size of {}, above the bound {}", {size, *open.most});
      counts.push_back(size);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const Dims shape = call_.shape(values[i]);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        call_.require(
            equal(shape[axis], wanted[i].shape[axis]),
            text("on axis {} of output {}, its formula gives size {{}} and its shape rule {{}}",
                 axis, i),
            {shape[axis], wanted[i].shape[axis]});
      }
      const Dims& room = declared_.types[i].shape;
      if (std::ranges::count(room, -1) != 0) continue;
      if (room != wanted[i].shape) {
        values[i] = call_.add(
            op::Pad{{0}, {product(room) - product(shape)}},
            {call_.reshape(values[i], {product(shape)}), call_.scalar(wanted[i].dtype, 0)});
      }
      values[i] = call_.reshape(values[i], room);
    }
    if (!counts.empty()) values.push_back(emit_sizes(call_, counts));
    return values;
  }

  Operands results(Value token) {
    const auto last = std::ssize(custom_.outputs) - 1;
    Types buffers = declared_.types;
    Types exact = buffers;
    Dims unbound;
    Dims counts;
    if (declared_.counted() != 0) {
      const Value counted = add_result(call_, token, last, custom_.outputs[last], unbound);
      int64_t most = 0;
      for (const DeclaredOutputs::Open& open : declared_.open)
        most = std::max(most, open.most.value_or(0).range().max);
      counts = call_.folder().read(call_, counted, {0, std::min(most, kAnySize.max)});
    }
    auto count = counts.begin();
    for (const DeclaredOutputs::Open& open : declared_.open) {
      const Expr size =
          open.most ? *count++ : unbound.emplace_back(call_.folder().fresh_symbol(call_, "size"));
      if (open.most) {
        call_.require(less_equal(size, *open.most),
                      "its kernel counts {}, above the bound of {} that it declared",
                      {size, *open.most});
      }
      for (const auto& [output, axis] : open.axes) {
        exact[output].shape[axis] = size;
        if (!open.most) buffers[output].shape[axis] = size;
      }
    }
    Operands outputs;
    for (size_t i = 0; i < call_.output_count(); ++i) {
      const Value buffer = add_result(call_, token, static_cast<int64_t>(i), buffers[i], unbound);
      if (buffers[i] == exact[i]) {
        outputs.emplace_back(buffer);
        continue;
      }
      const Value flat = call_.reshape(buffer, {buffers[i].elements()});
      outputs.emplace_back(
          call_.reshape(call_.slice(flat, 0, 0, exact[i].elements()), exact[i].shape));
    }
    return outputs;
  }

  Call& call_;
  const PluginOperator& plugin_;
  const ModelNode& node_;
  op::Custom custom_;
  Values operands_;
  Types types_;
  DeclaredOutputs declared_;
};

}  // namespace

std::optional<Operands> import_kernel_node(Call& call, const PluginOperator& plugin,
                                           const ModelNode& node, int64_t instance,
                                           const Body* body, const StandardImporter& standard) {
  return in_plugin(place_of(plugin, "operator"),
                   [&] { return KernelNode(call, plugin, node, instance).import(body, standard); });
}

}  // namespace tenon::importer
