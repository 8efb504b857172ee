// Where the command's tensors come from and go to. A source or destination goes by its form:
// a folder of input_N.pb or output_N.pb files, FILE.npz, or NAME=FILE.npy (.bin, .pb).
#pragma once

#include <string>
#include <vector>

#include "engine/ports.h"

namespace tenon {

enum class Side : uint8_t { Input, Output };

/// "input" or "output".
std::string_view to_string(Side side);

/// Every name in the result is that of one of `ports`; types and shapes are the caller's to check.
/// A raw file has the shape in `shapes`, or else the one that its port and its size leave.
std::vector<NamedTensor> read_tensors(const std::vector<std::string>& sources, Side side,
                                      const std::vector<PortInfo>& ports,
                                      const NamedShapes& shapes = {});

/// Writes nothing unless every destination has a known form and name. Creates folders.
void write_tensors(const std::vector<std::string>& destinations, Side side,
                   const std::vector<NamedTensor>& tensors);

/// Whether `source` is a folder with numbered files of this side.
bool holds_tensors(const std::string& source, Side side);

}  // namespace tenon
