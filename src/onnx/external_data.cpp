#include "onnx/external_data.h"

#include <filesystem>

#include "base/error.h"
#include "base/foreign_files.h"

namespace tenon::importer {
namespace {

namespace fs = std::filesystem;

bool leaves_its_folder(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.lexically_normal().begin() == "..";
}

fs::path without_links(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(path, ignored);
}

}  // namespace

ExternalData::ExternalData(std::string model_path, std::string allowed)
    : model_path_(std::move(model_path)), allowed_(std::move(allowed)) {
  if (std::error_code absent; !allowed_.empty() && !fs::is_directory(allowed_, absent)) {
    throw Error(text("external data is allowed in \"{}\", which is no folder", allowed_),
                "name the folder that holds the model's weights");
  }
}

std::string ExternalData::resolve(const std::string& location) const {
  if (model_path_.empty()) {
    throw Error(text("it keeps weights in the file \"{}\", but has no folder", location),
                "name the folder of that file, or read the model from its own file");
  }
  const fs::path model = fs::absolute(model_path_);
  const fs::path named = model.parent_path() / location;
  const fs::path target = without_links(named);
  const auto lies_in = [&](const fs::path& folder) {
    return !leaves_its_folder(target.lexically_relative(folder));
  };
  // A Hugging Face cache makes both the model and its weights links into one folder of blobs.
  const bool is_beside =
      !leaves_its_folder(location) &&
      (lies_in(without_links(model.parent_path())) || lies_in(without_links(model).parent_path()));
  if (!is_beside && (allowed_.empty() || !lies_in(without_links(fs::absolute(allowed_))))) {
    throw Error(text("external data \"{}\" lies outside the model's folder{}", location,
                     allowed_.empty() ? "" : text(" and \"{}\"", allowed_)),
                text("put the file itself beside the model, and refer to it by a relative path\n"
                     "  or, if the model may read that folder, pass --allow-external-data {}",
                     target.parent_path()));
  }
  // Links are followed only as far as a path exists, so `target` is whole only if `named` does.
  if (std::error_code ignored; !fs::exists(named, ignored)) {
    throw Error(text("external data file \"{}\" is missing", named),
                "the model keeps its weights in that file: copy it along with the model");
  }
  return target.string();
}

std::shared_ptr<const void> ExternalData::map(const ExternalRange& range, size_t bytes) {
  if (!files_.contains(range.location)) {
    files_.emplace(range.location, map_data(resolve(range.location), "external data"));
  }
  const MappedFile& file = files_.at(range.location);
  if (range.length.value_or(bytes) != bytes) {
    fail("its external data has {} bytes, but its shape needs {}", *range.length, bytes);
  }
  const size_t size = file.contents().size();
  if (range.offset > size || bytes > size - range.offset) {
    throw Error(text("external data file \"{}\" is truncated: it has {} bytes, and {} are needed "
                     "at offset {}",
                     range.location, size, bytes, range.offset),
                "download or export it again");
  }
  return file.share(range.offset);
}

}  // namespace tenon::importer
