// Spreads a sequence of steps over a few lanes, so that independent ones can run side by side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenon {

/// The addresses from `begin` to before `end`.
struct Access {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  bool writes = false;
};

struct Placement {
  size_t lane = 0;
  /// Steps on other lanes that must end first.
  std::vector<size_t> after;
};

/// Each lane runs its steps in order. Any two steps of which one writes what the other touches then
/// keep their order too. A chain of steps stays on lane 0.
std::vector<Placement> place_branches(const std::vector<std::vector<Access>>& steps, size_t lanes);

}  // namespace tenon
