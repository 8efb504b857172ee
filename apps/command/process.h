// How the process ends: with one of four statuses, and never by a fault's signal.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace tenon::command {

enum class Status : uint8_t {
  Success = 0,
  /// A check or comparison came out negative.
  Negative = 1,
  BadInput = 2,
  /// The device failed, or Tenon did.
  Failure = 3,
};

std::string_view version();

/// Runs a program's body, and turns whatever it throws into a message and a status.
Status run_guarded(const std::function<Status()>& body);

}  // namespace tenon::command
