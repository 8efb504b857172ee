// The files in which a model keeps its weights.
#pragma once

#include <map>
#include <optional>

#include "base/file.h"

namespace tenon::importer {

/// Where one tensor's bytes are.
struct ExternalRange {
  std::string location;
  uint64_t offset = 0;
  std::optional<uint64_t> length;
};

class ExternalData {
 public:
  /// The path is empty for a model that lies in no folder. `allowed` is empty, or one more folder
  /// under which the files may lie.
  explicit ExternalData(std::string model_path, std::string allowed = "");

  /// Maps `bytes` bytes. Throws if the file is missing, short, or outside those folders.
  std::shared_ptr<const void> map(const ExternalRange& range, size_t bytes);

 private:
  std::string resolve(const std::string& location) const;

  std::string model_path_;
  std::string allowed_;
  std::map<std::string, MappedFile> files_;
};

}  // namespace tenon::importer
