// Writing a model's file, and its external data where that has to move.
#include <climits>
#include <filesystem>

#include "base/error.h"
#include "base/extension.h"
#include "base/narrow.h"
#include "surgeon/files.h"
#include "surgeon/proto/messages.h"

namespace tenon::surgeon {
namespace {

namespace fs = std::filesystem;
using onnx::TensorProto;
using Tensors = std::vector<TensorProto*>;

/// By reflection, so that no place where ONNX can put a tensor is missed.
void find_tensors(google::protobuf::Message& message, Tensors& found) {
  using google::protobuf::FieldDescriptor;
  if (message.GetDescriptor() == TensorProto::descriptor()) {
    return found.push_back(static_cast<TensorProto*>(&message));
  }
  const auto& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) continue;
    if (!field->is_repeated()) {
      find_tensors(*reflection.MutableMessage(&message, field), found);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
      find_tensors(*reflection.MutableRepeatedMessage(&message, field, i), found);
    }
  }
}

fs::path folder_of(const std::string& path) { return fs::absolute(path).parent_path(); }

bool are_same(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent);
}

/// The contents of one new data file.
class DataFile {
 public:
  bool empty() const { return pieces_.empty(); }

  void add_external(TensorProto& tensor, importer::ExternalData& files) {
    const importer::ExternalRange range = importer::external_range(tensor);
    const std::optional<DType> dtype = dtype_of_code(tensor.data_type());
    if (!range.length && !dtype) fail("its external data does not say how long it is");
    const size_t bytes =
        range.length
            ? *range.length
            : packed_size(*dtype, element_count({tensor.dims().begin(), tensor.dims().end()}));
    add(tensor, files.map(range, bytes), bytes);
  }

  void add_raw(TensorProto& tensor) {
    const std::shared_ptr<const std::string> raw(tensor.release_raw_data());
    add(tensor, {raw, raw->data()}, raw->size());
  }

  /// Gives its name: the first beside `model` that is free, or that has these contents already.
  std::string write_beside(const std::string& model) const {
    for (int number = 0;; ++number) {
      const fs::path path = number == 0 ? model + ".data" : text("{}.{}.data", model, number);
      std::error_code absent;
      const fs::file_status status = fs::symlink_status(path, absent);
      if (fs::exists(status) && !(fs::is_regular_file(status) && is_held_by(path))) continue;
      if (!fs::exists(status)) write(path);
      for (const Piece& piece : pieces_) point_at(piece, path.filename());
      return path;
    }
  }

 private:
  struct Piece {
    TensorProto* tensor;
    std::shared_ptr<const void> owner;
    std::string_view bytes;
    size_t offset;
  };

  void add(TensorProto& tensor, const std::shared_ptr<const void>& data, size_t bytes) {
    // Runtimes map a large tensor only if it starts at a page.
    const size_t alignment = bytes < (size_t{1} << 16) ? 64 : 4096;
    const size_t offset = (size_ + alignment - 1) / alignment * alignment;
    pieces_.push_back({&tensor, data, {static_cast<const char*>(data.get()), bytes}, offset});
    size_ = offset + bytes;
  }

  bool is_held_by(const std::string& path) const {
    const MappedFile file(path, "external data");
    return file.contents().size() == size_ && std::ranges::all_of(pieces_, [&](const Piece& piece) {
             return file.contents().substr(piece.offset).starts_with(piece.bytes);
           });
  }

  void write(const std::string& path) const {
    AtomicFile file(path);
    size_t written = 0;
    for (const Piece& piece : pieces_) {
      file.write(std::string(piece.offset - written, '\0'));
      file.write(piece.bytes);
      written = piece.offset + piece.bytes.size();
    }
    file.commit();
  }

  static void point_at(const Piece& piece, const std::string& location) {
    const auto before = std::move(*piece.tensor->mutable_external_data());
    piece.tensor->clear_external_data();
    piece.tensor->set_data_location(TensorProto::EXTERNAL);
    const std::map<std::string, std::string> place{{"location", location},
                                                   {"offset", std::to_string(piece.offset)},
                                                   {"length", std::to_string(piece.bytes.size())}};
    for (const auto& [key, value] : place) {
      auto& entry = *piece.tensor->add_external_data();
      entry.set_key(key);
      entry.set_value(value);
    }
    for (const auto& entry : before) {
      // A checksum is that of the whole of the old file.
      if (place.contains(entry.key()) || entry.key() == "checksum") continue;
      *piece.tensor->add_external_data() = entry;
    }
  }

  std::vector<Piece> pieces_;
  size_t size_ = 0;
};

/// Takes the data that a model at `path` could not reach where it is.
void gather_external(const Tensors& tensors, const Model& model, const std::string& path,
                     DataFile& data) {
  importer::ExternalData files(model.path, model.allowed_folder);
  std::map<std::string, bool> stays;
  for (TensorProto* tensor : tensors) {
    if (tensor->data_location() != TensorProto::EXTERNAL) continue;
    try {
      const std::string location = importer::external_range(*tensor).location;
      if (!stays.contains(location)) {
        const fs::path file = folder_of(model.path) / location;
        if (are_same(file, path)) throw Error("that file holds its data", "name another file");
        // Other programs refuse data behind a link.
        std::error_code absent;
        stays[location] =
            are_same(folder_of(model.path), folder_of(path)) && !fs::is_symlink(file, absent);
      }
      if (!stays[location]) data.add_external(*tensor, files);
    } catch (const Error& error) {
      throw error.within(text("cannot write \"{}\": tensor \"{}\"", path, tensor->name()));
    }
  }
}

}  // namespace

std::string serialize(const Model& model) {
  const onnx::ModelProto proto = to_proto(model);
  if (proto.ByteSizeLong() > INT_MAX) {
    throw Error("the model exceeds the 2 GiB that ONNX can hold in memory",
                "save it to a file, which puts its weights beside it");
  }
  return proto.SerializeAsString();
}

std::optional<std::string> save(const Model& model, const std::string& path) {
  constexpr size_t kLargeTensor = 1024;
  constexpr size_t kRoomForReferences = size_t{1} << 24;
  if (has_extension(path, ".onnxtxt")) {
    throw Error(text("cannot write \"{}\": ONNX's text syntax does not hold all of a model", path),
                "name a .onnx file");
  }
  AtomicFile file(path);
  onnx::ModelProto proto = to_proto(model);
  Tensors tensors;
  find_tensors(proto, tensors);
  DataFile data;
  gather_external(tensors, model, path, data);
  if (proto.ByteSizeLong() > INT_MAX - (data.empty() ? 0 : kRoomForReferences)) {
    for (TensorProto* tensor : tensors) {
      if (tensor->raw_data().size() >= kLargeTensor) data.add_raw(*tensor);
    }
    if (proto.ByteSizeLong() > INT_MAX - kRoomForReferences) {
      fail("cannot write \"{}\": even without its weights it exceeds ONNX's 2 GiB", path);
    }
  }
  // The data comes first, so that no model ever names a file that is not whole.
  const auto data_path = data.empty() ? std::nullopt : std::optional(data.write_beside(path));
  file.write(proto.SerializeAsString());
  std::error_code ignored;
  const fs::file_status replaced = fs::status(path, ignored);
  file.commit();
  if (fs::exists(replaced)) fs::permissions(path, replaced.permissions(), ignored);
  return data_path;
}

}  // namespace tenon::surgeon
