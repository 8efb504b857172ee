// What the readers of text share.
#pragma once

#include <charconv>
#include <optional>
#include <string_view>

namespace tenon {

/// Nothing unless all of `word` is one number that fits. A `base` may be given for an integer.
template <class Number, class... Base>
std::optional<Number> number_in(std::string_view word, Base... base) {
  Number number{};
  const auto [end, error] = std::from_chars(word.begin(), word.end(), number, base...);
  return error == std::errc{} && end == word.end() ? std::optional(number) : std::nullopt;
}

/// Editors on Windows start UTF-8 files with one.
inline std::string_view without_byte_order_mark(std::string_view contents) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  return contents.starts_with(kMark) ? contents.substr(kMark.size()) : contents;
}

}  // namespace tenon
