// The precisions that a build can be asked for, and that a step can run in.
#pragma once

#include <cstdint>
#include <string_view>

namespace tenon {

enum class Precision : uint8_t { Fp32, Fp16 };

constexpr std::string_view to_string(Precision precision) {
  return precision == Precision::Fp16 ? "fp16" : "fp32";
}

}  // namespace tenon
