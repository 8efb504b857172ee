// The files of device/, which the build embeds.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

namespace tenon::cuda {

/// The named files' code, one after the other.
std::string device_files(std::initializer_list<std::string_view> names);

}  // namespace tenon::cuda
