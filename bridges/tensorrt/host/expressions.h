// Lets a plugin's shape function compute with Tenon's sizes.
#pragma once

#include <NvInferRuntime.h>

#include <deque>
#include <exception>
#include <tenon/shapes.hpp>

namespace nvinfer1::host {

class Expressions : public IExprBuilder {
 public:
  /// `node` is null where all sizes are numbers, and a size tensor then stands for its bound.
  explicit Expressions(const tenon::Shapes* node);
  ~Expressions() override = default;

  /// The axes beyond the rank are `missing`.
  DimsExprs wrap(const tenon::Shape& shape);
  /// What a plugin finds where it looks for an input or an axis that the node lacks.
  DimsExprs missing();
  /// Throws whatever has gone wrong in the plugin's calls.
  tenon::Shape unwrap(const DimsExprs& shape) const;

  /// The outputs that hold sizes, in the order of Call::counts.
  const std::vector<int32_t>& size_tensors() const { return size_tensors_; }

 private:
  class Expression : public IDimensionExpr {
   public:
    Expression(std::optional<tenon::Size> size, bool is_size_tensor);
    ~Expression() override = default;

    /// Throws for one that is missing.
    const tenon::Size& size() const;

   private:
    struct Facts : apiv::VDimensionExpr {
      bool isConstant() const override { return value.has_value(); }
      int64_t getConstantValue() const override { return value.value_or(INT64_MIN); }
      bool isSizeTensor() const override { return is_size_tensor; }

      std::optional<int64_t> value;
      bool is_size_tensor = false;
    };

    std::optional<tenon::Size> size_;
    Facts facts_;
  };

  struct Operations : apiv::VExprBuilder {
    explicit Operations(Expressions* owner) : owner(owner) {}
    const IDimensionExpr* constant(int64_t value) override;
    const IDimensionExpr* operation(DimensionOperation op, const IDimensionExpr& first,
                                    const IDimensionExpr& second) override;
    const IDimensionExpr* declareSizeTensor(int32_t output, const IDimensionExpr& opt,
                                            const IDimensionExpr& upper) override;

    Expressions* owner;
  };

  /// No exception may reach the plugin, so the first is kept for `unwrap`.
  template <class Work>
  const IDimensionExpr* make(Work work, bool is_size_tensor = false) noexcept;
  const tenon::Size& size_of(const IDimensionExpr* given) const;

  const tenon::Shapes* node_;
  Operations operations_{this};
  /// The first is the missing one.
  std::deque<Expression> made_;
  std::vector<int32_t> size_tensors_;
  std::vector<const IDimensionExpr*> counted_;
  std::exception_ptr failure_;
};

}  // namespace nvinfer1::host
