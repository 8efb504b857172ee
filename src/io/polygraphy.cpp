#include "io/polygraphy.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "io/npy.h"

namespace tenon {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kDigits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
constexpr const char* kClass = "polygraphy_class";
constexpr const char* kRunner = "tenon";

std::string to_base64(std::string_view bytes) {
  std::string digits;
  uint32_t bits = 0;
  int count = 0;
  for (const unsigned char byte : bytes) {
    bits = bits << 8 | byte;
    for (count += 8; count >= 6; count -= 6) digits += kDigits[bits >> (count - 6) & 63];
  }
  if (count != 0) digits += kDigits[bits << (6 - count) & 63];
  return digits.append((4 - digits.size() % 4) % 4, '=');
}

std::string from_base64(std::string_view digits) {
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char digit : digits.substr(0, digits.find_last_not_of('=') + 1)) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) {
      throw Error("its array is not base64: it is damaged, or from an early Polygraphy",
                  "load it and save it again with a current one");
    }
    bits = bits << 6 | static_cast<uint32_t>(value);
    for (count += 6; count >= 8; count -= 8) bytes += static_cast<char>(bits >> (count - 8));
  }
  return bytes;
}

std::vector<NamedTensor> tensors_of(const Json& arrays) {
  std::vector<NamedTensor> tensors;
  for (const auto& [name, entry] : arrays.get_ref<const Json::object_t&>()) {
    const Json& array = entry.contains("values") ? entry.at("values") : entry;
    try {
      if (array.contains("tensor")) {
        throw Error("it is a PyTorch tensor, which only Python can read",
                    "save NumPy arrays instead");
      }
      tensors.push_back(
          {name, decode_npy(from_base64(array.at("array").get_ref<const std::string&>()))});
    } catch (const Error& error) {
      throw error.within(text("\"{}\"", name));
    }
  }
  return tensors;
}

Iterations iterations_of(const Json& file, Side side) {
  const Side held = file.contains("lst") ? Side::Output : Side::Input;
  Iterations iterations;
  if (held == Side::Input) {
    for (const Json& feed : file.get_ref<const Json::array_t&>()) {
      iterations.push_back(tensors_of(feed));
    }
  } else {
    for (const Json& runner : file.at("lst")) {
      for (const Json& run : runner.at(1)) iterations.push_back(tensors_of(run.at("outputs")));
    }
  }
  if (held != side || iterations.empty()) {
    throw Error(held != side ? text("it holds {}s, not {}s", held, side) : "it holds no iteration",
                text("name the file that --save-{}s wrote", side));
  }
  return iterations;
}

Json json_of(const std::vector<NamedTensor>& tensors, Side side) {
  Json arrays = Json::object();
  for (const auto& [name, tensor] : tensors) {
    std::string npy = npy_header(tensor);
    npy.append(tensor.elements<char>().begin(), tensor.elements<char>().end());
    const Json array{{"array", to_base64(npy)}, {kClass, "ndarray"}};
    arrays[name] = side == Side::Input ? array : Json{{"values", array}, {kClass, "LazyArray"}};
  }
  if (side == Side::Input) return arrays;
  return {{"outputs", arrays},
          {"runtime", nullptr},
          {"runner_name", kRunner},
          {kClass, "IterationResult"}};
}

}  // namespace

Iterations read_polygraphy(const std::string& path, Side side) {
  const MappedFile file = map_text(path, "tensor file");
  try {
    return iterations_of(Json::parse(file.contents()), side);
  } catch (const Json::exception& error) {
    const auto* syntax = dynamic_cast<const Json::parse_error*>(&error);
    throw Error(
        text("\"{}\" is not a Polygraphy file of {}s: {}", path, side,
             syntax != nullptr ? text("its JSON is damaged or cut short at byte {}", syntax->byte)
                               : "it is JSON of another kind, such as plain lists of numbers"),
        text("write one with `polygraphy run --save-{}s`, or use a .npz file", side));
  } catch (const Error& error) {
    throw error.within(text("\"{}\"", path));
  }
}

void write_polygraphy(const std::string& path, Side side, const Iterations& iterations) {
  Json contents = Json::array();
  for (const auto& tensors : iterations) contents.push_back(json_of(tensors, side));
  if (side == Side::Output) {
    contents = {{"lst", Json::array({Json::array({kRunner, contents})})}, {kClass, "RunResults"}};
  }
  AtomicFile file(path);
  try {
    file.write(contents.dump());
  } catch (const Json::type_error&) {
    throw Error(text("cannot write \"{}\": a tensor's name is not UTF-8", path), "use a folder");
  }
  file.commit();
}

}  // namespace tenon
