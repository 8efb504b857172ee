// The test suite that the `onnx` Python package ships, with one test for each of its cases.
#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "conformance/case.h"
#include "conformance/expected_failures.h"
#include "support/device_main.h"

namespace tenon::test {
namespace {

using std::filesystem::path;

Device device;
/// Such as `node/test_abs`.
std::vector<std::string> case_names;
/// How many of the node tests have passed, in each way.
std::map<std::string, int> passes;

/// Asks the first `python3` on the PATH. Empty if that has no such package.
path find_suite() {
  constexpr const char* kCommand =
      R"(python3 -c 'import importlib.util as u; print(u.find_spec("onnx").origin, end="")')";
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(::popen(kCommand, "r"), ::pclose);
  std::string origin(PATH_MAX, '\0');
  origin.resize(pipe ? std::fread(origin.data(), 1, origin.size(), pipe.get()) : 0);
  return origin.empty() ? path() : path(origin).parent_path() / "backend/test/data";
}

/// Empty if the case passes.
std::string failure_of(Case& subject, const Way& way) {
  try {
    (subject.*way.run)();
    return "";
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::Input) << way.name << ": " << error.what();
    return text("{}\n{}", error.what(), error.remedy());
  }
}

class CaseTest : public ::testing::Test {
 public:
  CaseTest(std::string name, path folder) : name_(std::move(name)), folder_(std::move(folder)) {}

  void TestBody() override {
    Case subject(folder_, device);
    for (const Way& way : kWays) {
      const std::string failure = failure_of(subject, way);
      check(way, failure);
      if (!failure.empty() || !name_.starts_with("node/")) continue;
      ++passes[std::string(way.name)];
      if (way.name == "saved" && !subject.used_the_host()) ++passes["saved, all on the device"];
    }
  }

 private:
  void check(const Way& way, const std::string& failure) const {
    const auto& list = expected_failures();
    const auto listed = std::ranges::find_if(list, [&](const ExpectedFailure& entry) {
      return entry.matches(name_) && std::ranges::count(entry.ways, way.name) != 0;
    });
    const std::string subject = text("{} ({})", name_, way.name);
    if (listed == list.end()) {
      if (!failure.empty()) ADD_FAILURE() << subject << " fails: " << failure;
    } else if (failure.empty()) {
      ADD_FAILURE() << subject << " passes, but expected_failures.txt lists it: " << listed->reason;
    } else if (failure.find(listed->error) == std::string::npos) {
      ADD_FAILURE() << subject << " should fail with \"" << listed->error << "\", not: " << failure;
    }
  }

  std::string name_;
  path folder_;
};

void register_cases(const path& suite) {
  for (const char* set : {"node", "pytorch-converted", "pytorch-operator", "simple"}) {
    const std::set<path> folders(std::filesystem::directory_iterator(suite / set), {});
    std::string group = set;
    std::ranges::replace(group, '-', '_');  // In a filter, a dash starts the exclusions.
    for (const path& folder : folders) {
      if (!exists(folder / "model.onnx")) continue;
      const std::string name = text("{}/{}", set, folder.filename());
      case_names.push_back(name);
      ::testing::RegisterTest(group.c_str(), folder.filename().c_str(), nullptr, nullptr, __FILE__,
                              __LINE__, [=] { return new CaseTest(name, folder); });
    }
  }
}

TEST(ExpectedFailures, NameOnlyCasesAndWaysThatExist) {
  for (const ExpectedFailure& entry : expected_failures()) {
    EXPECT_TRUE(std::ranges::any_of(case_names, [&](const auto& name) {
      return entry.matches(name);
    })) << entry.pattern;
    for (const std::string& way : entry.ways) {
      EXPECT_EQ(std::ranges::count(kWays, way, &Way::name), 1) << way;
    }
  }
}

}  // namespace
}  // namespace tenon::test

int main(int count, char** arguments) {
  const std::filesystem::path suite = tenon::test::find_suite();
  if (!exists(suite)) {
    std::cerr << "the cases are in the `onnx` package, which the python3 on the PATH lacks\n"
                 "  run this through ./dev exec, or install it: python3 -m pip install onnx\n";
    return 1;
  }
  tenon::test::register_cases(suite);
  GTEST_FLAG_SET(brief, true);
  const int status = tenon::test::run_on_device(count, arguments, tenon::test::device);
  for (const auto& [way, passed] : tenon::test::passes) {
    std::cout << passed << " node tests passed: " << way << '\n';
  }
  return status;
}
