#include "tensorrt/libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace trt_bridge {
namespace {

std::vector<const char*> needed_by(Library library) {
  ElfW(Addr) names = 0;
  for (const auto* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
  }
  // The loader relocates the section only where it is writable.
  if (names < library->l_addr) names += library->l_addr;
  std::vector<const char*> needed;
  for (const auto* entry = library->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how the loader keeps addresses.
    needed.push_back(reinterpret_cast<const char*>(names + entry->d_un.d_val));
  }
  return needed;
}

}  // namespace

Library library_at(const void* address) {
  Dl_info place{};
  void* library = nullptr;
  ::dladdr1(address, &place, &library, RTLD_DL_LINKMAP);
  return static_cast<Library>(library);
}

Library library_of(void* handle) {
  Library library = nullptr;
  ::dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&library));
  return library;
}

std::vector<Library> with_dependencies(Library library) {
  std::vector<Library> all{library};
  for (size_t next = 0; next < all.size(); ++next) {
    for (const char* name : needed_by(all[next])) {
      void* handle = ::dlopen(name, RTLD_LAZY | RTLD_NOLOAD);
      if (handle == nullptr) continue;
      if (std::ranges::count(all, library_of(handle)) == 0) all.push_back(library_of(handle));
      ::dlclose(handle);
    }
  }
  return all;
}

int linked_major(Library library) {
  constexpr std::string_view kEnding = ".so.";
  int major = 0;
  for (std::string_view name : needed_by(library)) {
    if (!name.starts_with("libnvinfer") || name.find(kEnding) == std::string_view::npos) continue;
    name.remove_prefix(name.find(kEnding) + kEnding.size());
    std::from_chars(name.data(), name.data() + name.size(), major);
  }
  return major;
}

void pin(Library library) { ::dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE); }

}  // namespace trt_bridge
