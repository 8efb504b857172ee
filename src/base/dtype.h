// Element types, and single values of them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon {

enum class DType : uint8_t {
  Bool,
  I8,
  I16,
  I32,
  I64,
  U8,
  U16,
  U32,
  U64,
  F16,
  BF16,
  F32,
  F64,
  // The narrow types, which can be moved and cast, but take no part in arithmetic. In memory each
  // element has a byte to itself, with its bits at the low end and the others 0.
  I2,
  I4,
  U2,
  U4,
  F4E2M1,
  F8E4M3FN,
  F8E4M3FNUZ,
  F8E5M2,
  F8E5M2FNUZ,
  F8E8M0,
};

/// NumPy's name: "float32", "int64", "bool".
std::string_view to_string(DType type);
/// The name in the text form: "f32", "i64", "bool".
std::string_view short_name(DType type);
/// Takes either spelling.
std::optional<DType> parse_dtype(std::string_view name);
size_t byte_size(DType type);

/// A narrow type is neither a float nor an integer to the tests below.
constexpr bool is_narrow(DType type) { return type >= DType::I2; }
constexpr bool is_float(DType type) { return type >= DType::F16 && type <= DType::F64; }
constexpr bool is_half(DType type) { return type == DType::F16 || type == DType::BF16; }
constexpr bool is_signed_integer(DType type) { return type >= DType::I8 && type <= DType::I64; }
constexpr bool is_integer(DType type) { return type >= DType::I8 && type <= DType::U64; }
constexpr bool is_byte(DType type) { return type == DType::I8 || type == DType::U8; }
/// The type that arithmetic on `type` is done in: float32 for the half types.
constexpr DType compute_type(DType type) { return is_half(type) ? DType::F32 : type; }

/// Conversions between float32 and the bits of the half types. They round to nearest even.
uint16_t to_f16(float value);
float from_f16(uint16_t bits);
uint16_t to_bf16(float value);
float from_bf16(uint16_t bits);

/// One element. Floats are in `real`; integers and bools in `integer` (uint64 and the narrow types
/// by their bits).
struct Scalar {
  DType type = DType::F32;
  double real = 0;
  int64_t integer = 0;

  static Scalar of(DType type, double value) { return Scalar{DType::F64, value, 0}.cast(type); }
  static Scalar of_integer(DType type, int64_t value) {
    return Scalar{DType::I64, 0, value}.cast(type);
  }
  /// The smallest and largest values of `type`: infinities for floats.
  static Scalar lowest(DType type);
  static Scalar highest(DType type);

  /// This defines the Cast operator: floats round to nearest even, integers wrap, and a float
  /// becomes an integer by truncation (unspecified when out of range).
  Scalar cast(DType to) const;
  double to_double() const;

  static Scalar load(DType type, const void* address);
  void store(void* address) const;

  bool operator==(const Scalar&) const = default;
};

}  // namespace tenon
