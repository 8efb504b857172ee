#include "plugin/bridges.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "plugin/elf_file.h"

namespace tenon {
namespace {

struct Bridge {
  std::string_view file;
  std::string_view runtime;
};

constexpr Bridge kOrtBridge{"libtenon_ort_bridge.so", "ONNX Runtime"};
constexpr Bridge kTensorRtBridge{"libtenon_trt_bridge.so", "TensorRT"};

/// Never closed: a hosted library may call it while it is being unloaded.
void* open_bridge(const Bridge& bridge, int scope) {
  const std::string path = beside_runtime(bridge.file);
  if (void* handle = ::dlopen(path.c_str(), RTLD_NOW | scope)) return handle;
  throw Error(text("it is for {}, and the bridge for that cannot be loaded: {}", bridge.runtime,
                   ::dlerror()),  // NOLINT(*-mt-unsafe)
              text("deploy that file too, or build Tenon with {}'s headers", bridge.runtime));
}

bool is_tensorrt_library(std::string_view name) {
  return name.starts_with("libnvinfer") || name.starts_with("libnvonnxparser") ||
         name.starts_with("libnvparsers");
}

bool is_tensorrt_function(std::string_view name) {
  return name == "getPluginRegistry" || name == "getBuilderPluginRegistry" || name == "getLogger" ||
         name.starts_with("getInferLib");
}

/// Its plugins' classes show even if it registers none of them.
bool mentions_tensorrt(const Library& library) {
  link_map* loaded = nullptr;
  if (::dlinfo(library.get(), RTLD_DI_LINKMAP, static_cast<void*>(&loaded)) != 0) return false;
  const MappedFile file(loaded->l_name, "plugin");
  const Linkage linkage = linkage_of(file.contents());
  return std::ranges::any_of(linkage.libraries, is_tensorrt_library) ||
         std::ranges::count(linkage.imports, "getPluginRegistry") != 0 ||
         file.contents().find("N8nvinfer1") != std::string_view::npos;
}

}  // namespace

void prepare_bridge(std::string_view contents) {
  const Linkage linkage = linkage_of(contents);
  const auto exports = [&](const char* symbol) {
    return std::ranges::count(linkage.exports, symbol) != 0;
  };
  const bool is_for_ort = exports("RegisterCustomOps");
  if (is_for_ort && std::ranges::count(linkage.imports, "OrtGetApiBase") != 0 &&
      ::dlsym(RTLD_DEFAULT, "OrtGetApiBase") == nullptr) {
    open_bridge(kOrtBridge, RTLD_GLOBAL);
  }
  // Such a library may be a true user of TensorRT.
  if (is_for_ort || exports("tenon_plugin")) return;
  if (std::ranges::any_of(linkage.imports, is_tensorrt_function)) {
    open_bridge(kTensorRtBridge, RTLD_GLOBAL);
  }
  for (const std::string& name : linkage.libraries) {
    if (!is_tensorrt_library(name) || ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) {
      continue;
    }
    // The bridge has the functions, so a stand-in needs only the name. It stays for good.
    const Library stand_in = open_library_in_memory(name, empty_library(name));
    ::dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  }
}

std::function<uint32_t(TenonHost*)> bridged_entry(const Library& library) {
  const auto exports = [&](const char* symbol) {
    return ::dlsym(library.get(), symbol) != nullptr;
  };
  const bool is_for_ort = exports("RegisterCustomOps");
  if (!is_for_ort && !exports("getCreators") && !exports("getPluginCreators") &&
      !exports("initLibNvInferPlugins") && !mentions_tensorrt(library)) {
    throw Error("it has no entry point `tenon_plugin`, so it is not a Tenon plugin",
                "define the operator with TENON_FORMULA or TENON_KERNEL from <tenon/plugin.hpp>");
  }
  void* entry =
      ::dlsym(open_bridge(is_for_ort ? kOrtBridge : kTensorRtBridge, RTLD_LOCAL), "tenon_bridge");
  TENON_ASSERT(entry != nullptr);
  return [entry, library](TenonHost* host) {
    return reinterpret_cast<decltype(&tenon_bridge)>(entry)(host, library.get());
  };
}

}  // namespace tenon
