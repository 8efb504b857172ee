// inputs/TARGET holds small inputs that would crash that target or hang it, but for some guard.
#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.h"
#include "fuzz/targets.h"

namespace tenon::test {
namespace {

TEST(Fuzz, EachHardInputIsTakenOrRefused) {
  size_t count = 0;
  for (const auto& entry :
       std::filesystem::recursive_directory_iterator(TENON_SOURCE_DIR "/tests/fuzz/inputs")) {
    if (!entry.is_regular_file()) continue;
    const MappedFile file(entry.path(), "input");
    const std::string target = entry.path().parent_path().filename();
    EXPECT_NO_THROW(try_input(target, file.contents())) << entry.path();
    ++count;
  }
  EXPECT_GT(count, 0U);
}

}  // namespace
}  // namespace tenon::test
