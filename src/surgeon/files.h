// Loading and saving a model that is being edited.
#pragma once

#include "surgeon/model.h"

namespace tenon {
class OnnxModel;
}  // namespace tenon

namespace tenon::surgeon {

/// Reads protobuf, or ONNX's text syntax from a `.onnxtxt` file. External data is read when needed.
Model load(const std::string& path, const std::string& allowed_folder = "");
/// From protobuf's bytes, as if they were the file at `path`, which may be empty.
Model parse(std::string_view bytes, const std::string& path);
/// External data is left as the model's own file names it.
std::string serialize(const Model& model);

/// A failure leaves whatever was at `path` whole, and `path` may be the model's own. In the model's
/// folder, external data stays in the files that hold it. Elsewhere, or if the model has outgrown
/// protobuf, it goes to a file beside `path`, whose name is returned. That is never an existing
/// file with other contents, which another model may need.
std::optional<std::string> save(const Model& model, const std::string& path);

/// What saving it and opening the file would give.
OnnxModel to_onnx_model(const Model& model);

}  // namespace tenon::surgeon
