#include "fuzz/targets.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "builder/builder.h"
#include "calibration/cache.h"
#include "engine/engine.h"
#include "engine/engine_file.h"
#include "engine/sections.h"
#include "io/npy.h"
#include "io/npz.h"
#include "io/polygraphy.h"
#include "io/shape_spec.h"
#include "ir/text.h"
#include "ir/verify.h"

namespace tenon::test {
namespace {

/// For parsers that take a path.
struct Scratch {
  explicit Scratch(std::string_view bytes) { std::ofstream(path, std::ios::binary) << bytes; }
  ~Scratch() { ::unlink(path.c_str()); }

  std::string path = std::filesystem::temp_directory_path() / text("tenon-fuzz-{}", ::getpid());
};

/// What a parser has taken must be fit for all later code, so a refusal there is a finding.
template <class Work>
void insist(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    throw Error(error.what(), {}, Fault::Internal);
  }
}

void insist_on_round_trip(const Graph& graph) {
  insist([&] {
    verify(graph);
    std::vector<Tensor> weights;
    const std::string printed = print_graph(graph, &weights);
    parse_graph(printed, weights);
  });
}

/// Checksums would stop every mutation. So an input may also be sections, each after a mark and its
/// name in 8 bytes, which are put into a sound container. scripts/fuzz_seeds.py writes such inputs.
void engine(std::string_view bytes) {
  constexpr std::string_view kMark = "\n@section ";
  constexpr size_t kNameBytes = 8;
  std::string file;
  if (bytes.starts_with(kMark)) {
    std::vector<Section> sections;
    while (bytes.size() >= kMark.size() + kNameBytes) {
      const std::string_view name = bytes.substr(kMark.size(), kNameBytes);
      bytes.remove_prefix(kMark.size() + kNameBytes);
      const std::string_view contents = bytes.substr(0, bytes.find(kMark));
      bytes.remove_prefix(contents.size());
      sections.push_back({name.substr(0, name.find('\0')), {contents}});
    }
    write_sections(sections, [&](std::string_view piece) { file += piece; });
    bytes = file;
  }
  std::vector<EmbeddedLibrary> embedded;
  const EngineContents contents = deserialize_engine(bytes, &embedded);
  insist([&] { deserialize_engine(serialize_engine(contents, embedded)); });
}

void graph(std::string_view bytes) {
  const Graph parsed = parse_graph(bytes);
  verify(parsed);
  insist_on_round_trip(parsed);
}

void shapes(std::string_view bytes) {
  if (bytes.starts_with('=')) {
    parse_values(bytes.substr(1));
  } else {
    parse_shapes({std::string(bytes)});
  }
}

void arrays(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    read_npz(Scratch(bytes).path);
    return;
  }
  const Tensor tensor = decode_npy(bytes);
  std::string file = npy_header(tensor);
  file.append(tensor.elements<char>().begin(), tensor.elements<char>().end());
  insist([&] { TENON_ASSERT(decode_npy(file) == tensor); });
}

void calibration(std::string_view bytes) {
  static const OnnxModel model(TENON_SOURCE_DIR "/tests/engines/format-1/int8.onnx");
  read_cache(Scratch(bytes).path, model, Reporter::silent());
}

void polygraphy(std::string_view bytes) {
  read_polygraphy(Scratch(bytes).path, bytes.starts_with('[') ? Side::Input : Side::Output);
}

/// Goes on through the compiler, which meets whatever the importer lets pass.
void model(std::string_view bytes) {
  const Scratch file(bytes);
  const OnnxModel read(file.path);
  read.summary();
  PortableEngine portable = make_portable(read, {});
  insist_on_round_trip(portable.graph);
  static const Device cpu = open_device({DeviceKind::Cpu});
  Engine::build(std::move(portable), cpu, {.threads = 1});
}

}  // namespace

void try_input(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> targets{
      {"engine", engine},          {"graph", graph}, {"shapes", shapes},
      {"arrays", arrays},          {"model", model}, {"polygraphy", polygraphy},
      {"calibration", calibration}};
  try {
    targets.at(target)(bytes);
  } catch (const Error& error) {
    if (error.fault() == Fault::Internal) throw;
  }
}

}  // namespace tenon::test
