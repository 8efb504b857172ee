#include "engine/sections.h"

#define XXH_STATIC_LINKING_ONLY
#include <xxhash.h>

#include <array>
#include <bit>
#include <cstring>

#include "base/foreign_files.h"

namespace tenon {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

/// Like PNG's, it does not survive a transfer that takes the file for text.
constexpr std::string_view kMagic = "\x89TENON\r\n";
constexpr std::string_view kCopyOrRebuild = "copy it again, or rebuild it with `tenon build`";

struct Header {
  std::array<char, 8> magic{};
  uint32_t version = kEngineFormatVersion;
  uint32_t section_count = 0;
  uint64_t file_size = 0;
  /// Of the fields before this one, then the table with its padding.
  uint64_t checksum = 0;
};

struct TableEntry {
  std::array<char, 8> name{};
  uint64_t offset = 0;
  uint64_t size = 0;
  /// Of the section with its padding.
  uint64_t checksum = 0;
};

static_assert(sizeof(Header) == 32 && sizeof(TableEntry) == 32);

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

template <class T>
T read_at(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

size_t padded(size_t size) { return size + padding_after(size).size(); }

size_t table_end(const Header& header) {
  return padded(sizeof(Header) + header.section_count * sizeof(TableEntry));
}

uint64_t checksum_of(const std::vector<std::string_view>& pieces) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces) {
    XXH3_64bits_update(&state, piece.data(), piece.size());
  }
  return XXH3_64bits_digest(&state);
}

uint64_t checksum_of(const Header& header, std::string_view table) {
  return checksum_of({bytes_of(header).substr(0, offsetof(Header, checksum)), table});
}

std::string_view table_of(const Header& header, std::string_view bytes) {
  return bytes.substr(sizeof(Header), table_end(header) - sizeof(Header));
}

bool passes(const Header& header, std::string_view bytes) {
  return bytes.size() >= table_end(header) &&
         checksum_of(header, table_of(header, bytes)) == header.checksum;
}

/// Or end within it.
bool has_magic(std::string_view bytes) {
  return !bytes.empty() && kMagic.starts_with(bytes.substr(0, kMagic.size()));
}

/// Whether the header would pass if its magic number and version were this format's.
bool passes_once_mended(std::string_view bytes) {
  if (bytes.size() < sizeof(Header)) return false;
  auto header = read_at<Header>(bytes, 0);
  // Any other file would have its text taken for the length of a table.
  if (header.file_size != bytes.size()) return false;
  kMagic.copy(header.magic.data(), header.magic.size());
  header.version = kEngineFormatVersion;
  return passes(header, bytes);
}

}  // namespace

std::string_view padding_after(size_t size) {
  static constexpr std::array<char, kSectionAlignment> kZeros{};
  return {kZeros.data(), (kSectionAlignment - size % kSectionAlignment) % kSectionAlignment};
}

void write_sections(const std::vector<Section>& sections, const ByteSink& write) {
  Header header{.section_count = static_cast<uint32_t>(sections.size())};
  kMagic.copy(header.magic.data(), header.magic.size());
  header.file_size = table_end(header);

  std::string table;
  std::vector<std::string_view> body;
  for (auto [name, pieces] : sections) {
    TableEntry entry{.offset = header.file_size};
    TENON_ASSERT(name.size() <= entry.name.size());
    name.copy(entry.name.data(), entry.name.size());
    for (const std::string_view piece : pieces) entry.size += piece.size();
    pieces.push_back(padding_after(entry.size));
    entry.checksum = checksum_of(pieces);
    header.file_size += padded(entry.size);
    table += bytes_of(entry);
    body.insert(body.end(), pieces.begin(), pieces.end());
  }
  table += padding_after(sizeof(Header) + table.size());
  header.checksum = checksum_of(header, table);

  write(bytes_of(header));
  write(table);
  for (const std::string_view piece : body) write(piece);
}

bool starts_like_an_engine(std::string_view bytes) {
  return has_magic(bytes) || passes_once_mended(bytes);
}

std::string_view SectionFile::check_header(std::string_view bytes) const {
  if (bytes.empty()) throw truncated("it is empty");
  if (!has_magic(bytes)) {
    if (passes_once_mended(bytes)) throw corrupt("its magic number is damaged");
    refuse_placeholder(text("engine {}", name_), bytes);
    const bool is_foreign = is_tensorrt_engine(bytes);
    throw Error(text("{} is not a Tenon engine{}", name_,
                     is_foreign ? ": it is a TensorRT engine, which only TensorRT can read" : ""),
                "make one from the ONNX model: tenon build MODEL -o ENGINE");
  }
  if (bytes.size() < sizeof(Header)) throw truncated("it ends within its header");
  const auto header = read_at<Header>(bytes, 0);
  if (header.version > kEngineFormatVersion) {
    const char* doubt = ", or it is corrupt: its checksum is that of the older version";
    throw Error(text("engine {} has format version {}, newer than this Tenon reads ({}){}", name_,
                     header.version, kEngineFormatVersion, passes_once_mended(bytes) ? doubt : ""),
                "use a newer Tenon, or rebuild the engine with this one");
  }
  if (bytes.size() < table_end(header) && bytes.size() != header.file_size) {
    throw truncated("it ends within its section table");
  }
  if (!passes(header, bytes)) throw corrupt("its header fails its checksum");
  if (bytes.size() != header.file_size) {
    const std::string reason = text("it has {} bytes, not {}", bytes.size(), header.file_size);
    throw bytes.size() < header.file_size ? truncated(reason) : corrupt(reason);
  }
  return table_of(header, bytes).substr(0, header.section_count * sizeof(TableEntry));
}

SectionFile::SectionFile(std::string name, std::string_view bytes,
                         std::shared_ptr<const void> owner)
    : name_(std::move(name)), owner_(std::move(owner)) {
  const std::string_view table = check_header(bytes);
  for (size_t row = 0; row < table.size() / sizeof(TableEntry); ++row) {
    const auto entry = read_at<TableEntry>(table, row * sizeof(TableEntry));
    const std::string section(entry.name.data(), ::strnlen(entry.name.data(), entry.name.size()));
    if (entry.offset % kSectionAlignment != 0 || entry.offset > bytes.size() ||
        entry.size > bytes.size() - entry.offset) {
      throw corrupt(text("its section \"{}\" is out of place", section));
    }
    if (checksum_of({bytes.substr(entry.offset, padded(entry.size))}) != entry.checksum) {
      throw corrupt(text("its section \"{}\" fails its checksum", section));
    }
    sections_[section] = bytes.substr(entry.offset, entry.size);
  }
}

std::string_view SectionFile::section(const std::string& name) const {
  const auto found = sections_.find(name);
  if (found == sections_.end()) fail("it has no section \"{}\"", name);
  return found->second;
}

std::shared_ptr<const void> SectionFile::share(std::string_view part) const {
  return {owner_, part.data()};
}

Error SectionFile::corrupt(std::string_view reason) const {
  return Error(text("engine {} is corrupt: {}", name_, reason), std::string(kCopyOrRebuild));
}

Error SectionFile::truncated(std::string_view reason) const {
  return Error(text("engine {} is truncated: {}", name_, reason), std::string(kCopyOrRebuild));
}

}  // namespace tenon
