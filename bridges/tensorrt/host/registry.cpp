#include "tensorrt/host/registry.h"

#include <dlfcn.h>

#include <algorithm>
#include <map>

#include "tensorrt/host/plugin.h"

namespace nvinfer1::host {
namespace {

using trt_bridge::Creator;
using trt_bridge::Library;

std::string copied(const char* string) { return string != nullptr ? string : ""; }

/// Where TensorRT 8 and 9 have getTensorRTVersion, later versions have getAPILanguage. 0 for those.
int old_major_of(const IPluginCreatorInterface& creator) {
  return static_cast<int>(creator.getAPILanguage()) / 1000;
}

/// What a creator is found by. Its `object` is null if it is of a kind that cannot be hosted.
Creator identify(IPluginCreatorInterface& given) {
  const auto read = [](auto* creator, bool is_v3) {
    return Creator{creator, is_v3, copied(creator->getPluginName()),
                   copied(creator->getPluginVersion()), copied(creator->getPluginNamespace())};
  };
  if (old_major_of(given) != 0) return {};
  const std::string kind = copied(given.getInterfaceInfo().kind);
  if (kind == "PLUGIN CREATOR_V1") return read(static_cast<IPluginCreator*>(&given), false);
  if (kind == "PLUGIN CREATOR_V3ONE") return read(static_cast<IPluginCreatorV3One*>(&given), true);
  return {};
}

struct Entry {
  IPluginCreatorInterface* given;
  Creator creator;
  /// That of its code.
  Library library;

  bool is(const std::string& name, const std::string& version, const std::string& space) const {
    return creator.name == name && creator.version == version && creator.space == space;
  }
};

Entry entry_of(IPluginCreatorInterface& given) {
  return {&given, identify(given), trt_bridge::library_at(*reinterpret_cast<void**>(&given))};
}

/// A header that registers a creator does so for each file that includes it, and the first counts.
/// Two libraries may have one name, since they may be loaded for different engines.
bool add_new(std::vector<Entry>& entries, Entry added) {
  const Creator& creator = added.creator;
  for (const Entry& entry : entries) {
    if (entry.library == added.library && entry.is(creator.name, creator.version, creator.space)) {
      return false;
    }
  }
  entries.push_back(std::move(added));
  return true;
}

class Registry : public IPluginRegistry {
 public:
  bool registerCreator(IPluginCreatorInterface& creator, const char* space) noexcept override {
    Entry entry = entry_of(creator);
    entry.creator.space = copied(space);
    const std::scoped_lock lock(mutex_);
    return add_new(entries_, std::move(entry));
  }

  bool deregisterCreator(const IPluginCreatorInterface& creator) noexcept override {
    const std::scoped_lock lock(mutex_);
    return std::erase_if(entries_, [&](const Entry& entry) { return entry.given == &creator; }) !=
           0;
  }

  IPluginCreatorInterface* const* getAllCreators(int32_t* count) const noexcept override {
    return list<IPluginCreatorInterface>(count);
  }
#if NV_TENSORRT_VERSION >= 101000
  IPluginCreatorInterface* const* getAllCreatorsRecursive(int32_t* count) noexcept override {
    return getAllCreators(count);
  }
#endif

  IPluginCreatorInterface* getCreator(const char* name, const char* version,
                                      const char* space) noexcept override {
    for (const Entry& entry : entries()) {
      if (entry.is(copied(name), copied(version), copied(space))) return entry.given;
    }
    return nullptr;
  }

#if NV_TENSORRT_MAJOR == 10
  bool registerCreator(IPluginCreator& creator, const char* space) noexcept override {
    return registerCreator(static_cast<IPluginCreatorInterface&>(creator), space);
  }
  bool deregisterCreator(const IPluginCreator& creator) noexcept override {
    return deregisterCreator(static_cast<const IPluginCreatorInterface&>(creator));
  }
  IPluginCreator* const* getPluginCreatorList(int32_t* count) const noexcept override {
    return list<IPluginCreator>(count);
  }
  IPluginCreator* getPluginCreator(const char* name, const char* version,
                                   const char* space) noexcept override {
    IPluginCreatorInterface* found = getCreator(name, version, space);
    return found == nullptr || identify(*found).is_v3 ? nullptr
                                                      : static_cast<IPluginCreator*>(found);
  }
#endif

  IPluginResource* acquirePluginResource(const char* key,
                                         IPluginResource* given) noexcept override {
    const std::scoped_lock lock(resource_mutex_);
    Shared& shared = resources_[copied(key)];
    if (shared.users == 0 && given != nullptr) shared.resource.reset(given->clone());
    if (shared.resource) ++shared.users;
    return shared.resource.get();
  }

  int32_t releasePluginResource(const char* key) noexcept override {
    const std::scoped_lock lock(resource_mutex_);
    Shared& shared = resources_[copied(key)];
    if (shared.users == 0) return -1;
    if (--shared.users != 0) return 0;
    return std::unique_ptr(std::move(shared.resource))->release();
  }

  void setErrorRecorder(IErrorRecorder* recorder) noexcept override { recorder_ = recorder; }
  IErrorRecorder* getErrorRecorder() const noexcept override { return recorder_; }
  bool isParentSearchEnabled() const override { return searches_parent_; }
  void setParentSearchEnabled(bool enabled) override { searches_parent_ = enabled; }

  PluginLibraryHandle loadLibrary(const char* path) noexcept override {
    const std::string message = "it cannot load " + copied(path) + ": name that with --plugin";
    static_cast<ILogger*>(trt_bridge::logger())->log(ILogger::Severity::kERROR, message.c_str());
    return nullptr;
  }
  void deregisterLibrary(PluginLibraryHandle /*handle*/) noexcept override {}

  std::vector<Entry> entries() const {
    const std::scoped_lock lock(mutex_);
    return entries_;
  }

 private:
  struct Shared {
    std::unique_ptr<IPluginResource> resource;
    int64_t users = 0;
  };

  /// Valid until this thread asks again.
  template <class Kind>
  Kind* const* list(int32_t* count) const {
    thread_local std::vector<Kind*> listed;
    listed.clear();
    for (const Entry& entry : entries()) {
      if (std::is_same_v<Kind, IPluginCreator> && entry.creator.is_v3) continue;
      listed.push_back(static_cast<Kind*>(entry.given));
    }
    if (count != nullptr) *count = static_cast<int32_t>(listed.size());
    return listed.data();
  }

  mutable std::mutex mutex_;
  std::vector<Entry> entries_;
  /// Apart, since a resource may load a library, and libraries register while they are loaded.
  std::recursive_mutex resource_mutex_;
  std::map<std::string, Shared> resources_;
  IErrorRecorder* recorder_ = nullptr;
  bool searches_parent_ = true;
};

Registry& the_registry() {
  // Never destroyed: libraries call it while the process ends.
  static auto& instance = *new Registry;
  return instance;
}

template <class Function>
Function* exported(void* library, const char* name) {
  return reinterpret_cast<Function*>(::dlsym(library, name));
}

std::vector<Entry> entries_of(void* library) {
  if (auto* set = exported<void(void*)>(library, "setLoggerFinder"))
    set(trt_bridge::logger_finder());
  if (auto* initialize = exported<bool(void*, const char*)>(library, "initLibNvInferPlugins")) {
    if (!initialize(trt_bridge::logger(), ""))
      throw trt_bridge::failure("initLibNvInferPlugins fails");
  }
  std::vector<Entry> found;
  for (const char* name : {"getCreators", "getPluginCreators"}) {
    auto* get = exported<IPluginCreatorInterface* const*(int32_t&)>(library, name);
    int32_t count = 0;
    IPluginCreatorInterface* const* creators = get != nullptr ? get(count) : nullptr;
    for (int32_t i = 0; creators != nullptr && i < count; ++i) {
      add_new(found, entry_of(*require_object(creators[i], name)));
    }
  }
  const auto family = trt_bridge::with_dependencies(trt_bridge::library_of(library));
  for (const Entry& entry : the_registry().entries()) {
    if (std::ranges::count(family, entry.library) != 0) add_new(found, entry);
  }
  return found;
}

int32_t attribute_kind(PluginFieldType type) {
  if (type == PluginFieldType::kINT32 || type == PluginFieldType::kINT64)
    return TENON_ATTRIBUTE_INTS;
  return type == PluginFieldType::kFLOAT32 ? TENON_ATTRIBUTE_FLOATS : 0;
}

}  // namespace

void* registry() { return static_cast<IPluginRegistry*>(&the_registry()); }

std::vector<Creator> creators_of(void* library) {
  std::vector<Creator> creators;
  for (const Entry& entry : entries_of(library)) {
    if (const int major = old_major_of(*entry.given)) throw trt_bridge::OtherMajor(major);
    if (entry.creator.object == nullptr) {
      throw std::runtime_error("it has a creator of the kind \"" +
                               copied(entry.given->getInterfaceInfo().kind) +
                               "\"\n  only IPluginCreator and IPluginCreatorV3One can be hosted");
    }
    Creator& creator = creators.emplace_back(entry.creator);
    creator.library = library;
    const auto lock = lock_creators();
    for (const PluginField& field : bridge::fields_in(declared_fields(creator))) {
      const std::string name = copied(field.name);
      if (name.empty() || std::ranges::count(creator.fields, name, &Creator::Field::name) != 0) {
        continue;
      }
      creator.fields.push_back({name, attribute_kind(field.type), field.length});
    }
  }
  return creators;
}

}  // namespace nvinfer1::host
