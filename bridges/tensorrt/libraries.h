// Asks the loader about the libraries that it has loaded.
#pragma once

#include <link.h>

#include <vector>

namespace trt_bridge {

using Library = const link_map*;

/// Null if the address is in none.
Library library_at(const void* address);
/// `handle` is from dlopen.
Library library_of(void* handle);
/// Itself first, and then all that it needs, directly or not.
std::vector<Library> with_dependencies(Library library);
/// The N of the libnvinfer.so.N or the like that it names itself, or 0.
int linked_major(Library library);
/// Keeps it loaded until the process ends, as the registry points into it.
void pin(Library library);

}  // namespace trt_bridge
