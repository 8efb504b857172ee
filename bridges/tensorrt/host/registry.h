// The IPluginRegistry that libraries of one major version share, and the creators that they give.
#pragma once

#include "tensorrt/major.h"

namespace nvinfer1::host {

void* registry();
std::vector<trt_bridge::Creator> creators_of(void* library);

}  // namespace nvinfer1::host
