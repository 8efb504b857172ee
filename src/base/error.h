// The one exception type. A message names the cause; the remedy says what to do next.
#pragma once

#include <stdexcept>
#include <string>

#include "base/format.h"

namespace tenon {

enum class Fault : uint8_t {
  Input,     ///< The model, data or options are at fault.
  Device,    ///< The device or one of its libraries failed.
  Internal,  ///< A bug in Tenon.
};

class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, std::string remedy = {}, Fault fault = Fault::Input)
      : std::runtime_error(message), remedy_(std::move(remedy)), fault_(fault) {}

  const std::string& remedy() const { return remedy_; }
  Fault fault() const { return fault_; }

  /// The same error, with `place` (a node, a file) put in front of its message.
  Error within(std::string_view place) const {
    return Error(text("{}: {}", place, what()), remedy_, fault_);
  }

 private:
  std::string remedy_;
  Fault fault_;
};

/// Throws for bad input whose message already implies the remedy.
template <class... Args>
[[noreturn]] void fail(std::string_view pattern, const Args&... arguments) {
  throw Error(text(pattern, arguments...));
}

[[noreturn]] void internal_error(std::string_view what, const char* file, int line);

}  // namespace tenon

/// States an invariant of Tenon's own. It is checked in every build.
#define TENON_ASSERT(condition) \
  ((condition) ? void() : ::tenon::internal_error(#condition, __FILE_NAME__, __LINE__))
#define TENON_UNREACHABLE() ::tenon::internal_error("unreachable code", __FILE_NAME__, __LINE__)
