#include "io/npz.h"

#include <zip.h>

#include <array>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "io/npy.h"

namespace tenon {
namespace {

constexpr std::string_view kMemberSuffix = ".npy";

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

[[noreturn]] void fail_to_read(const std::string& path, std::string_view reason) {
  throw Error(text("\"{}\" is not a valid .npz file: {}", path, reason),
              "check that it is not truncated, or write it again with numpy.savez");
}

[[noreturn]] void fail_to_write(const std::string& path, std::string_view reason) {
  throw Error(text("cannot write \"{}\": {}", path, reason), "check that its disk has room");
}

Archive open_archive(const std::string& path, int flags, decltype(&fail_to_read) on_failure) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (!archive) {
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    const std::string reason = zip_error_strerror(&error);
    zip_error_fini(&error);
    on_failure(path, reason);
  }
  return archive;
}

/// A small archive can unpack to any size, so its table is held to a limit, and it to its table.
std::vector<zip_uint64_t> stated_sizes(zip_t* archive, const std::string& path) {
  constexpr zip_uint64_t kMostBytes = zip_uint64_t{64} << 30;
  std::vector<zip_uint64_t> sizes;
  zip_uint64_t left = kMostBytes;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive, 0); ++index) {
    zip_stat_t member;
    if (zip_stat_index(archive, index, 0, &member) != 0) fail_to_read(path, zip_strerror(archive));
    if (member.size > left) {
      throw Error(text("\"{}\" unpacks to more than the limit of {} GiB", path, kMostBytes >> 30),
                  "split it into several files");
    }
    left -= sizes.emplace_back(member.size);
  }
  return sizes;
}

/// Reads to the end, which is when the CRC is checked.
std::string read_member(zip_t* archive, zip_uint64_t index, zip_uint64_t stated_size,
                        const std::string& path) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> member(
      zip_fopen_index(archive, index, 0), zip_fclose);
  if (!member) fail_to_read(path, zip_strerror(archive));
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (const zip_int64_t count = zip_fread(member.get(), chunk.data(), chunk.size())) {
    if (count < 0) fail_to_read(path, zip_file_strerror(member.get()));
    bytes.append(chunk.data(), count);
    if (bytes.size() > stated_size) fail_to_read(path, "an array is larger than its table says");
  }
  return bytes;
}

/// `header` and `tensor` must last until the archive is closed.
bool add_member(zip_t* archive, const NamedTensor& named, std::string& header) {
  Tensor tensor = named.tensor;
  const std::array<zip_buffer_fragment_t, 2> fragments{{
      {reinterpret_cast<zip_uint8_t*>(header.data()), header.size()},
      {static_cast<zip_uint8_t*>(tensor.mutable_data()), tensor.bytes()},
  }};
  zip_source_t* source = zip_source_buffer_fragment(archive, fragments.data(), fragments.size(), 0);
  if (source == nullptr) return false;
  const std::string name = text("{}{}", named.name, kMemberSuffix);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source, ZIP_FL_ENC_GUESS);
  if (index < 0) zip_source_free(source);
  return index >= 0 && zip_set_file_compression(archive, index, ZIP_CM_STORE, 0) == 0;
}

}  // namespace

std::vector<NamedTensor> read_npz(const std::string& path) {
  if (map_data(path, "tensor file").contents().empty()) fail_to_read(path, "it is empty");
  const Archive archive = open_archive(path, ZIP_RDONLY, fail_to_read);
  std::vector<NamedTensor> tensors;
  const std::vector<zip_uint64_t> sizes = stated_sizes(archive.get(), path);
  for (size_t index = 0; index < sizes.size(); ++index) {
    const char* member = zip_get_name(archive.get(), index, 0);
    if (member == nullptr) fail_to_read(path, zip_strerror(archive.get()));
    std::string_view name = member;
    if (name.ends_with(kMemberSuffix)) name.remove_suffix(kMemberSuffix.size());
    const std::string bytes = read_member(archive.get(), index, sizes[index], path);
    try {
      tensors.push_back({std::string(name), decode_npy(bytes)});
    } catch (const Error& error) {
      throw error.within(text("\"{}\" in \"{}\"", name, path));
    }
  }
  return tensors;
}

void write_npz(const std::string& path, const std::vector<NamedTensor>& tensors) {
  std::vector<std::string> headers;
  headers.reserve(tensors.size());
  for (const NamedTensor& named : tensors) headers.push_back(npy_header(named.tensor));
  {
    const AtomicFile probe(path);  // It knows what is wrong with a path better than libzip.
  }
  Archive archive = open_archive(path, ZIP_CREATE | ZIP_TRUNCATE, fail_to_write);
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (!add_member(archive.get(), tensors[index], headers[index])) {
      fail_to_write(path, zip_strerror(archive.get()));
    }
  }
  if (zip_close(archive.get()) != 0) fail_to_write(path, zip_strerror(archive.get()));
  [[maybe_unused]] const zip_t* freed = archive.release();
}

}  // namespace tenon
