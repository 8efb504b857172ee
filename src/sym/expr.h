// Symbolic integers: the one expression type for dimensions and for loop indices.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace tenon {

/// An inclusive interval. The limits of int64 stand for "unbounded".
struct Range {
  int64_t min = std::numeric_limits<int64_t>::min();
  int64_t max = std::numeric_limits<int64_t>::max();
  bool operator==(const Range&) const = default;
};

/// What an axis can be when no profile bounds it. Finite, so that a Slice to INT64_MAX folds.
inline constexpr Range kAnySize{0, int64_t{1} << 40};

struct Term;

/// An immutable, interned polynomial over atoms. It is simplified as it is made, so `==` is one
/// comparison; it means "equal for every value", and `!=` only "not known to be equal".
/// Overflow throws. The result of dividing by an expression that turns out 0 is unspecified.
class Expr {
 public:
  enum class Kind : uint8_t {
    Constant,
    Sum,  ///< Anything but a constant or a lone atom: see `terms`.
    Symbol,
    Index,  ///< A loop variable in [0, left()).
    FloorDiv,
    Mod,
    Min,
    Max,
    NonNegative,  ///< 1 if left() >= 0, else 0.
    IsZero,       ///< 1 if left() == 0, else 0.
  };
  struct Node;

  Expr(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)

  /// A size that is known at run time. `name` is an identifier. One value makes it a constant.
  static Expr symbol(std::string name, Range range = kAnySize);
  static Expr index(std::string name, Expr extent);

  Kind kind() const;
  bool is_constant() const { return node_ == nullptr; }
  std::optional<int64_t> constant() const {
    return is_constant() ? std::optional(value_) : std::nullopt;
  }
  /// The value of an expression that must be constant.
  int64_t value() const;
  Range range() const;
  bool has_index() const;
  /// Depends on structure alone, so it is the same in every process.
  uint64_t hash() const;

  const std::string& name() const;
  Expr left() const;
  Expr right() const;
  /// Any expression as a sum of products of atoms. The constant term, if any, is the last.
  std::vector<Term> terms() const;

  bool operator==(const Expr&) const = default;

 private:
  friend struct ExprAccess;
  const Node* node_ = nullptr;
  int64_t value_ = 0;
};

struct Term {
  int64_t coefficient = 1;
  std::vector<Expr> factors;
  bool operator==(const Term&) const = default;
};

using Dims = std::vector<Expr>;

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr floor_div(Expr a, Expr b);
Expr ceil_div(Expr a, Expr b);
/// Has the sign of `b`.
Expr mod(Expr a, Expr b);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);

/// Conditions are expressions that are 0 or 1: "and" is `*`, and "not" is `1 - c`.
Expr less_equal(Expr a, Expr b);
Expr less(Expr a, Expr b);
Expr equal(Expr a, Expr b);
Expr either(Expr a, Expr b);
Expr select(Expr condition, Expr then, Expr otherwise);

Expr product(std::span<const Expr> factors);
/// Whether `e >= 0` can be shown for every value of its symbols and indices.
bool provably_non_negative(Expr e);
/// Rejoins the parts of a split index: `n * (x / n) + x % n` becomes `x`.
Expr recombine(Expr e);

/// Replaces each atom for which `replacement` answers, and simplifies.
Expr substitute(Expr e, const std::function<std::optional<Expr>(Expr)>& replacement);
Expr substitute(Expr e, Expr variable, Expr replacement);
bool depends_on(Expr e, Expr variable);
/// Appends the symbols and indices of `e` that `variables` lacks.
void collect_variables(Expr e, std::vector<Expr>& variables);
/// `s` where `e` is `s * variable + rest`, and neither `s` nor `rest` depends on `variable`.
std::optional<Expr> stride_of(Expr e, Expr variable);

/// Such as `2*batch + floordiv(height + 1, 2)`. Atoms print as calls: floordiv, mod, min, max,
/// nonnegative, iszero.
std::string to_string(Expr e);

/// Values for symbols, and for indices where wanted.
class Bindings {
 public:
  void set(Expr variable, int64_t value);
  std::optional<int64_t> find(Expr variable) const;
  const std::vector<std::pair<Expr, int64_t>>& entries() const { return entries_; }

  /// Every variable must have a value.
  int64_t evaluate(Expr e) const;
  std::vector<int64_t> evaluate(const Dims& dims) const;
  /// Replaces the variables that have values, and keeps the others.
  Expr apply(Expr e) const;

  bool operator==(const Bindings&) const = default;

 private:
  std::vector<std::pair<Expr, int64_t>> entries_;
};

Dims to_dims(const std::vector<int64_t>& sizes);
/// The sizes, if all are constant.
std::optional<std::vector<int64_t>> static_sizes(const Dims& dims);

}  // namespace tenon

template <>
struct std::hash<tenon::Expr> {
  size_t operator()(const tenon::Expr& e) const { return e.hash(); }
};
