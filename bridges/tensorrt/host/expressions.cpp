#include "tensorrt/host/expressions.h"

#include <algorithm>

namespace nvinfer1::host {
namespace {

int32_t operation_of(DimensionOperation op) {
  switch (op) {
    case DimensionOperation::kSUM:
      return TENON_ADD;
    case DimensionOperation::kPROD:
      return TENON_MULTIPLY;
    case DimensionOperation::kMAX:
      return TENON_MAXIMUM;
    case DimensionOperation::kMIN:
      return TENON_MINIMUM;
    case DimensionOperation::kSUB:
      return TENON_SUBTRACT;
    case DimensionOperation::kEQUAL:
      return TENON_EQUAL;
    case DimensionOperation::kLESS:
      return TENON_LESS;
    case DimensionOperation::kFLOOR_DIV:
      return TENON_FLOOR_DIVIDE;
    case DimensionOperation::kCEIL_DIV:
      return TENON_CEIL_DIVIDE;
  }
  throw std::invalid_argument("its shape function uses an unknown DimensionOperation");
}

}  // namespace

Expressions::Expression::Expression(std::optional<tenon::Size> size, bool is_size_tensor)
    : size_(size) {
  if (size && !is_size_tensor) facts_.value = size->known();
  facts_.is_size_tensor = is_size_tensor;
  mImpl = &facts_;
}

const tenon::Size& Expressions::Expression::size() const {
  if (size_) return *size_;
  throw std::invalid_argument(
      "its shape function reads an input or an axis that the node does not have");
}

Expressions::Expressions(const tenon::Shapes* node) : node_(node) {
  mImpl = &operations_;
  made_.emplace_back(std::nullopt, false);
}

DimsExprs Expressions::missing() {
  DimsExprs shape{};
  std::ranges::fill(shape.d, &made_.front());
  return shape;
}

DimsExprs Expressions::wrap(const tenon::Shape& shape) {
  if (shape.size() > Dims::MAX_DIMS) {
    throw std::invalid_argument("a plugin takes at most 8 axes or sizes in one input, not " +
                                std::to_string(shape.size()));
  }
  DimsExprs wrapped = missing();
  for (const tenon::Size& size : shape)
    wrapped.d[wrapped.nbDims++] = &made_.emplace_back(size, false);
  return wrapped;
}

const tenon::Size& Expressions::size_of(const IDimensionExpr* given) const {
  for (const Expression& own : made_) {
    if (&own == given) return own.size();
  }
  throw std::invalid_argument("its shape function leaves an axis unset");
}

tenon::Shape Expressions::unwrap(const DimsExprs& shape) const {
  if (failure_) std::rethrow_exception(failure_);
  if (shape.nbDims < 0 || shape.nbDims > Dims::MAX_DIMS) {
    throw std::invalid_argument("its shape function gives rank " + std::to_string(shape.nbDims));
  }
  tenon::Shape sizes;
  for (int32_t axis = 0; axis < shape.nbDims; ++axis) sizes.push_back(size_of(shape.d[axis]));
  return sizes;
}

template <class Work>
const IDimensionExpr* Expressions::make(Work work, bool is_size_tensor) noexcept {
  try {
    return &made_.emplace_back(work(), is_size_tensor);
  } catch (...) {
    if (!failure_) failure_ = std::current_exception();
    return &made_.front();
  }
}

const IDimensionExpr* Expressions::Operations::constant(int64_t value) {
  return owner->make([&] {
    if (value != INT64_MIN) return tenon::Size(value);
    throw std::invalid_argument(
        "its shape function takes the value of an axis that is dynamic or missing: give that axis "
        "one size with --shapes");
  });
}

const IDimensionExpr* Expressions::Operations::operation(DimensionOperation op,
                                                         const IDimensionExpr& first,
                                                         const IDimensionExpr& second) {
  return owner->make([&] {
    return tenon::Size::apply(operation_of(op), owner->size_of(&first), owner->size_of(&second));
  });
}

const IDimensionExpr* Expressions::Operations::declareSizeTensor(int32_t output,
                                                                 const IDimensionExpr& /*opt*/,
                                                                 const IDimensionExpr& upper) {
  std::vector<int32_t>& declared = owner->size_tensors_;
  const auto position = std::ranges::find(declared, output) - declared.begin();
  if (position < std::ssize(declared)) return owner->counted_[position];
  declared.push_back(output);
  const auto count = [&] {
    const tenon::Size& most = owner->size_of(&upper);
    return owner->node_ != nullptr ? owner->node_->counted(most) : most;
  };
  return owner->counted_.emplace_back(owner->make(count, true));
}

}  // namespace nvinfer1::host
