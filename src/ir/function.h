// The scalar functions that Map applies, and the reductions.
#pragma once

#include <optional>
#include <string_view>

#include "base/dtype.h"

namespace tenon {

/// Operands share one type, which is the result's too, but for the tests (which give bool) and
/// for Select's first operand (a bool). Integer arithmetic wraps.
enum class Function : uint8_t {
  // One operand, any number.
  Abs,
  Neg,
  Sign,
  Relu,  ///< Keeps NaN.
  // One operand, a float.
  Floor,
  Ceil,
  Round,  ///< Ties go to even.
  Exp,
  Log,
  Sqrt,
  Rsqrt,
  Sin,
  Cos,
  Tan,
  Asin,
  Acos,
  Atan,
  Sinh,
  Cosh,
  Tanh,
  Asinh,
  Acosh,
  Atanh,
  Erf,
  Sigmoid,
  Softplus,
  Gelu,  ///< The erf form.
  GeluTanh,
  IsNan,
  IsInf,
  // Logical on bools, bitwise on integers.
  Not,
  And,
  Or,
  Xor,
  ShiftLeft,  ///< Both shifts give 0 for a count outside the type's width.
  ShiftRight,
  // Two operands. An integer Div, Mod or Rem by 0 gives 0.
  Add,
  Sub,
  Mul,
  Div,  ///< Integers truncate.
  Mod,  ///< Has the divisor's sign.
  Rem,  ///< Has the dividend's sign, as C's fmod.
  Pow,
  Min,  ///< Min and Max give NaN if either operand is NaN.
  Max,
  Equal,
  Less,
  LessEqual,
  // condition ? a : b
  Select,
};

enum class Accepts : uint8_t { Any, Number, Float, Integer, Bits };

struct FunctionInfo {
  std::string_view name;
  int arity;
  Accepts accepts;
  bool is_test = false;
  /// Costs several times what an addition does, so fusion avoids computing it twice.
  bool is_costly = false;
};

const FunctionInfo& info(Function function);
bool accepts(Function function, DType type);
std::string_view to_string(Function function);
std::optional<Function> parse_function(std::string_view name);

/// Max and Min keep NaN, and on bools are "any" and "all".
enum class Reduction : uint8_t { Sum, Mean, Product, Max, Min };

std::string_view to_string(Reduction reduction);
std::optional<Reduction> parse_reduction(std::string_view name);
/// The function that adds one element to a running result of `type`.
Function combiner(Reduction reduction, DType type);
/// The running result before the first element.
Scalar identity(Reduction reduction, DType type);

}  // namespace tenon
