#include "engine/timing_cache.h"

#include <xxhash.h>

#include <filesystem>

#include "base/file.h"
#include "base/foreign_files.h"
#include "engine/records.h"

namespace tenon {
namespace {

constexpr std::string_view kFormat = "tenon-timing-cache ";

std::string header_for(std::string_view body) {
  return text("{}1 {:016x}\n", kFormat, XXH3_64bits(body.data(), body.size()));
}

}  // namespace

Artifacts read_timing_cache(const std::string& path) {
  Artifacts artifacts;
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return artifacts;
  const MappedFile file = map_data(path, "timing cache");
  const std::string_view contents = file.contents();
  if (contents.empty()) return artifacts;
  const std::string_view body = contents.substr(contents.find('\n') + 1);
  if (!contents.starts_with(header_for(body))) {
    const bool is_own_version = contents.starts_with(text("{}1 ", kFormat));
    throw Error(text("\"{}\" is {}", path,
                     is_own_version                  ? "a damaged timing cache"
                     : contents.starts_with(kFormat) ? "a timing cache of a newer Tenon"
                                                     : "not a timing cache of Tenon's"),
                "delete it, or name another file");
  }
  RecordReader{body}(artifacts);
  return artifacts;
}

void check_timing_cache(const std::string& path, DeviceKind device, Reporter& reporter) {
  read_timing_cache(path);
  if (device == DeviceKind::Cpu) {
    reporter.note("the CPU has no tactics to time, so --timing-cache has no effect");
  }
}

void extend_timing_cache(const std::string& path, const Artifacts& artifacts) {
  Artifacts all = read_timing_cache(path);
  const size_t before = all.size();
  all.insert(artifacts.begin(), artifacts.end());
  if (all.size() == before) return;
  RecordWriter body;
  body(all);
  AtomicFile file(path);
  file.write(header_for(body.bytes()));
  file.write(body.bytes());
  file.commit();
}

}  // namespace tenon
