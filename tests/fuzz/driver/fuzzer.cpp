// libFuzzer's entry point. TENON_FUZZ_TARGET names the target.
#include <cstdint>
#include <cstdlib>

#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const target = std::getenv("TENON_FUZZ_TARGET");
  tenon::test::try_input(target != nullptr ? target : "",
                         {reinterpret_cast<const char*>(data), size});
  return 0;
}
