// String formatting. Any type with a `to_string` beside it can be an argument.
#pragma once

#include <fmt/base.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace tenon {

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ");

namespace detail {

std::string format_packed(std::string_view pattern, fmt::format_args arguments);

template <class T>
inline constexpr bool is_vector = false;
template <class T>
inline constexpr bool is_vector<std::vector<T>> = true;

template <class T>
decltype(auto) printable(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return value;
  } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
    return std::string_view(value);
  } else if constexpr (is_vector<T>) {
    return "[" + join(value) + "]";
  } else if constexpr (requires { value.native(); }) {
    return value.string();
  } else {
    return to_string(value);
  }
}

template <class... Args>
std::string format_printable(std::string_view pattern, const Args&... arguments) {
  return format_packed(pattern, fmt::make_format_args(arguments...));
}

}  // namespace detail

/// Formats with fmt's syntax. Vectors print as `[a, b]`, and paths as they are.
template <class... Args>
std::string text(std::string_view pattern, const Args&... arguments) {
  return detail::format_printable(pattern, detail::printable(arguments)...);
}

template <class Range>
std::string join(const Range& items, std::string_view separator) {
  std::string result;
  bool first = true;
  for (const auto& item : items) {
    if (!first) result += separator;
    result += text("{}", item);
    first = false;
  }
  return result;
}

/// The candidates that `name` could be a misspelling of, nearest first.
std::vector<std::string> near_misses(std::string_view name,
                                     const std::vector<std::string>& candidates);

}  // namespace tenon
