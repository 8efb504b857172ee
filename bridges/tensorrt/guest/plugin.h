// A Tenon plugin's operator as an IPluginV3. Each node runs as a Tenon engine of its own.
#pragma once

#include <NvInferRuntime.h>

#include <functional>

#include "guest/lone_node.h"

namespace trt_guest {

/// `signature` and `version` must outlast it. Throws for a field that the operator lacks.
nvinfer1::IPluginV3* make_plugin(const guest::Signature& signature, const char* version,
                                 const char* name, const nvinfer1::PluginFieldCollection* fields);

/// Gives 0, or logs what `work` throws as an error of `subject` and gives -1.
int32_t guarded(const std::string& subject, const std::function<void()>& work) noexcept;

}  // namespace trt_guest
