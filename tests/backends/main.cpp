// One suite for every backend: `backends_test --device=cuda` runs it on the GPU.
#include <iostream>

#include "backends/model.h"
#include "base/error.h"

namespace tenon::test {
namespace {

Device device;

}  // namespace

const Device& device_under_test() { return device; }

}  // namespace tenon::test

int main(int count, char** arguments) {
  constexpr int kSkipped = 77;
  constexpr std::string_view kFlag = "--device=";
  ::testing::InitGoogleTest(&count, arguments);
  const std::string_view flag = count == 2 ? arguments[1] : "--device=cpu";
  if (count > 2 || !flag.starts_with(kFlag)) {
    std::cerr << "usage: backends_test [--device=cpu|cuda[:N]] [GoogleTest's flags]\n";
    return 2;
  }
  const tenon::DeviceRequest request = tenon::parse_device(flag.substr(kFlag.size()));
  try {
    tenon::test::device = tenon::open_device(request);
  } catch (const tenon::Error& error) {
    std::cout << "skipped: " << error.what() << '\n';
    return request.kind == tenon::DeviceKind::Cuda ? kSkipped : 1;
  }
  return RUN_ALL_TESTS();
}
