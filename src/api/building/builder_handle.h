// What the C API's builder handle is.
#pragma once

#include "api/running/handles.h"
#include "builder/builder.h"
#include "builder/profile.h"
#include "calibration/request.h"

struct TenonEngineBuilder {
  std::shared_ptr<tenon::api::Settings> settings;
  /// Without the profiles and the plugins.
  tenon::BuildOptions options;
  tenon::PrecisionRequest lowering;
  std::vector<tenon::ShapeRequest> profiles;
  bool allows_overrides = false;
  bool tunes = true;
  std::string timing_cache;
  size_t workspace_limit = SIZE_MAX;
  /// 0 for the runtime's device.
  int cuda_architecture = 0;
};
