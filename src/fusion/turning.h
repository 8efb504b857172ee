// Turns a table whose rows a Kernel gathers, so that each row is one run of memory.
#pragma once

#include <optional>

#include "fusion/program.h"

namespace tenon {

struct TurnedTable {
  /// Copies the table to the scratch buffer.
  Kernel turning;
  /// The same work as before, on that copy.
  Kernel gathering;
  Buffer scratch;
};

/// For a normalized Kernel that looks up long rows with a stride, as a deformable convolution does
/// with the channels of a row-major image, and that reads the table several times over at
/// `typical`.
std::optional<TurnedTable> with_turned_table(Kernel kernel, const std::vector<Buffer>& buffers,
                                             BufferId scratch, const Bindings& typical);

}  // namespace tenon
