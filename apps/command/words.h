// Reading single words of a command line.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/parsing.h"

namespace tenon::command {

using Words = std::vector<std::string>;

template <class T>
T parse_number(std::string_view word, T least) {
  const std::optional<T> number = number_in<T>(word);
  if (!number || !std::isfinite(*number) || *number < least) {
    fail("\"{}\" is not a {}number of {} or more", word, std::is_integral_v<T> ? "whole " : "",
         least);
  }
  return *number;
}

/// At each comma.
inline Words split(const std::string& list) {
  Words parts(1);
  for (const char letter : list) letter == ',' ? parts.emplace_back() : parts.back() += letter;
  return parts;
}

/// "did you mean X? ", or nothing if no known word is near.
inline std::string guess(const std::string& word, const Words& known) {
  const Words near = near_misses(word, known);
  return near.empty() ? "" : text("did you mean {}? ", near.front());
}

}  // namespace tenon::command
