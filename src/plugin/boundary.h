// What the host does wherever a plugin's code calls it.
#pragma once

#include <algorithm>
#include <cstring>
#include <exception>

#include "base/error.h"

namespace tenon {

/// Copies a struct that a plugin filled in, which may be of an earlier and shorter version.
template <class Struct>
Struct read_sized(const Struct* given, std::string_view name) {
  if (given == nullptr || given->struct_size == 0) {
    fail("it passed a {} that is null or whose struct_size is not set", name);
  }
  Struct copy{};
  std::memcpy(&copy, given, std::min(given->struct_size, sizeof copy));
  return copy;
}

/// Keeps exceptions from unwinding through a plugin's frames.
class Boundary {
 public:
  /// Gives what `work` does, or `failed` if it throws or an earlier one did.
  template <class Result, class Work>
  Result guard(Result failed, Work work) noexcept {
    try {
      if (!failure_) return work();
    } catch (...) {
      failure_ = std::current_exception();
    }
    return failed;
  }

  /// Calls into the plugin, and then throws the first failure, if there was one.
  template <class Work>
  auto enter(Work work) {
    decltype(work()) result{};
    try {
      result = work();
    } catch (const std::exception& error) {
      fail("it let an exception escape: {}", error.what());
    } catch (...) {
      fail("it let an exception escape");
    }
    if (failure_) std::rethrow_exception(failure_);
    return result;
  }

 private:
  std::exception_ptr failure_;
};

}  // namespace tenon
