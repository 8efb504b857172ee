// Recognises the files that several readers are given by mistake.
#pragma once

#include <string_view>

#include "base/file.h"

namespace tenon {

inline bool is_tensorrt_engine(std::string_view contents) {
  return contents.starts_with("ftrt") || contents.starts_with("ptrt");
}

/// Throws for what a failed download leaves in a file's place: a Git LFS pointer or a web page.
/// Raw weights may start with any byte, so only whole signatures count. The message starts with
/// `subject`.
void refuse_placeholder(std::string_view subject, std::string_view contents);

/// The same for what may be text, which must not be UTF-16 either.
void refuse_unreadable_text(std::string_view subject, std::string_view contents);

/// A file that has passed the first of those checks, or the second.
MappedFile map_data(const std::string& path, std::string_view role);
MappedFile map_text(const std::string& path, std::string_view role);

}  // namespace tenon
