// The entry point that a plugin's `getCreators` calls: a creator for each of its operators.
#include <tenon/tensorrt.h>

#include <atomic>
#include <deque>
#include <mutex>

#include "guest/signatures.h"
#include "tensorrt/guest/plugin.h"

namespace trt_guest {
namespace {

using namespace nvinfer1;

std::atomic<ILoggerFinder*> logger_finder;

PluginFieldType field_type(int32_t kind) {
  switch (kind) {
    case TENON_ATTRIBUTE_INT:
    case TENON_ATTRIBUTE_INTS:
      return PluginFieldType::kINT32;
    case TENON_ATTRIBUTE_FLOAT:
    case TENON_ATTRIBUTE_FLOATS:
      return PluginFieldType::kFLOAT32;
    case TENON_ATTRIBUTE_STRING:
    case TENON_ATTRIBUTE_STRINGS:
      return PluginFieldType::kCHAR;
    default:
      return PluginFieldType::kUNKNOWN;
  }
}

class Creator : public IPluginCreatorV3One {
 public:
  explicit Creator(guest::Signature signature)
      : signature_(std::move(signature)), version_(std::to_string(signature_.version)) {
    for (const auto& [name, kind] : signature_.kinds) {
      fields_.emplace_back(name.c_str(), nullptr, field_type(kind), 1);
    }
    collection_ = {static_cast<int32_t>(fields_.size()), fields_.data()};
  }

  const char* getPluginName() const noexcept override { return signature_.name.c_str(); }
  const char* getPluginVersion() const noexcept override { return version_.c_str(); }
  /// TensorRT's parser looks here first, whatever the node's domain.
  const char* getPluginNamespace() const noexcept override { return ""; }
  const PluginFieldCollection* getFieldNames() noexcept override { return &collection_; }

  IPluginV3* createPlugin(const char* name, const PluginFieldCollection* fields,
                          TensorRTPhase /*phase*/) noexcept override {
    IPluginV3* plugin = nullptr;
    guarded(signature_.name,
            [&] { plugin = make_plugin(signature_, version_.c_str(), name, fields); });
    return plugin;
  }

 private:
  guest::Signature signature_;
  std::string version_;
  std::vector<PluginField> fields_;
  PluginFieldCollection collection_{};
};

struct Library {
  explicit Library(guest::Entry entry) {
    std::set<std::pair<std::string, int32_t>> names;
    for (const guest::Signature& signature : guest::signatures_of(entry)) {
      if (!names.emplace(signature.name, signature.version).second) {
        throw std::runtime_error("it has " + signature.name +
                                 " in several domains, which TensorRT cannot tell apart");
      }
      listed.push_back(static_cast<IPluginCreatorInterface*>(&creators.emplace_back(signature)));
    }
  }

  std::deque<Creator> creators;
  std::vector<void*> listed;
};

}  // namespace

int32_t guarded(const std::string& subject, const std::function<void()>& work) noexcept {
  try {
    work();
    return 0;
  } catch (const std::exception& error) {
    const std::string message = subject + ": " + error.what();
    ILoggerFinder* finder = logger_finder;
    if (ILogger* logger = finder != nullptr ? finder->findLogger() : nullptr) {
      logger->log(ILogger::Severity::kERROR, message.c_str());
    } else {
      std::fprintf(stderr, "%s\n", message.c_str());
    }
    return -1;
  }
}

}  // namespace trt_guest

void* const* tenon_trt_guest(guest::Entry entry, void* logger_finder, int32_t* count) {
  // Never destroyed, since TensorRT keeps pointers to the creators.
  static auto& libraries = *new std::map<guest::Entry, trt_guest::Library>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (logger_finder != nullptr) {
    trt_guest::logger_finder = static_cast<nvinfer1::ILoggerFinder*>(logger_finder);
  }
  void* const* creators = nullptr;
  *count = 0;
  trt_guest::guarded("a plugin of Tenon's", [&] {
    // What is kept here calls the plugin, so that stays loaded.
    if (Dl_info place{}; ::dladdr(reinterpret_cast<void*>(entry), &place) != 0) {
      ::dlopen(place.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
    }
    const std::vector<void*>& listed = libraries.try_emplace(entry, entry).first->second.listed;
    creators = listed.data();
    *count = static_cast<int32_t>(listed.size());
  });
  return creators;
}
