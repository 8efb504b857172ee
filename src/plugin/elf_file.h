// What a shared library asks of the loader, read before it is loaded.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon {

struct Linkage {
  /// As `ldd` lists them, but only its own.
  std::vector<std::string> libraries;
  /// The symbols that it leaves undefined, and those that it defines.
  std::vector<std::string> imports;
  std::vector<std::string> exports;
};

/// Leaves out whatever is malformed: dlopen is the judge of that.
Linkage linkage_of(std::string_view contents);

/// The contents of a library that defines nothing. Once it is loaded, the loader takes it for any
/// library of that name.
std::string empty_library(const std::string& name);

}  // namespace tenon
