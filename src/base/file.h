// Reading files by mapping them, and writing them so that a failure leaves the old one whole.
#pragma once

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>

namespace tenon {

/// A whole file, read-only. Copies share the mapping.
class MappedFile {
 public:
  /// `role` says in messages what the file was wanted as: "model", "engine".
  MappedFile(const std::string& path, std::string_view role);

  std::string_view contents() const { return {data_.get(), size_}; }
  /// A pointer into the file that keeps it mapped.
  std::shared_ptr<const void> share(size_t offset) const { return {data_, data_.get() + offset}; }

 private:
  std::shared_ptr<const char> data_;
  size_t size_ = 0;
};

/// Writes beside `path`, and renames over it on `commit`. Without that, nothing is left behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::string path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, size_t bytes);
  void write(std::string_view bytes) { write(bytes.data(), bytes.size()); }
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::string path_;
  std::string temporary_;
  std::FILE* file_ = nullptr;
};

}  // namespace tenon
