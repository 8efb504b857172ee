// The functions of libnvinfer that plugin libraries call. Each answers in its caller's version.
#include <array>
#include <atomic>
#include <map>
#include <mutex>

#include "tensorrt/logger.h"
#include "tensorrt/major.h"

namespace nvinfer1_10::host {
extern const trt_bridge::Major kMajor;
}
namespace nvinfer1_11::host {
extern const trt_bridge::Major kMajor;
}

namespace trt_bridge {
namespace {

/// What one library takes for the IPluginRegistry. Versions 10 and 11 have their functions in other
/// slots, so where the library names no libnvinfer, the first slot that it calls tells its version.
/// Calls go on to that version's registry, or nowhere if the bridge has none.
struct RegistryFront {
  /// No function takes more than three words, or gives more than one.
  using Slot = void* (*)(void* self, void*, void*, void*);
  static constexpr size_t kSlots = 19;

  /// 8 to 11 register and find creators in 11. 12 and 13 do so in 10, while the library loads; in
  /// 11 they share resources, which plugins do later. 3 and 4 are 10's destructors, which no
  /// library calls.
  int major_that_calls(size_t slot) const {
    if (slot == 3 || slot == 4) return 11;
    return slot >= 8 && slot <= (is_loaded ? 13 : 11) ? 11 : 10;
  }

  template <size_t kSlot>
  static void* forward(void* self, void* a, void* b, void* c) {
    auto& front = *static_cast<RegistryFront*>(self);
    if (front.major == 0) front.major = front.major_that_calls(kSlot);
    const Major* host = find_major(front.major);
    if (host == nullptr) return nullptr;
    void* registry = host->registry();
    return (*static_cast<Slot* const*>(registry))[kSlot](registry, a, b, c);
  }

  template <size_t... kIndices>
  static const Slot* make_table(std::index_sequence<kIndices...> /*all*/) {
    static constexpr std::array<Slot, kSlots> kTable{forward<kIndices>...};
    return kTable.data();
  }

  const Slot* table = make_table(std::make_index_sequence<kSlots>());
  std::atomic<int> major = 0;
  std::atomic<bool> is_loaded = false;
};

RegistryFront& front_of(Library library) {
  // Never destroyed: libraries call the registry while the process ends.
  static auto& fronts = *new std::map<Library, RegistryFront>;
  static std::mutex mutex;
  // The loader has a lock of its own, which a library's initializers hold when they come here.
  const int linked = library != nullptr ? linked_major(library) : 0;
  if (library != nullptr) pin(library);
  const std::scoped_lock lock(mutex);
  RegistryFront& front = fronts[library];
  if (linked != 0) front.major = linked;
  return front;
}

const int* version_for(const void* caller) {
  const Major* own = find_major(front_of(library_at(caller)).major);
  return (own != nullptr ? own : majors().back())->version;
}

}  // namespace

const std::vector<const Major*>& majors() {
  static const auto& all = *new std::vector<const Major*>{
#ifdef TENON_TENSORRT_10
      &nvinfer1_10::host::kMajor,
#endif
#ifdef TENON_TENSORRT_11
      &nvinfer1_11::host::kMajor,
#endif
  };
  return all;
}

const Major* find_major(int major) {
  for (const Major* candidate : majors()) {
    if (candidate->version[0] == major) return candidate;
  }
  return nullptr;
}

int major_of(Library library) {
  for (const Library part : with_dependencies(library)) {
    if (const int major = front_of(part).major) return major;
  }
  return 0;
}

void note_loaded(Library library) {
  for (const Library part : with_dependencies(library)) front_of(part).is_loaded = true;
}

}  // namespace trt_bridge

// NOLINTBEGIN(readability-identifier-naming): TensorRT's names.
using trt_bridge::version_for;
extern "C" {

void* getPluginRegistry() noexcept {
  return &trt_bridge::front_of(trt_bridge::library_at(__builtin_return_address(0)));
}
void* getBuilderPluginRegistry(int32_t /*capability*/) noexcept {
  return &trt_bridge::front_of(trt_bridge::library_at(__builtin_return_address(0)));
}
void* getLogger() noexcept { return trt_bridge::logger(); }

int32_t getInferLibVersion() noexcept {
  const int* version = version_for(__builtin_return_address(0));
  return version[0] * 10000 + version[1] * 100 + version[2];
}
int32_t getInferLibMajorVersion() noexcept { return version_for(__builtin_return_address(0))[0]; }
int32_t getInferLibMinorVersion() noexcept { return version_for(__builtin_return_address(0))[1]; }
int32_t getInferLibPatchVersion() noexcept { return version_for(__builtin_return_address(0))[2]; }
int32_t getInferLibBuildVersion() noexcept { return version_for(__builtin_return_address(0))[3]; }
}
// NOLINTEND(readability-identifier-naming)
