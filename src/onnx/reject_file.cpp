// Tells apart the things that people pass where an ONNX model belongs.
#include <algorithm>

#include "base/error.h"
#include "base/foreign_files.h"
#include "onnx/model.h"

namespace tenon::importer {
namespace {

using namespace std::string_view_literals;

struct Signature {
  size_t offset;
  std::string_view bytes;
  std::string_view what;
  std::string_view remedy;
};

constexpr std::string_view kFromTorch = "export the model with torch.onnx.export";
constexpr std::string_view kFromSource = "give the ONNX model that it was made from";

constexpr Signature kSignatures[] = {
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint", kFromTorch},
    {0, "\x80\x02", "a Python pickle, such as a PyTorch checkpoint", kFromTorch},
    {0, "\x80\x04", "a Python pickle, such as a PyTorch checkpoint", kFromTorch},
    {8, "{\"", "a safetensors file, which holds weights but no graph", kFromTorch},
    {0, "\x89TENON", "a Tenon engine", kFromSource},
    {4, "ORTM", "in ONNX Runtime's own format", kFromSource},
    {4, "TFL3", "a TensorFlow Lite model", "convert it with tf2onnx"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model", "convert it with tf2onnx"},
    {0, "GGUF", "a GGUF file", "export the original model to ONNX"},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it first"},
    {0, "\x93NUMPY", "a NumPy array", "name the model's .onnx file"},
};

/// `ModelProto.ir_version` comes first in what every known writer produces.
bool starts_like_a_model(std::string_view contents) { return contents.starts_with('\x08'); }

}  // namespace

void reject_file(const std::string& path, std::string_view contents, bool parsed) {
  const auto reject = [&](std::string_view what, std::string_view remedy) {
    return Error(text("\"{}\" is not an ONNX model: it is {}", path, what), std::string(remedy));
  };
  if (contents.empty()) throw reject("empty", "download or export it again");
  refuse_placeholder(text("\"{}\" is not an ONNX model: it", path), contents);
  if (is_tensorrt_engine(contents)) throw reject("a TensorRT engine", kFromSource);
  for (const Signature& known : kSignatures) {
    if (contents.substr(std::min(known.offset, contents.size())).starts_with(known.bytes)) {
      throw reject(known.what, known.remedy);
    }
  }
  if (starts_like_a_model(contents) && !parsed) {
    throw Error(text("ONNX model \"{}\" is truncated or corrupt: its {} bytes do not parse", path,
                     contents.size()),
                "download or export it again, and compare the sizes");
  }
  const size_t first = contents.find_first_not_of(" \t\r\n\xef\xbb\xbf"sv);
  if (first != std::string_view::npos && contents[first] == '<') {
    throw reject("an HTML or XML page", "download the file itself, not the page that shows it");
  }
  throw reject(parsed ? "a protobuf message with no graph, such as a tensor or a truncated model"
                      : "in an unknown format",
               "name the model's .onnx file");
}

}  // namespace tenon::importer
