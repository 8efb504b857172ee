// Reading models and functions from protobuf, and from ONNX's text syntax.
#include <onnx/defs/parser.h>

#include <algorithm>

#include "base/error.h"
#include "base/extension.h"
#include "base/foreign_files.h"
#include "base/parsing.h"
#include "onnx/proto/convert.h"

namespace tenon::importer {
namespace {

/// What is wrong with the text that `parse` reads, if anything is.
template <class Parse>
std::optional<std::string> syntax_error(const Parse& parse) {
  try {
    const auto status = parse();
    return status.IsOK() ? std::nullopt : std::optional(status.ErrorMessage());
  } catch (const std::exception& error) {
    return error.what();
  }
}

/// What ONNX's parser may be given: it knows no byte order mark, takes a 0 for the end, and
/// recurses without a limit.
const char* parsable(const std::string& contents) {
  constexpr int kDeepest = 256;
  int depth = 0;
  for (const char letter : contents) {
    if (letter == 0) fail("it holds a byte of 0, as binary files and UTF-16 do; save it as UTF-8");
    if (letter == ')' || letter == '}' || letter == ']') depth = std::max(depth - 1, 0);
    if ((letter == '(' || letter == '{' || letter == '[') && ++depth > kDeepest) {
      fail("its brackets nest more than {} deep, which is the limit", kDeepest);
    }
  }
  return without_byte_order_mark(contents).data();  // It still ends in the string's 0.
}

void parse_text(onnx::ModelProto& proto, const std::string& path, const std::string& contents) {
  const auto problem =
      syntax_error([&] { return onnx::OnnxParser::Parse(proto, parsable(contents)); });
  if (problem) fail("\"{}\" is not in ONNX's text syntax: {}", path, *problem);
}

/// A bare function could pass for a model's graph, so functions are tried first.
void parse_functions(onnx::ModelProto& proto, const std::string& contents) {
  onnx::OnnxParser parser(parsable(contents));
  std::optional<std::string> problem;
  while (!problem && !parser.EndOfInput()) {
    problem = syntax_error([&] { return parser.Parse(*proto.add_functions()); });
  }
  if (problem && proto.functions_size() == 1 && contents.find("ir_version") != std::string::npos) {
    proto.Clear();
    problem = syntax_error([&] { return onnx::OnnxParser::Parse(proto, parsable(contents)); });
  }
  if (!problem) return;
  throw Error("it is not a shared library, nor functions in ONNX's text syntax: " + *problem,
              R"(a function reads: <domain: "my", opset_import: ["" : 21]> Twice (x) => (y) )"
              "{ y = Add(x, x) }\n  C++ source must be compiled first, with -shared -fPIC");
}

bool is_text(std::string_view contents) {
  return std::ranges::none_of(contents, [](unsigned char byte) { return byte < '\t'; });
}

Model convert_named(onnx::ModelProto& proto, const std::string& name, ExternalData files) {
  try {
    return convert(proto, files);
  } catch (const Error& error) {
    throw error.within(text("model \"{}\"", name));
  }
}

}  // namespace

std::optional<std::vector<Definition>> read_functions(const std::string& path) {
  const MappedFile file(path, "plugin");
  refuse_unreadable_text("it", file.contents());
  onnx::ModelProto proto;
  if (is_text(file.contents())) {
    parse_functions(proto, std::string(file.contents()));
  } else if (!parse(proto, file.contents())) {
    return std::nullopt;
  }
  ExternalData files(path);
  std::vector<Definition> functions;
  for (auto& function : *proto.mutable_functions()) {
    functions.push_back(convert(function, files));
    functions.back().opsets.merge(convert_opsets(proto.opset_import()));
  }
  return functions;
}

onnx::ModelProto parse_model_proto(const std::string& label, std::string_view bytes) {
  onnx::ModelProto proto;
  if (const bool parsed = parse(proto, bytes); !parsed || !proto.has_graph()) {
    reject_file(label, bytes, parsed);
  }
  return proto;
}

onnx::ModelProto read_model_proto(const std::string& path) {
  const MappedFile file(path, "model");
  if (!has_extension(path, ".onnxtxt")) return parse_model_proto(path, file.contents());
  refuse_unreadable_text(text("model \"{}\"", path), file.contents());
  onnx::ModelProto proto;
  parse_text(proto, path, std::string(file.contents()));
  return proto;
}

Model read_model(const std::string& path, const std::string& allowed_folder) {
  onnx::ModelProto proto = read_model_proto(path);
  return convert_named(proto, path, ExternalData(path, allowed_folder));
}

Model parse_model(const std::string& label, std::string_view bytes, const std::string& folder) {
  onnx::ModelProto proto = parse_model_proto(label, bytes);
  return convert_named(proto, label, ExternalData(folder.empty() ? "" : folder + "/" + label));
}

}  // namespace tenon::importer
