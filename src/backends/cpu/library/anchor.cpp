#include "backends/cpu/library/anchor.h"

#include "backends/cpu/kernel/kernel_task.h"
#include "backends/cpu/library/arguments.h"
#include "backends/cpu/library/bytes.h"
#include "backends/cpu/library/weights.h"
#include "fusion/epilogue.h"

namespace tenon::cpu {
namespace {

// An exponential for each element is cheap beside a sum this deep, and on a result this small it
// is cheaper than another step.
constexpr int64_t kDeepSum = 512;
constexpr int64_t kSmallResult = 1 << 16;

class Anchor : public CompiledTask {
 public:
  Anchor(std::unique_ptr<const Contraction> contraction, const Kernel& epilogue,
         const Program& program, const Preparation& typical)
      : contraction_(std::move(contraction)),
        epilogue_(with_float_sums(epilogue)),
        layout_(contraction_->result_layout()),
        shape_(result_shape(epilogue)),
        packed_(PackedWeights::of(program, contraction_->weights())) {
    result_ = sums_of(epilogue, layout_.order, typical.workspace);
    in_place_ = result_.buffer != typical.workspace;
    choose_prefix(typical);
    if (!finishes(prefix_)) remainder_ = remainder(epilogue_, prefix_.cut, result_);
  }

  std::vector<StepInfo> describe() const override {
    std::vector<StepInfo> steps = {{std::string(contraction_->kind()), tactic_}};
    if (remainder_) steps.push_back(describe_kernel(*remainder_));
    return steps;
  }

  std::vector<Step> prepare(Preparation& preparation) const override {
    std::vector<Step> steps(remainder_ ? 2 : 1);
    if (is_trivial(preparation.sizes)) {
      steps.back().push_back(prepare_kernel(epilogue_of_zero(), preparation));
      return steps;
    }
    // As the first thing in the workspace, this is where `result_` lies.
    if (!in_place_)
      preparation.reserve(preparation.sizes.evaluate(product(shape_)) * sizeof(float));
    with_library([&] { prepare_call(preparation, steps[0]); });
    if (remainder_) steps[1].push_back(prepare_kernel(*remainder_, preparation));
    return steps;
  }

 private:
  struct Operands {
    Operand source;
    /// Nothing if they are packed ahead.
    std::optional<Operand> weights;
  };

  bool is_trivial(const Bindings& sizes) const {
    return element_count(sizes.evaluate(shape_)) == 0 || contraction_->is_vacuous(sizes);
  }

  bool finishes(const Prefix& prefix) const {
    return in_place_ && prefix.cut == epilogue_.stores.front().value;
  }

  Kernel epilogue_of_zero() const {
    Kernel kernel = epilogue_;
    for (Instruction& instruction : kernel.body) {
      if (instruction.opcode != Opcode::Accumulator) continue;
      instruction = {.type = instruction.type, .literal = Scalar::of(instruction.type, 0)};
    }
    return kernel;
  }

  /// Takes the longest prefix for which oneDNN keeps its best kernel, and packs the weights.
  void choose_prefix(Preparation typical) {
    const Bindings& sizes = typical.sizes;
    const bool slow_relu = sizes.evaluate(contraction_->depth()) >= kDeepSum ||
                           sizes.evaluate(product(shape_)) <= kSmallResult;
    std::vector<Prefix> prefixes = library_prefixes(epilogue_, layout_, slow_relu);
    if (!finishes(prefixes.back())) prefixes = library_prefixes(epilogue_, layout_, false);
    prefix_ = prefixes.front();
    if (is_trivial(sizes)) return;

    Step unused;
    const Operands operands = stage(typical, unused);
    std::string best;
    try {
      best = plan(operands, prefix_, sizes).impl_info_str();
    } catch (const dnnl::error& error) {
      // With no profile the typical sizes are a guess, at which the operands may not even fit.
      if (error.status == dnnl_invalid_arguments) return;
      throw;
    }
    while (plan(operands, prefixes.back(), sizes).impl_info_str() != best) prefixes.pop_back();
    prefix_ = prefixes.back();
    tactic_ += " " + best;
    if (packed_) packed_->in_format(plan(operands, prefix_, sizes).weights_desc());
  }

  Operands stage(Preparation& preparation, Step& step) const {
    Operands operands{contraction_->stage_source(preparation, step)};
    if (!packed_) operands.weights = contraction_->stage_weights(preparation, step);
    return operands;
  }

  dnnl::primitive_desc plan(const Operands& operands, const Prefix& prefix,
                            const Bindings& sizes) const {
    dnnl::post_ops post_ops;
    for (const PostOp& post_op : prefix.post_ops) {
      if (post_op.operand) {
        const Ints shape = sizes.evaluate(post_op.operand->shape);
        post_ops.append_binary(post_op.algorithm, contraction_->like_result(shape));
      } else {
        post_ops.append_eltwise(post_op.algorithm, post_op.alpha, post_op.beta);
      }
    }
    dnnl::primitive_attr attributes = base_attributes();
    attributes.set_post_ops(post_ops);

    const Operand weights = operands.weights.value_or(Operand::of(contraction_->weights(), sizes));
    const Contraction::Problem problem{
        .source = operands.source,
        .weights = packed_ || contraction_->packs_at_run_time()
                       ? dnnl::memory::desc(weights.shape, library_type(weights.dtype),
                                            dnnl::memory::format_tag::any)
                       : layout_of(weights.shape, weights.strides),
        .result = contraction_->like_result(sizes.evaluate(shape_)),
        .biased = prefix.bias.has_value(),
        .attributes = attributes};
    return contraction_->plan(problem, sizes);
  }

  void prepare_call(Preparation& preparation, Step& step) const {
    const Bindings& sizes = preparation.sizes;
    const Operands operands = stage(preparation, step);
    const dnnl::primitive_desc planned = plan(operands, prefix_, sizes);
    Arguments arguments;
    arguments.add(DNNL_ARG_SRC, operands.source);
    arguments.add(DNNL_ARG_DST, Operand::of(result_, sizes));
    if (packed_) {
      arguments.add(DNNL_ARG_WEIGHTS, packed_->in_format(planned.weights_desc()));
    } else {
      arguments.add(DNNL_ARG_WEIGHTS,
                    repacked(*operands.weights, planned.weights_desc(), preparation, step));
    }
    if (prefix_.bias) arguments.add(DNNL_ARG_BIAS, Operand::of(*prefix_.bias, sizes));
    for (int i = 0; i < std::ssize(prefix_.post_ops); ++i) {
      if (const std::optional<View>& operand = prefix_.post_ops[i].operand) {
        arguments.add(DNNL_ARG_ATTR_MULTIPLE_POST_OP(i) | DNNL_ARG_SRC_1,
                      Operand::of(*operand, sizes));
      }
    }
    step.push_back(std::move(arguments).call(planned, preparation));
  }

  std::unique_ptr<const Contraction> contraction_;
  Kernel epilogue_;
  ResultLayout layout_;
  Dims shape_;
  std::shared_ptr<PackedWeights> packed_;
  /// Whether the library writes where the epilogue stores, rather than to the workspace.
  bool in_place_ = false;
  View result_;
  Prefix prefix_;
  std::optional<Kernel> remainder_;
  std::string tactic_ = "onednn";
};

}  // namespace

std::unique_ptr<CompiledTask> compile_anchor(std::unique_ptr<const Contraction> contraction,
                                             const Kernel& epilogue, const Program& program,
                                             const Preparation& typical) {
  return with_library(
      [&] { return std::make_unique<Anchor>(std::move(contraction), epilogue, program, typical); });
}

}  // namespace tenon::cpu
