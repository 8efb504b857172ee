#include "plugin/library.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "base/error.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "plugin/bridges.h"

namespace tenon {
namespace {

/// dlopen maps a truncated library without looking, and then dies of SIGBUS. The section headers
/// come last in the file.
bool is_truncated(std::string_view contents) {
  Elf64_Ehdr header{};
  if (contents.size() < sizeof header) return true;
  std::memcpy(&header, contents.data(), sizeof header);
  return header.e_ident[EI_CLASS] == ELFCLASS64 &&
         header.e_shoff + uint64_t{header.e_shnum} * header.e_shentsize > contents.size();
}

void prepare(const std::string& label, std::string_view contents) {
  try {
    prepare_bridge(contents);
  } catch (const Error& error) {
    throw error.within(text("plugin \"{}\"", label));
  }
}

void check_contents(const std::string& label, std::string_view contents) {
  if (!has_library_magic(contents)) {
    refuse_placeholder(text("plugin \"{}\"", label), contents);
    throw Error(text("plugin \"{}\" is not a shared library", label),
                "compile the plugin with -shared -fPIC, and name the .so file");
  }
  if (is_truncated(contents)) {
    throw Error(text("plugin \"{}\" is truncated", label), "build or copy it again");
  }
}

void* open_handle(const std::string& label, const std::string& path) {
  if (void* handle = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
  throw Error(text("cannot load plugin \"{}\": {}", label, ::dlerror()),  // NOLINT(*-mt-unsafe)
              "build it for this machine with -shared -fPIC; `ldd` lists the libraries it needs");
}

class MemoryFile {
 public:
  // Older C libraries have no wrapper for this call. 1 is MFD_CLOEXEC.
  MemoryFile() : descriptor_(static_cast<int>(::syscall(SYS_memfd_create, "tenon-plugin", 1))) {}
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  /// dlopen knows a library by its path. While one that cannot be unloaded has this path, the
  /// descriptor must stay taken, or the next library to get it would be mistaken for that one.
  ~MemoryFile() {
    if (descriptor_ < 0) return;
    if (void* resident = ::dlopen(path().c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      ::dlclose(resident);
    } else {
      ::close(descriptor_);
    }
  }

  std::string path() const { return text("/proc/self/fd/{}", descriptor_); }

  /// On failure, `errno` has the cause.
  bool fill(std::string_view contents) const {
    if (descriptor_ < 0) return false;
    while (!contents.empty()) {
      const ssize_t written = ::write(descriptor_, contents.data(), contents.size());
      if (written < 0 && errno != EINTR) return false;
      if (written > 0) contents.remove_prefix(written);
    }
    return true;
  }

 private:
  int descriptor_;
};

}  // namespace

bool has_library_magic(std::string_view contents) { return contents.starts_with(ELFMAG); }

std::string beside_runtime(std::string_view file) {
  Dl_info self{};
  const bool found = ::dladdr(reinterpret_cast<const void*>(&open_handle), &self) != 0;
  TENON_ASSERT(found);
  return std::filesystem::path(self.dli_fname).replace_filename(file);
}

Library open_library(const std::string& path) {
  const MappedFile file(path, "plugin");
  check_contents(path, file.contents());
  prepare(path, file.contents());
  // A path with no slash would be looked for in the system's folders instead.
  return {open_handle(path, std::filesystem::absolute(path)), ::dlclose};
}

Library open_library_in_memory(const std::string& label, std::string_view contents) {
  check_contents(label, contents);
  prepare(label, contents);
  const auto file = std::make_shared<MemoryFile>();
  if (!file->fill(contents)) {
    const std::string cause = std::generic_category().message(errno);
    throw Error(text("cannot load plugin \"{}\" from memory: {}", label, cause),
                "name the library's file with --plugin instead");
  }
  return {open_handle(label, file->path()), [file](void* handle) { ::dlclose(handle); }};
}

}  // namespace tenon
