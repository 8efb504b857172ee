// libFuzzer's entry points. TENON_FUZZ_TARGET names the target.
#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "fuzz/driver/model_mutator.h"
#include "fuzz/targets.h"

namespace {

std::string_view target() {
  static const char* const name = std::getenv("TENON_FUZZ_TARGET");
  return name != nullptr ? name : "";
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tenon::test::try_input(target(), {reinterpret_cast<const char*>(data), size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  if (target() == "model" && seed % 8 != 0) {
    const auto model = tenon::test::mutate_model({reinterpret_cast<char*>(data), size}, seed);
    if (model && model->size() <= room) return std::ranges::copy(*model, data).out - data;
  }
  return LLVMFuzzerMutate(data, size, room);
}
// NOLINTEND(readability-identifier-naming)
