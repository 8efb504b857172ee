// Finds the bridge that hosts a library written for another runtime.
#pragma once

#include <functional>

#include "plugin/library.h"
#include "tenon/plugin.h"

namespace tenon {

/// Provides what the library with these contents will ask the loader for: a bridge's symbols, and
/// stand-ins for TensorRT's libraries.
void prepare_bridge(std::string_view contents);

/// What stands in for `tenon_plugin` in a library that lacks it. Throws if no bridge takes it.
std::function<uint32_t(TenonHost*)> bridged_entry(const Library& library);

}  // namespace tenon
