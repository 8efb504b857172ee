#include "ir/infer.h"

#include <algorithm>

#include "base/error.h"

namespace tenon {
namespace {

const TensorType kToken{DType::Bool, {}};

bool are_alike(const TensorType& a, const TensorType& b) {
  return a.dtype == b.dtype && a.rank() == b.rank();
}

std::vector<TensorType> types_of(const Graph& graph, const std::vector<Port>& ports) {
  std::vector<TensorType> types;
  for (const Port& port : ports) types.push_back(graph.type(port.value));
  return types;
}

class Inference {
 public:
  Inference(std::string_view name, const std::vector<TensorType>& operands)
      : name_(name), operands_(operands) {}

  std::vector<Check> checks;

  TensorType operator()(const op::Input& input) {
    take(0);
    for (const Expr size : input.shape) expect(size.range().max >= 0, "a size is negative");
    return {input.dtype, input.shape};
  }

  TensorType operator()(const op::Constant& constant) {
    take(0);
    return {constant.value.dtype(), to_dims(constant.value.shape())};
  }

  TensorType operator()(const op::Iota& iota) {
    take(0);
    return sized(DType::I64, {iota.length});
  }

  TensorType operator()(const op::FromDims& dims) {
    take(0);
    return {DType::I64, {std::ssize(dims.values)}};
  }

  TensorType operator()(const op::RunCount& /*count*/) {
    take(0);
    return {DType::I64, {}};
  }

  TensorType operator()(const op::Map& map) {
    name_ = to_string(map.function);
    take(info(map.function).arity);
    const bool selects = map.function == Function::Select;
    expect(!selects || first().dtype == DType::Bool, "the condition must be bool");
    const DType dtype = common_dtype(selects ? 1 : 0, operands_.size());
    expect(accepts(map.function, dtype), "it is not defined for this type");
    for (const TensorType& operand : operands_) same_shape(first().shape, operand.shape);
    return {info(map.function).is_test ? DType::Bool : dtype, first().shape};
  }

  TensorType operator()(const op::Cast& cast) {
    take(1);
    return {cast.to, first().shape};
  }

  TensorType operator()(const op::BitCast& cast) {
    take(1);
    expect(byte_size(cast.to) == byte_size(first().dtype), "the types differ in width");
    return {cast.to, first().shape};
  }

  TensorType operator()(const op::Reshape& reshape) {
    take(1);
    const Expr from = first().elements();
    const Expr to = product(reshape.shape);
    checks.push_back(
        {equal(from, to),
         text("cannot reshape {} to {}: {{}} elements against {{}}", first().shape, reshape.shape),
         {from, to}});
    return sized(first().dtype, reshape.shape);
  }

  TensorType operator()(const op::Transpose& transpose) {
    take(1);
    Ints sorted = transpose.permutation;
    std::ranges::sort(sorted);
    per_axis(sorted);
    valid_axes(sorted);
    Dims shape;
    for (const int64_t axis : transpose.permutation) shape.push_back(first().shape[axis]);
    return {first().dtype, shape};
  }

  TensorType operator()(const op::Broadcast& broadcast) {
    take(1);
    per_axis(broadcast.shape);
    for (int64_t axis = 0; axis < first().rank(); ++axis) {
      const Expr from = first().shape[axis];
      const Expr to = broadcast.shape[axis];
      if (from == to || from == 1) continue;
      checks.push_back({either(equal(from, to), equal(from, 1)),
                        text("cannot broadcast size {{}} to {{}} on axis {}", axis),
                        {from, to}});
    }
    return sized(first().dtype, broadcast.shape);
  }

  TensorType operator()(const op::Slice& slice) {
    take(1);
    per_axis(slice.starts);
    per_axis(slice.steps);
    per_axis(slice.shape);
    for (int64_t axis = 0; axis < first().rank(); ++axis) {
      expect(slice.steps[axis] != 0, "a step is 0");
      const Expr size = first().shape[axis];
      const Expr start = slice.starts[axis];
      const Expr last = start + (slice.shape[axis] - 1) * slice.steps[axis];
      const auto [low, high] =
          slice.steps[axis] > 0 ? std::pair(start, last) : std::pair(last, start);
      checks.push_back({either(equal(slice.shape[axis], 0), less_equal(0, low) * less(high, size)),
                        "a slice from {} to {} leaves an axis of size {}",
                        {start, last, size}});
    }
    return sized(first().dtype, slice.shape);
  }

  TensorType operator()(const op::Pad& pad) {
    const bool fills = pad.mode == PadMode::Constant;
    take(fills ? 2 : 1);
    per_axis(pad.before);
    per_axis(pad.after);
    expect(!fills || operands_[1].rank() == 0, "the fill value must have rank 0");
    Dims shape = first().shape;
    for (int64_t axis = 0; axis < first().rank(); ++axis) {
      const Expr added = pad.before[axis] + pad.after[axis];
      if (!fills) {
        checks.push_back({either(less(0, shape[axis]), equal(added, 0)),
                          "an empty axis can only be padded with a constant"});
      }
      shape[axis] = shape[axis] + added;
    }
    return sized(common_dtype(0, operands_.size()), shape);
  }

  TensorType operator()(const op::Concat& concat) {
    expect(!operands_.empty(), "it takes at least one operand");
    valid_axes({concat.axis});
    Dims shape = first().shape;
    Expr total = 0;
    for (const TensorType& operand : operands_) {
      per_axis(operand.shape);
      shape[concat.axis] = operand.shape[concat.axis];
      same_shape(shape, operand.shape);
      total = total + operand.shape[concat.axis];
    }
    shape[concat.axis] = total;
    return {common_dtype(0, operands_.size()), shape};
  }

  TensorType operator()(const op::Gather& gather) {
    const Dims shape = indexed_shape(gather.sources, 1);
    return {first().dtype, shape};
  }

  TensorType operator()(const op::Reduce& reduce) {
    take(1);
    valid_axes(reduce.axes);
    expect(accepts(combiner(reduce.reduction, first().dtype), first().dtype),
           "it is not defined for this type");
    TensorType result = first();
    for (const int64_t axis : reduce.axes) result.shape[axis] = 1;
    return result;
  }

  TensorType operator()(const op::Conv& conv) {
    const Dims& weights = convolution_weights(conv.window, conv.groups);
    same_size(first().shape[1], weights[1] * conv.groups,
              "the input has {} channels, and the weights expect {}");
    expect(weights[0].value() % conv.groups == 0, "the groups do not divide the output channels");
    return {sum_dtype(),
            slide(conv.window, {weights.begin() + 2, weights.end()}, weights[0]).shape};
  }

  TensorType operator()(const op::ConvTranspose& conv) {
    const Window& window = conv.window;
    const Dims& weights = convolution_weights(window, conv.groups);
    same_size(first().shape[1], weights[0], "the input has {} channels, and the weights expect {}");
    expect(weights[0].value() % conv.groups == 0, "the groups do not divide the input channels");
    Dims shape{first().shape[0], weights[1] * conv.groups};
    for (size_t i = 0; i < window.strides.size(); ++i) {
      shape.push_back((first().shape[i + 2] - 1) * window.strides[i] +
                      (weights[i + 2] - 1) * window.dilations[i] + 1 - window.pads_before[i] -
                      window.pads_after[i]);
    }
    return sized(sum_dtype(), shape);
  }

  TensorType operator()(const op::MatMul& /*product*/) {
    take(2);
    Dims shape = first().shape;
    const Dims& b = operands_[1].shape;
    expect(shape.size() >= 2 && (b.size() == 2 || b.size() == shape.size()),
           "the ranks do not fit");
    expect(accepts(Function::Add, first().dtype), "it takes numbers");
    for (size_t axis = 0; axis + 2 < b.size(); ++axis) {
      same_size(shape[axis], b[axis], "batch sizes {} and {} differ");
    }
    same_size(shape.back(), b[b.size() - 2], "cannot multiply {} columns by {} rows");
    shape.back() = b.back();
    return {sum_dtype(), shape};
  }

  TensorType operator()(const op::Pool& pool) {
    take(1);
    valid_window(pool.window);
    expect(pool.taps.size() == pool.window.strides.size(), "the window's rank does not fit");
    expect(accepts(Function::Add, first().dtype), "it takes numbers");
    return slide(pool.window, to_dims(pool.taps), first().shape[1]);
  }

  TensorType operator()(const op::Scatter& scatter) {
    indexed_shape(scatter.sources, 2);
    const DType dtype = common_dtype(0, 2);
    same_shape(operands_[1].shape, operands_[2].shape);
    expect(scatter.replaces || (scatter.reduction != Reduction::Mean &&
                                accepts(combiner(scatter.reduction, dtype), dtype)),
           "the reduction is not defined for it");
    return first();
  }

  TensorType operator()(const op::PrefixScan& scan) {
    take(1);
    valid_axes({scan.axis});
    expect(scan.reduction == Reduction::Sum || scan.reduction == Reduction::Product,
           "it takes sums and products");
    expect(accepts(Function::Add, first().dtype), "it takes numbers");
    return first();
  }

  TensorType operator()(const op::TopK& top) {
    take(1);
    expect(first().rank() >= 1, "it takes at least one axis");
    expect(accepts(Function::Add, first().dtype), "it takes numbers");
    Dims shape = first().shape;
    checks.push_back({less_equal(top.count, shape.back()),
                      "cannot take the top {} of {} elements",
                      {top.count, shape.back()}});
    shape.back() = top.count;
    return sized(DType::I64, shape);
  }

  TensorType operator()(const op::Nms& nms) {
    ranks({3, 3, 0, 0});
    expect(common_dtype(0, 4) == DType::F32, "it takes float32");
    const Dims& scores = operands_[1].shape;
    same_shape({scores[0], scores[2], 4}, first().shape);
    return sized(DType::I64, {scores[0], scores[1], nms.most});
  }

  TensorType operator()(const op::RoiAlign& align) {
    ranks({4, 2, 1});
    expect(is_float(first().dtype) && operands_[1].dtype == DType::F32 &&
               operands_[2].dtype == DType::I64,
           "it takes floats, float32 regions and int64 images");
    expect(align.reduction == Reduction::Mean || align.reduction == Reduction::Max,
           "it takes the mean or the maximum");
    expect(align.height > 0 && align.width > 0 && align.samples >= 0, "a size is out of range");
    const Expr regions = operands_[2].shape[0];
    same_shape({regions, 4}, operands_[1].shape);
    checks.push_back({less(0, first().shape[2]) * less(0, first().shape[3]), "the image is empty"});
    return {first().dtype, {regions, first().shape[1], align.height, align.width}};
  }

  TensorType operator()(const op::Rnn& rnn) {
    ranks(rnn.cell == Cell::Gru ? Ints{4, 3, 4, 1, 2} : Ints{4, 3, 4, 1});
    const DType dtype = common_dtype(0, 3);
    expect(is_float(dtype) && operands_[3].dtype == DType::I64,
           "it takes floats and int64 lengths");
    const Dims& weights = operands_[1].shape;
    expect(static_sizes(weights).has_value(), "the weights' shape must be static");
    const Expr directions = weights[0];
    const Expr hidden = weights[2];
    const Expr batch = first().shape[1];
    const Expr states = rnn.cell == Cell::Lstm ? 2 : 1;
    expect(directions == 1 || directions == 2, "it takes one direction or two");
    same_shape({directions, hidden * gate_count(rnn.cell), hidden}, weights);
    same_shape({first().shape[0], batch, directions, weights[1]}, first().shape);
    same_shape({states, directions, batch, hidden}, operands_[2].shape);
    same_shape({batch}, operands_[3].shape);
    if (rnn.cell == Cell::Gru) {
      expect(operands_[4].dtype == dtype, "the element types differ");
      same_shape({directions, hidden}, operands_[4].shape);
    }
    return {dtype, {states, first().shape[0], directions, batch, hidden}};
  }

  TensorType operator()(const op::Fft& /*fft*/) {
    take(1);
    expect(is_float(first().dtype) && first().rank() >= 2 && first().shape.back() == 2,
           "it takes pairs of floats");
    return first();
  }

  TensorType operator()(const op::Det& /*det*/) {
    take(1);
    const Dims& shape = first().shape;
    expect(is_float(first().dtype) && shape.size() >= 2, "it takes matrices of floats");
    same_size(shape.end()[-2], shape.back(), "a matrix of {} by {} is not square");
    return {first().dtype, {shape.begin(), shape.end() - 2}};
  }

  TensorType operator()(const op::ToDims& read) {
    take(1);
    expect(first() == TensorType{DType::I64, {std::ssize(read.binds)}},
           "it takes an int64 vector with an element per symbol");
    lone_symbols(read.binds);
    return kToken;
  }

  TensorType operator()(const op::If& branch) {
    runs(branch.then);
    runs(branch.otherwise);
    const std::vector<TensorType> then = types_of(*branch.then, branch.then->outputs());
    const std::vector<TensorType> other = types_of(*branch.otherwise, branch.otherwise->outputs());
    expect(std::ranges::equal(then, other, are_alike), "the branches' outputs are not alike");
    return kToken;
  }

  TensorType operator()(const op::Loop& loop) {
    runs(loop.body);
    lone_symbols(loop.varying);
    std::vector<TensorType> outputs = types_of(*loop.body, loop.body->outputs());
    if (loop.conditional) {
      expect(!outputs.empty() && outputs.front() == kToken, "the body gives no condition");
      outputs.erase(outputs.begin());
    }
    expect(loop.carried >= 0 && loop.carried <= std::ssize(operands_) &&
               loop.carried <= std::ssize(outputs) &&
               std::equal(outputs.begin(), outputs.begin() + loop.carried, operands_.begin(),
                          are_alike),
           "the body must give the like of each carried value");
    return kToken;
  }

  TensorType operator()(const op::Custom& custom) {
    take(std::ranges::count(custom.slots, op::Custom::kOperand));
    int64_t left = std::ssize(custom.contents);
    for (const int64_t slot : custom.slots) {
      expect(slot >= op::Custom::kAbsent && slot <= left, "a slot is out of range");
      left -= std::max<int64_t>(slot, 0);
    }
    expect(custom.half_outputs.empty() || custom.half_outputs.size() == custom.outputs.size(),
           "the lists of outputs differ in length");
    for (const int64_t operand : custom.single_operands) {
      expect(operand >= 0 && operand < std::ranges::count(custom.slots, op::Custom::kOperand),
             "a float32 operand is out of range");
    }
    if (const Subgraph& formula = custom.formula) {
      const auto same_ranks = [&](const std::vector<Port>& ports,
                                  const std::vector<TensorType>& types) {
        return std::ranges::equal(types_of(*formula, ports), types, {}, &TensorType::rank,
                                  &TensorType::rank);
      };
      expect(same_ranks(formula->inputs(), operands_) &&
                 same_ranks(formula->outputs(), custom.outputs),
             "its formula does not fit it");
    }
    return kToken;
  }

  TensorType operator()(const op::Result& result) {
    take(1);
    lone_symbols(result.binds);
    for (const Expr symbol : result.binds) {
      expect(std::ranges::count(result.shape, symbol) != 0, "it binds a symbol that is no axis");
    }
    return {result.dtype, result.shape};
  }

  TensorType operator()(const op::Softmax& softmax) { return along({softmax.axis}); }
  TensorType operator()(const op::Norm& norm) { return along(norm.axes); }

  TensorType operator()(const op::Attention& /*attention*/) {
    take(operands_.size() == 4 ? 4 : 3);
    for (const TensorType& operand : operands_) expect(operand.rank() == 4, "ranks must be 4");
    const DType dtype = common_dtype(0, 3);
    expect(is_float(dtype), "it takes floats");
    const Dims& q = first().shape;
    const Expr keys = operands_[1].shape[2];
    const Expr width = operands_[2].shape[3];
    same_shape({q[0], q[1], keys, q[3]}, operands_[1].shape);
    same_shape({q[0], q[1], keys, width}, operands_[2].shape);
    if (operands_.size() == 4) {
      same_shape({q[0], q[1], q[2], keys}, operands_[3].shape);
      expect(operands_[3].dtype == dtype || operands_[3].dtype == DType::F32,
             "the bias must be float32 or have the queries' type");
    }
    return {dtype, {q[0], q[1], q[2], width}};
  }

 private:
  const TensorType& first() const { return operands_.front(); }

  void expect(bool holds, std::string_view problem) const {
    if (!holds) fail("{} of ({}): {}", name_, join(operands_), problem);
  }

  void take(size_t count) const {
    if (operands_.size() != count) expect(false, text("it takes {} operands", count));
  }

  DType common_dtype(size_t from, size_t to) const {
    for (size_t i = from; i < to; ++i) {
      expect(operands_[i].dtype == operands_[from].dtype, "the element types differ");
    }
    return operands_[from].dtype;
  }

  /// Of a convolution or a matrix product: int8 or uint8 times int8 is summed in int32.
  DType sum_dtype() const {
    const bool bytes = is_byte(first().dtype) && operands_[1].dtype == DType::I8;
    return bytes ? DType::I32 : common_dtype(0, 2);
  }

  template <class List>
  void per_axis(const List& list) const {
    expect(std::ssize(list) == first().rank(), "the ranks do not fit");
  }

  void valid_axes(const Ints& axes) const {
    int64_t previous = -1;
    for (const int64_t axis : axes) {
      expect(axis > previous && axis < first().rank(), "an axis is repeated or out of range");
      previous = axis;
    }
  }

  void same_size(Expr a, Expr b, std::string_view message) {
    if (a != b) checks.push_back({equal(a, b), std::string(message), {a, b}});
  }

  void same_shape(const Dims& a, const Dims& b) {
    if (a == b) return;
    expect(a.size() == b.size(), "the ranks differ");
    const std::string message = text("shapes {} and {} differ: {{}} against {{}}", a, b);
    for (size_t axis = 0; axis < a.size(); ++axis) same_size(a[axis], b[axis], message);
  }

  TensorType sized(DType dtype, Dims shape) {
    for (const Expr size : shape) {
      if (size.range().min >= 0) continue;
      checks.push_back({less_equal(0, size), "an output size would be {}", {size}});
    }
    return {dtype, std::move(shape)};
  }

  TensorType along(const Ints& axes) const {
    take(1);
    valid_axes(axes);
    expect(is_float(first().dtype), "it takes floats");
    return first();
  }

  void ranks(const Ints& wanted) const {
    take(wanted.size());
    expect(std::ranges::equal(operands_, wanted, {}, &TensorType::rank), "the ranks do not fit");
  }

  /// The shape of the index operands of a Gather or a Scatter, which start at `from`.
  Dims indexed_shape(const Ints& sources, size_t from) {
    take(from + std::ranges::count(sources, op::Gather::kIndexed));
    expect(operands_.size() > from, "no axis is indexed");
    per_axis(sources);
    expect(common_dtype(from, operands_.size()) == DType::I64, "indices must be int64");
    const Dims& shape = operands_[from].shape;
    for (size_t i = from + 1; i < operands_.size(); ++i) same_shape(shape, operands_[i].shape);
    for (int64_t axis = 0; axis < first().rank(); ++axis) {
      const int64_t source = sources[axis];
      const Expr size = first().shape[axis];
      if (source == op::Gather::kIndexed) {
        checks.push_back({either(less(0, size), equal(product(shape), 0)),
                          "indices are out of range for an empty axis"});
        continue;
      }
      expect(source >= 0 && source < std::ssize(shape), "a source axis is out of range");
      checks.push_back({less_equal(shape[source], size),
                        "the indices have size {} where the data has only {}",
                        {shape[source], size}});
    }
    return shape;
  }

  void lone_symbols(const Dims& sizes) const {
    for (const Expr size : sizes) expect(size.kind() == Expr::Kind::Symbol, "it binds no symbol");
  }

  /// Sizes are compared while running, when those that vary have their values.
  void runs(const Subgraph& graph) const {
    expect(graph != nullptr, "a graph is missing");
    expect(std::ranges::equal(operands_, types_of(*graph, graph->inputs()), are_alike),
           "the operands do not fit the inputs of its graph");
  }

  void valid_window(const Window& window) const {
    const size_t spatial = window.strides.size();
    expect(spatial >= 1 && first().shape.size() == spatial + 2 &&
               window.dilations.size() == spatial && window.pads_before.size() == spatial &&
               window.pads_after.size() == spatial,
           "the window's rank does not fit");
    expect(std::ranges::min(window.strides) > 0 && std::ranges::min(window.dilations) > 0,
           "strides and dilations must be positive");
  }

  const Dims& convolution_weights(const Window& window, int64_t groups) const {
    take(2);
    valid_window(window);
    per_axis(operands_[1].shape);
    expect(accepts(Function::Add, sum_dtype()), "it takes numbers");
    expect(static_sizes(operands_[1].shape).has_value(), "the weights' shape must be static");
    expect(groups > 0, "the number of groups must be positive");
    return operands_[1].shape;
  }

  TensorType slide(const Window& window, const Dims& taps, Expr channels) {
    Dims shape{first().shape[0], channels};
    for (size_t i = 0; i < taps.size(); ++i) {
      expect(taps[i].value() > 0, "the window is empty");
      const Expr padded = first().shape[i + 2] + window.pads_before[i] + window.pads_after[i];
      const Expr span = (taps[i] - 1) * window.dilations[i] + 1;
      checks.push_back({less_equal(span, padded),
                        "a window of size {} does not fit a padded input of size {}",
                        {span, padded}});
      shape.push_back(floor_div(padded - span, window.strides[i]) + 1);
    }
    return {first().dtype, shape};
  }

  std::string_view name_;
  const std::vector<TensorType>& operands_;
};

}  // namespace

Inferred infer(const Operator& operation, const std::vector<TensorType>& operands) {
  Inference inference(name_of(operation), operands);
  TensorType type = std::visit(inference, operation);
  return {std::move(type), std::move(inference.checks)};
}

}  // namespace tenon
