// ONNX models from text, and what importing them says.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "onnx/importer.h"

namespace tenon::test {

/// `graph` is in ONNX's text syntax, without the header or the graph's name.
inline OnnxModel model_of(std::string_view graph, int opset = 18, std::string_view imports = "") {
  const std::string path = text("{}tenon-{}.onnxtxt", ::testing::TempDir(), ::getpid());
  std::ofstream(path) << text("<ir_version: 10, opset_import: [\"\" : {}{}]> model {}", opset,
                              imports, graph);
  const std::shared_ptr<void> removal(nullptr, [&](void*) { std::filesystem::remove(path); });
  return OnnxModel(path);
}

/// Whether `action` throws an error for bad input whose message or remedy contains `wanted`.
template <class Action>
::testing::AssertionResult refuses(Action action, std::string_view wanted) {
  try {
    action();
  } catch (const Error& error) {
    const std::string said = text("{}\n{}", error.what(), error.remedy());
    if (error.fault() == Fault::Input && said.find(wanted) != std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure() << "expected \"" << wanted << "\" in: " << said;
  }
  return ::testing::AssertionFailure() << "nothing was thrown for \"" << wanted << "\"";
}

}  // namespace tenon::test
