#include "io/tensor_files.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/error.h"
#include "base/extension.h"
#include "base/file.h"
#include "base/foreign_files.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/polygraphy.h"
#include "io/shape_spec.h"
#include "onnx/tensor_file.h"

namespace tenon {
namespace {

namespace fs = std::filesystem;

constexpr const char* kForms =
    "use a folder of .pb files (DIR/), FILE.npz, FILE.json, or NAME=FILE.npy, .bin or .pb";

struct Location {
  enum class Form : uint8_t { Folder, Npz, Json, Npy, Raw, Proto };

  Form form = Form::Folder;
  std::string path;
  /// For the forms that hold one tensor.
  size_t port = 0;
};

bool is_folder(const std::string& path) {
  std::error_code absent;
  return fs::is_directory(path, absent);
}

Location::Form form_of(const std::string& path) {
  using enum Location::Form;
  if (path.ends_with('/') || is_folder(path)) return Folder;
  if (has_extension(path, ".npz")) return Npz;
  if (has_extension(path, ".npy")) return Npy;
  if (has_extension(path, ".bin")) return Raw;
  if (has_extension(path, ".pb")) return Proto;
  if (has_extension(path.substr(0, path.rfind('#')), ".json") || has_extension(path, ".json"))
    return Json;
  throw Error(text("\"{}\" is neither an existing folder nor a known kind of tensor file", path),
              kForms);
}

/// Names and paths may both contain '=', so a port's name is tried before the first '='.
size_t name_length(const std::string& argument, const std::vector<PortInfo>& ports) {
  size_t longest = 0;
  for (const PortInfo& port : ports) {
    if (argument.starts_with(port.name + '=')) longest = std::max(longest, port.name.size());
  }
  std::error_code absent;
  if (longest != 0 || fs::exists(argument, absent)) return longest;
  const size_t equals = argument.find('=');
  return equals == std::string::npos ? 0 : equals;
}

Location locate(const std::string& argument, Side side, const std::vector<PortInfo>& ports) {
  Location location{form_of(argument), argument};
  const size_t length = name_length(argument, ports);
  const std::string name = argument.substr(0, length);
  if (location.form <= Location::Form::Json) {
    if (length == 0 || std::ranges::find(ports, name, &PortInfo::name) == ports.end()) {
      return location;
    }
    throw Error(text("\"{}\": a folder, a .npz or a .json file names its tensors itself", argument),
                text("leave out \"{}=\"", name));
  }
  if (length != 0) {
    return {location.form, argument.substr(length + 1), find_port(ports, name, to_string(side))};
  }
  if (ports.size() != 1) {
    throw Error(text("\"{}\" does not say which of the {} {}s it is", argument, ports.size(), side),
                text("write NAME={}", argument));
  }
  return location;
}

/// The folder's files `input_N.pb` or `output_N.pb`, by N.
std::multimap<size_t, std::string> numbered_files(const std::string& folder, Side side) {
  const std::string prefix = text("{}_", side);
  std::multimap<size_t, std::string> files;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string stem = entry.path().stem();
    if (!has_extension(entry.path().native(), ".pb") || !stem.starts_with(prefix)) continue;
    const std::optional<Ints> number = parse_sizes(stem.substr(prefix.size()), "");
    if (number && !number->empty()) files.emplace(number->front(), entry.path());
  }
  if (error) {
    throw Error(text("cannot open the folder \"{}\": {}", folder, error.message()),
                "check the path and its permissions");
  }
  return files;
}

/// A tensor goes by the name stored in its file and, if it has none, by its number.
std::vector<NamedTensor> read_folder(const std::string& folder, Side side,
                                     const std::vector<PortInfo>& ports) {
  std::vector<NamedTensor> tensors;
  for (const auto& [number, path] : numbered_files(folder, side)) {
    NamedTensor tensor = read_tensor_proto(path);
    if (tensor.name.empty() && number >= ports.size()) {
      throw Error(text("\"{}\" has no place: the model has {} {}(s)", path, ports.size(), side),
                  "the files are numbered from 0, in the model's order");
    }
    if (tensor.name.empty()) tensor.name = ports[number].name;
    tensors.push_back(std::move(tensor));
  }
  if (tensors.empty() && !ports.empty()) {
    throw Error(text("the folder \"{}\" has no {}_N.pb files", folder, side),
                text("name the folder that holds {}_0.pb, such as a test_data_set_0", side));
  }
  return tensors;
}

Ints raw_shape(const PortInfo& port, size_t bytes, const NamedShapes& shapes) {
  if (const auto given = shapes.find(port.name); given != shapes.end()) return given->second;
  Ints shape;
  std::vector<size_t> open_axes;
  for (const PortAxis& axis : port.axes) {
    if (!axis.is_fixed()) open_axes.push_back(shape.size());
    shape.push_back(axis.is_fixed() ? axis.range.min : 1);
  }
  const size_t slice = element_count(shape) * byte_size(port.dtype);
  if (port.has_rank && open_axes.empty()) return shape;
  if (open_axes.size() != 1 || slice == 0 || bytes % slice != 0) {
    throw Error(text("its size, {} bytes, does not settle the shape of \"{}\", a {}", bytes,
                     port.name, describe_type(port)),
                "give the shape with --shapes, or use a .npy file");
  }
  shape[open_axes.front()] = static_cast<int64_t>(bytes / slice);
  return shape;
}

Tensor read_single(const Location& location, const PortInfo& port, const NamedShapes& shapes,
                   Reporter& reporter) {
  if (location.form == Location::Form::Proto) return read_tensor_proto(location.path).tensor;
  // Raw bytes may be any file at all, as for a model that classifies files.
  const bool is_any = location.form != Location::Form::Npy && byte_size(port.dtype) == 1;
  const MappedFile file =
      is_any ? MappedFile(location.path, "tensor file") : map_data(location.path, "tensor file");
  const std::string_view bytes = file.contents();
  try {
    if (location.form == Location::Form::Npy) return decode_npy(bytes);
    Tensor tensor = decode_raw(port.dtype, raw_shape(port, bytes.size(), shapes), bytes);
    if (!shapes.contains(port.name) && !std::ranges::all_of(port.axes, &PortAxis::is_fixed)) {
      reporter.note(text("\"{}\" states no type or shape, so by its size \"{}\" is taken to be {}",
                         location.path, port.name, describe_type(tensor)));
    }
    return tensor;
  } catch (const Error& error) {
    throw error.within(text("\"{}\"", location.path));
  }
}

std::vector<NamedTensor> read_iteration(const std::string& source, Side side) {
  const size_t mark = has_extension(source, ".json") ? std::string::npos : source.rfind('#');
  const std::string path = source.substr(0, mark);
  const Iterations iterations = read_polygraphy(path, side);
  if (mark == std::string::npos && iterations.size() == 1) return iterations.front();
  for (size_t i = 0; i < iterations.size(); ++i) {
    if (source == text("{}#{}", path, i)) return iterations[i];
  }
  throw Error(
      text("\"{}\" holds {} iterations, and one of them is needed", path, iterations.size()),
      text("pick it as in {}#0", path));
}

std::vector<NamedTensor> read_location(const Location& location, Side side,
                                       const std::vector<PortInfo>& ports,
                                       const NamedShapes& shapes, Reporter& reporter) {
  if (location.form == Location::Form::Folder) return read_folder(location.path, side, ports);
  if (location.form == Location::Form::Npz) return read_npz(location.path);
  if (location.form == Location::Form::Json) return read_iteration(location.path, side);
  const PortInfo& port = ports[location.port];
  return {{port.name, read_single(location, port, shapes, reporter)}};
}

void write_folder(const std::string& folder, Side side, const std::vector<NamedTensor>& tensors) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw Error(text("cannot create the folder \"{}\": {}", folder, error.message()),
                "check the path and its permissions");
  }
  for (size_t number = 0; number < tensors.size(); ++number) {
    write_tensor_proto(fs::path(folder) / text("{}_{}.pb", side, number), tensors[number]);
  }
}

void write_single(const Location& location, const NamedTensor& named) {
  if (location.form == Location::Form::Proto) {
    write_tensor_proto(location.path, named);
    return;
  }
  AtomicFile file(location.path);
  if (location.form == Location::Form::Npy) file.write(npy_header(named.tensor));
  file.write(named.tensor.data(), named.tensor.bytes());
  file.commit();
}

}  // namespace

std::string_view to_string(Side side) { return side == Side::Input ? "input" : "output"; }

std::vector<NamedTensor> read_tensors(const std::vector<std::string>& sources, Side side,
                                      const std::vector<PortInfo>& ports, const NamedShapes& shapes,
                                      Reporter& reporter) {
  std::vector<NamedTensor> tensors;
  for (const std::string& source : sources) {
    for (NamedTensor& named :
         read_location(locate(source, side, ports), side, ports, shapes, reporter)) {
      try {
        find_port(ports, named.name, to_string(side));
        if (std::ranges::find(tensors, named.name, &NamedTensor::name) != tensors.end()) {
          throw Error(text("{} \"{}\" is given twice", side, named.name), "give it once");
        }
      } catch (const Error& error) {
        throw error.within(text("\"{}\"", source));
      }
      tensors.push_back(std::move(named));
    }
  }
  return tensors;
}

std::vector<std::vector<std::string>> split_iterations(const std::vector<std::string>& sources,
                                                       Side side) {
  const auto file = std::ranges::find_if(sources, [](const std::string& source) {
    std::error_code absent;
    return has_extension(source, ".json") && fs::is_regular_file(source, absent);
  });
  const size_t count = file == sources.end() ? 1 : read_polygraphy(*file, side).size();
  std::vector split(count, sources);
  for (size_t i = 0; count > 1 && i < count; ++i) {
    split[i][file - sources.begin()] += text("#{}", i);
  }
  return split;
}

void write_tensors(const std::vector<std::string>& destinations, Side side,
                   const std::vector<NamedTensor>& tensors) {
  write_iterations(destinations, side, {tensors});
}

void write_iterations(const std::vector<std::string>& destinations, Side side,
                      const Iterations& iterations) {
  const std::vector<NamedTensor>& tensors = iterations.front();
  std::vector<PortInfo> ports;
  ports.reserve(tensors.size());
  for (const NamedTensor& named : tensors) ports.push_back({named.name});
  std::vector<Location> locations;
  for (const std::string& destination : destinations) {
    const Location location = locate(destination, side, ports);
    if (std::ranges::find(locations, location.path, &Location::path) != locations.end()) {
      throw Error(text("\"{}\" would be written twice", location.path), "name different files");
    }
    if (iterations.size() > 1 && location.form != Location::Form::Json) {
      throw Error(text("\"{}\" cannot hold {} iterations", destination, iterations.size()),
                  "save them to a .json file, or pick one as in --inputs FILE.json#0");
    }
    locations.push_back(location);
  }
  for (const Location& location : locations) {
    if (location.form == Location::Form::Folder) {
      write_folder(location.path, side, tensors);
    } else if (location.form == Location::Form::Npz) {
      write_npz(location.path, tensors);
    } else if (location.form == Location::Form::Json) {
      write_polygraphy(location.path, side, iterations);
    } else {
      write_single(location, tensors[location.port]);
    }
  }
}

bool holds_tensors(const std::string& source, Side side) {
  return is_folder(source) && !numbered_files(source, side).empty();
}

}  // namespace tenon
