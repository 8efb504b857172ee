#include "backends/cuda/codegen/device_files.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tenon::cuda {
namespace {

struct DeviceFile {
  std::string_view name;
  std::string_view code;
};

constexpr auto kFiles = std::to_array<DeviceFile>({
#include "device_files.inc"
});

}  // namespace

std::string device_files(std::initializer_list<std::string_view> names) {
  std::string code;
  for (const std::string_view name : names) {
    const auto* const file = std::ranges::find(kFiles, name, &DeviceFile::name);
    TENON_ASSERT(file != kFiles.end());
    code += file->code;
  }
  return code;
}

}  // namespace tenon::cuda
