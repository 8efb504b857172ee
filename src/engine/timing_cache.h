// A file of tactic choices and kernels that builds share. docs/engine-format.md specifies it.
#pragma once

#include "engine/device.h"
#include "plan/backend.h"

namespace tenon {

/// Empty if there is no such file yet.
Artifacts read_timing_cache(const std::string& path);

/// For the start of a build: throws if the file is unreadable, and notes if it is of no use.
void check_timing_cache(const std::string& path, DeviceKind device, Reporter& reporter);

/// Keeps what the file holds by now, which another build may have added to.
void extend_timing_cache(const std::string& path, const Artifacts& artifacts);

}  // namespace tenon
