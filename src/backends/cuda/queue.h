// Runs compiled plans on its own stream or the caller's, through CUDA graphs where it can.
#pragma once

#include "backends/cuda/selection.h"

namespace tenon::cuda {

struct CudaPlan : Plan {
  CudaPlan(std::shared_ptr<const Weights> weights, Bindings typical,
           std::vector<std::string> faults)
      : weights(std::move(weights)), typical(std::move(typical)), faults(std::move(faults)) {}

  std::vector<StepInfo> steps() const override;

  std::shared_ptr<const Weights> weights;
  Bindings typical;
  std::vector<std::string> faults;
  Steps tasks;
  size_t workspace_limit = SIZE_MAX;
};

std::unique_ptr<Queue> make_queue(const Gpu& gpu);

}  // namespace tenon::cuda
