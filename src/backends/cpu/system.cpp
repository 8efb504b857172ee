#include "backends/cpu/system.h"

#include <omp.h>
#include <sys/mman.h>

#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "plan/backend.h"

namespace tenon::cpu {

std::shared_ptr<void> allocate_memory(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool huge = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, huge ? kHugePage : kBufferAlignment, bytes == 0 ? 1 : bytes) != 0) {
    throw Error(text("cannot allocate {} bytes of memory", bytes),
                "use smaller inputs, or free some memory", Fault::Device);
  }
  // Only a hint: the memory works as well if it is refused.
  if (huge) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return {memory, std::free};
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) return line.substr(colon + 2);
  }
  return "CPU";
}

ThreadLimit::ThreadLimit(int threads) : previous_(omp_get_max_threads()) {
  omp_set_num_threads(threads);
}

ThreadLimit::~ThreadLimit() { omp_set_num_threads(previous_); }

void run_shares(int threads, int64_t count, Share share, const void* job) {
  if (threads == 1 || count <= 1) {
    if (count > 0) share(job, 0, 0, count);
    return;
  }
  // An exception that left a parallel region would end the process.
  std::exception_ptr failure;
#pragma omp parallel num_threads(threads)
  {
    const int thread = omp_get_thread_num();
    const int team = omp_get_num_threads();
    const int64_t begin = count * thread / team;
    const int64_t end = count * (thread + 1) / team;
    try {
      if (begin < end) share(job, thread, begin, end);
    } catch (...) {
#pragma omp critical
      failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace tenon::cpu
