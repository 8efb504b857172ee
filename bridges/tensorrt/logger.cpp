#include "tensorrt/logger.h"

#include <cstdint>
#include <cstdio>
#include <utility>

namespace trt_bridge {
namespace {

constexpr int32_t kError = 1;
constexpr int32_t kWarning = 2;
constexpr size_t kMostQuoted = 1000;

thread_local std::string logged_errors;

/// An object with one virtual function of use. In TensorRT 10 that is the first; in 11 it follows
/// the four of IVersionedInterface. A library is given these before it has shown its version.
template <auto kFunction>
void* object_with() {
  using Slot = decltype(kFunction);
  static constexpr Slot kTable[] = {kFunction, nullptr, nullptr, nullptr, kFunction};
  static const Slot* object = kTable;
  return static_cast<void*>(&object);
}

/// At once, since a plugin's assertion logs and then ends the process.
void log_message(void* /*self*/, int32_t severity, const char* message) noexcept {
  if (severity > kWarning || message == nullptr) return;
  std::string line = message;
  line.erase(line.find_last_not_of('\n') + 1);
  std::fprintf(stderr, "TensorRT plugin: %s\n", line.c_str());
  if (severity > kError || logged_errors.size() > kMostQuoted) return;
  logged_errors += (logged_errors.empty() ? ": " : "; ") + line;
}

void* find_logger(void* /*self*/) noexcept { return logger(); }

}  // namespace

void* logger() { return object_with<log_message>(); }
void* logger_finder() { return object_with<find_logger>(); }

void forget_logged_errors() { logged_errors.clear(); }

std::runtime_error failure(const std::string& what) {
  return std::runtime_error(what + std::exchange(logged_errors, {}));
}

}  // namespace trt_bridge
