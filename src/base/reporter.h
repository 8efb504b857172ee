// How the libraries talk to whoever runs them. They never print.
#pragma once

#include <cstddef>
#include <string_view>

namespace tenon {

/// Receives messages and progress. Calls come one at a time, but from any thread.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void warning(std::string_view /*message*/) {}
  /// Something the user should know that is no fault, such as the device that `auto` took.
  virtual void note(std::string_view /*message*/) {}
  /// For those who ask: tactic timings, declined rewrites.
  virtual void detail(std::string_view /*message*/) {}
  /// `total` is 0 for a stage that cannot be counted.
  virtual void progress(std::string_view /*stage*/, size_t /*done*/, size_t /*total*/) {}

  static Reporter& silent() {
    static Reporter instance;
    return instance;
  }
};

}  // namespace tenon
