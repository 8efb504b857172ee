// Where the command's tensors come from and go to. A source or destination goes by its form:
// a folder of input_N.pb or output_N.pb files, FILE.npz, NAME=FILE.npy (.bin, .pb), or
// Polygraphy's FILE.json. FILE.json#K is iteration K of such a file.
#pragma once

#include <string>
#include <vector>

#include "base/reporter.h"
#include "engine/ports.h"

namespace tenon {

enum class Side : uint8_t { Input, Output };

/// The tensors of several runs.
using Iterations = std::vector<std::vector<NamedTensor>>;

/// "input" or "output".
std::string_view to_string(Side side);

/// Every name in the result is that of one of `ports`; types and shapes are the caller's to check.
/// A raw file has the shape in `shapes`, or else the one that its port and its size leave.
/// Where the size decides, `reporter` gets a note.
std::vector<NamedTensor> read_tensors(const std::vector<std::string>& sources, Side side,
                                      const std::vector<PortInfo>& ports,
                                      const NamedShapes& shapes = {},
                                      Reporter& reporter = Reporter::silent());

/// `sources` once for each iteration of the Polygraphy file among them, and else just once.
std::vector<std::vector<std::string>> split_iterations(const std::vector<std::string>& sources,
                                                       Side side);

/// Writes nothing unless every destination has a known form and name. Creates folders.
void write_tensors(const std::vector<std::string>& destinations, Side side,
                   const std::vector<NamedTensor>& tensors);
/// Only Polygraphy's files can hold more than one.
void write_iterations(const std::vector<std::string>& destinations, Side side,
                      const Iterations& iterations);

/// Whether `source` is a folder with numbered files of this side.
bool holds_tensors(const std::string& source, Side side);

}  // namespace tenon
