// The flags of trtexec that have no counterpart, and the options of `tenon` that messages name.
#pragma once

#include <optional>
#include <string>

namespace tenon::command {

/// For a flag that changes no result.
std::optional<std::string_view> reason_to_ignore(const std::string& flag);
/// For one that would.
std::optional<std::string> remedy_for(const std::string& flag);

/// Puts the flags of `tenon-exec` for the options of `tenon`, and points out those that it lacks.
std::string in_own_flags(std::string_view message);

}  // namespace tenon::command
