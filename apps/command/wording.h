// Messages name the options of `tenon`. A program that has others can put those in their place.
#pragma once

#include <string>
#include <string_view>

namespace tenon::command {

/// If set, it is applied to each message and remedy on its way to standard error.
inline std::string (*reword)(std::string_view message) = nullptr;

}  // namespace tenon::command
