#include "tensorrt/guest/sizes.h"

#include <charconv>
#include <stdexcept>

namespace trt_guest {
namespace {

using Size = const nvinfer1::IDimensionExpr*;
using enum nvinfer1::DimensionOperation;

struct Parser {
  Size sum() {
    Size total = take("-") ? apply(kSUB, builder.constant(0), product()) : product();
    while (true) {
      const bool adds = take(" + ");
      if (!adds && !take(" - ")) return total;
      total = apply(adds ? kSUM : kSUB, total, product());
    }
  }

  Size product() {
    Size total = factor();
    while (take("*")) total = apply(kPROD, total, factor());
    return total;
  }

  Size factor() {
    const std::string_view word = rest.substr(0, rest.find_first_of(" *(),"));
    rest.remove_prefix(word.size());
    if (take("(")) return call(word);
    if (const auto found = symbols.find(word); found != symbols.end()) return found->second;
    int64_t number = 0;
    const auto [end, error] = std::from_chars(word.begin(), word.end(), number);
    if (error != std::errc() || end != word.end()) refuse();
    return builder.constant(number);
  }

  Size call(std::string_view function) {
    const Size a = sum();
    const Size b = take(", ") ? sum() : builder.constant(0);
    if (!take(")")) refuse();
    if (function == "floordiv") return apply(kFLOOR_DIV, a, b);
    if (function == "mod") return apply(kSUB, a, apply(kPROD, apply(kFLOOR_DIV, a, b), b));
    if (function == "min") return apply(kMIN, a, b);
    if (function == "max") return apply(kMAX, a, b);
    if (function == "iszero") return apply(kEQUAL, a, b);
    if (function == "nonnegative") return apply(kLESS, builder.constant(-1), a);
    refuse();
  }

  Size apply(nvinfer1::DimensionOperation operation, Size a, Size b) {
    const Size made = a != nullptr && b != nullptr ? builder.operation(operation, *a, *b) : nullptr;
    if (made == nullptr)
      throw std::runtime_error("TensorRT refuses the size " + std::string(whole));
    return made;
  }

  bool take(std::string_view token) {
    if (!rest.starts_with(token)) return false;
    rest.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void refuse() const {
    throw std::runtime_error("an output's size, \"" + std::string(whole) +
                             "\", depends on data, and as a TensorRT plugin only input sizes may "
                             "decide it: pad the output to a bound");
  }

  std::string_view whole;
  std::string_view rest;
  const Symbols& symbols;
  nvinfer1::IExprBuilder& builder;
};

}  // namespace

Size parse_size(std::string_view text, const Symbols& symbols, nvinfer1::IExprBuilder& builder) {
  Parser parser{text, text, symbols, builder};
  const Size size = parser.sum();
  if (!parser.rest.empty()) parser.refuse();
  return size;
}

}  // namespace trt_guest
