// Runs a compiled plan on a stream of its own, through CUDA graphs where it can.
#pragma once

#include "backends/cuda/selection.h"

namespace tenon::cuda {

struct Compiled {
  Gpu gpu;
  Weights weights;
  std::vector<Step> steps;
  Bindings typical;
  std::vector<std::string> faults;
};

std::unique_ptr<Queue> make_queue(const Compiled& compiled);

}  // namespace tenon::cuda
