// The flags of trtexec that have no counterpart.
#pragma once

#include <optional>
#include <string>

namespace tenon::command {

/// For a flag that changes no result.
std::optional<std::string_view> reason_to_ignore(const std::string& flag);
/// For one that would.
std::optional<std::string> remedy_for(const std::string& flag);

}  // namespace tenon::command
