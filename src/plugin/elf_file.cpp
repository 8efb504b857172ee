#include "plugin/elf_file.h"

#include <elf.h>

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace tenon {
namespace {

std::string_view part(std::string_view contents, uint64_t offset, uint64_t bytes) {
  return contents.substr(std::min<uint64_t>(offset, contents.size()), bytes);
}

template <class Record>
std::vector<Record> records_in(std::string_view bytes) {
  std::vector<Record> records(bytes.size() / sizeof(Record));
  bytes.copy(reinterpret_cast<char*>(records.data()), records.size() * sizeof(Record));
  return records;
}

}  // namespace

Linkage linkage_of(std::string_view contents) {
  const auto headers = records_in<Elf64_Ehdr>(part(contents, 0, sizeof(Elf64_Ehdr)));
  if (headers.empty() || headers[0].e_ident[EI_CLASS] != ELFCLASS64) return {};
  const auto sections = records_in<Elf64_Shdr>(
      part(contents, headers[0].e_shoff, headers[0].e_shnum * sizeof(Elf64_Shdr)));
  Linkage linkage;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_link >= sections.size()) continue;
    const Elf64_Shdr& names = sections[section.sh_link];
    const auto name_at = [&](uint64_t offset) {
      const auto rest = part(part(contents, names.sh_offset, names.sh_size), offset, SIZE_MAX);
      return std::string(rest.substr(0, rest.find('\0')));
    };
    const std::string_view bytes = part(contents, section.sh_offset, section.sh_size);
    if (section.sh_type == SHT_DYNAMIC) {
      for (const Elf64_Dyn& entry : records_in<Elf64_Dyn>(bytes)) {
        if (entry.d_tag == DT_NEEDED) linkage.libraries.push_back(name_at(entry.d_un.d_val));
      }
    } else if (section.sh_type == SHT_DYNSYM) {
      for (const Elf64_Sym& symbol : records_in<Elf64_Sym>(bytes)) {
        (symbol.st_shndx == SHN_UNDEF ? linkage.imports : linkage.exports)
            .push_back(name_at(symbol.st_name));
      }
    }
  }
  return linkage;
}

std::string empty_library(const std::string& name) {
  // The names follow it, and begin with the empty one.
  struct Image {
    Elf64_Ehdr header;
    Elf64_Phdr segments[3];
    Elf64_Dyn entries[6];
    Elf64_Sym no_symbol;
  };
  constexpr uint64_t kEntries = offsetof(Image, entries);
  constexpr uint64_t kEntryBytes = sizeof(Image::entries);
  const std::string names = '\0' + name + '\0';
  const uint64_t bytes = sizeof(Image) + names.size();
  const Image image{
      {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
       .e_type = ET_DYN,
       .e_machine = EM_X86_64,
       .e_version = EV_CURRENT,
       .e_phoff = offsetof(Image, segments),
       .e_ehsize = sizeof(Elf64_Ehdr),
       .e_phentsize = sizeof(Elf64_Phdr),
       .e_phnum = 3},
      {{PT_LOAD, PF_R | PF_W, 0, 0, 0, bytes, bytes, 4096},
       {PT_DYNAMIC, PF_R | PF_W, kEntries, kEntries, kEntries, kEntryBytes, kEntryBytes, 8},
       {PT_GNU_STACK, PF_R | PF_W}},
      {{DT_SONAME, {1}},
       {DT_STRTAB, {sizeof(Image)}},
       {DT_STRSZ, {names.size()}},
       {DT_SYMTAB, {offsetof(Image, no_symbol)}},
       {DT_SYMENT, {sizeof(Elf64_Sym)}},
       {DT_NULL, {0}}},
      {}};
  return std::string(reinterpret_cast<const char*>(&image), sizeof image) + names;
}

}  // namespace tenon
