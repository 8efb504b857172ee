// Messages name the options of `tenon`, which `tenon-exec` spells otherwise or lacks.
#pragma once

#include <string>
#include <string_view>

namespace tenon::command {

/// Puts the flags of `tenon-exec` for the options of `tenon`, and points out those that it lacks.
std::string in_own_flags(std::string_view message);

}  // namespace tenon::command
