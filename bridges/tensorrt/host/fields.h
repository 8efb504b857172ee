// A plugin's fields: from a node's attributes, and to and from the bytes that an engine keeps.
#pragma once

#include <functional>

#include "tensorrt/fields.h"
#include "tensorrt/major.h"

namespace nvinfer1::host {

using SharedFields = std::shared_ptr<const bridge::Fields>;
using AttributeFinder = std::function<const TenonAttribute*(const char* name)>;

/// As TensorRT's ONNX parser gives them: only those that the creator declares, each in the type of
/// its attribute, with integers as int32.
SharedFields fields_for(const trt_bridge::Creator& creator, const AttributeFinder& find);

/// For each attribute that the plugin does not get, and each field that it gets otherwise than its
/// creator declares, or not at all.
void warn_of_fields(const trt_bridge::Creator& creator, const tenon::Call& call);

const PluginFieldCollection* declared_fields(const trt_bridge::Creator& creator);

std::string encode_fields(const PluginFieldCollection* fields);
SharedFields decode_fields(std::string_view bytes);

}  // namespace nvinfer1::host
