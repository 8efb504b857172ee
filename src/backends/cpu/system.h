// What the backend asks of the operating system and of OpenMP.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace tenon::cpu {

/// Aligned to kBufferAlignment and not cleared. Large blocks get huge pages where there are any.
std::shared_ptr<void> allocate_memory(size_t bytes);

std::string processor_name();

/// While it lives, oneDNN plans for and runs on this many threads, when called from this thread.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ~ThreadLimit();
  ThreadLimit(const ThreadLimit&) = delete;
  ThreadLimit& operator=(const ThreadLimit&) = delete;

 private:
  int previous_;
};

using Share = void (*)(const void* job, int thread, int64_t begin, int64_t end);
void run_shares(int threads, int64_t count, Share share, const void* job);

/// Splits [0, count) evenly, and calls `job(thread, begin, end)` for each part that is not empty.
/// `threads` is 1 or the Plan's number: OpenMP ends the threads that a smaller team leaves over.
template <class Job>
void split_work(int threads, int64_t count, const Job& job) {
  const Share share = [](const void* erased, int thread, int64_t begin, int64_t end) {
    (*static_cast<const Job*>(erased))(thread, begin, end);
  };
  run_shares(threads, count, share, &job);
}

}  // namespace tenon::cpu
