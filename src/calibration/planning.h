// From what a user asks of a build's precision to the plan that the passes follow.
#pragma once

#include <functional>

#include "calibration/trial.h"

namespace tenon {

/// The front half of a build as a user asks for it. If `plan` is empty, it is made first: that
/// calibrates, reads or writes the cache, and bounds the error, as far as the request says.
/// The bench's device is used only if the request has data. `release` may be empty; it is called to
/// free the model as soon as that is imported, unless `measure_error` will need it.
PortableEngine make_requested(Workbench bench, const PrecisionRequest& request,
                              std::optional<PrecisionPlan>& plan,
                              const std::function<void()>& release);

/// By name, those that the request changes.
std::map<std::string, DType> requested_input_types(const OnnxModel& model,
                                                   const PrecisionRequest& request);

/// The error of an engine that was built with the bench's options. If it cannot run here, or not at
/// the shapes of the data, an engine with the same plan stands in, and a note says so.
/// Warns of an error that is infinite, or above the request's bound.
SampleError measure_error(const Workbench& bench, const PrecisionRequest& request,
                          const std::shared_ptr<const Engine>& engine, bool can_run);

}  // namespace tenon
