// Telling kinds of file apart by their names.
#pragma once

#include <algorithm>
#include <cctype>
#include <string_view>

namespace tenon {

/// In either case. `extension` is in lower case, with its dot.
inline bool has_extension(std::string_view path, std::string_view extension) {
  return path.size() >= extension.size() &&
         std::ranges::equal(path.substr(path.size() - extension.size()), extension, {},
                            [](unsigned char letter) { return std::tolower(letter); });
}

}  // namespace tenon
