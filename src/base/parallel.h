// Coarse parallelism for build-time work. Inference uses its backend's own threads.
#pragma once

#include <cstddef>
#include <functional>

namespace tenon {

/// The number of processors that this process may run on.
int available_cores();

/// Calls `job(i)` for each i below `count`, on all cores. Rethrows the first exception.
void run_jobs(size_t count, const std::function<void(size_t)>& job);

}  // namespace tenon
