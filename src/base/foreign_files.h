// Recognises other runtimes' files, which several readers are given by mistake.
#pragma once

#include <string_view>

namespace tenon {

inline bool is_tensorrt_engine(std::string_view contents) {
  return contents.starts_with("ftrt") || contents.starts_with("ptrt");
}

}  // namespace tenon
