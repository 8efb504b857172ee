#include "base/foreign_files.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/parsing.h"

namespace tenon {
namespace {

/// Without a byte order mark, it shows by the 0 beside each ASCII letter.
bool is_utf16(std::string_view contents) {
  if (contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff")) return true;
  if (contents.size() < 4) return false;
  const auto has_letters_at = [&](size_t at) {
    return contents[at] >= '\t' && contents[at + 2] >= '\t' && contents[1 - at] == 0 &&
           contents[3 - at] == 0;
  };
  return has_letters_at(0) || has_letters_at(1);
}

}  // namespace

void refuse_placeholder(std::string_view subject, std::string_view contents) {
  constexpr size_t kMostRead = 1024;
  std::string start(without_byte_order_mark(contents).substr(0, kMostRead));
  start.erase(0, start.find_first_not_of(" \t\r\n"));
  std::ranges::transform(start, start.begin(), [](unsigned char it) { return std::tolower(it); });
  if (start.starts_with("version https://git-lfs")) {
    throw Error(text("{} is a Git LFS pointer", subject), "fetch the file with `git lfs pull`");
  }
  for (const char* tag : {"<!doctype ", "<html", "<head>", "<?xml "}) {
    if (!start.starts_with(tag)) continue;
    throw Error(text("{} is an HTML or XML page", subject),
                "download the file itself, not the page that shows it");
  }
}

void refuse_unreadable_text(std::string_view subject, std::string_view contents) {
  refuse_placeholder(subject, contents);
  if (is_utf16(contents)) throw Error(text("{} is text in UTF-16", subject), "save it as UTF-8");
}

MappedFile map_data(const std::string& path, std::string_view role) {
  MappedFile file(path, role);
  refuse_placeholder(text("{} \"{}\"", role, path), file.contents());
  return file;
}

MappedFile map_text(const std::string& path, std::string_view role) {
  MappedFile file(path, role);
  refuse_unreadable_text(text("{} \"{}\"", role, path), file.contents());
  return file;
}

}  // namespace tenon
