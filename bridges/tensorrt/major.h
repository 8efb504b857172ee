// The part of the bridge that is compiled against one major version's headers, as the rest sees it.
#pragma once

#include <memory>
#include <tenon/call.hpp>
#include <tenon/shapes.hpp>

#include "tensorrt/libraries.h"

namespace trt_bridge {

/// Lists a node's shape inputs, for an IPluginV3.
inline constexpr const char* kShapeInputs = "tensorrt_plugin_shape_input_indices";

struct Creator {
  struct Field {
    std::string name;
    /// TENON_ATTRIBUTE_INTS, TENON_ATTRIBUTE_FLOATS, or 0 for one that holds no numbers.
    int32_t kind = 0;
    int32_t length = 0;
  };

  /// An IPluginCreator or an IPluginCreatorV3One. They are the same in both versions.
  void* object = nullptr;
  bool is_v3 = false;
  std::string name;
  std::string version;
  std::string space;
  std::vector<Field> fields;
  /// From dlopen.
  void* library = nullptr;
};

/// A library may show its version only in the first plugin that it makes.
struct OtherMajor : std::runtime_error {
  explicit OtherMajor(int major)
      : std::runtime_error("it makes plugins for TensorRT " + std::to_string(major)),
        major(major) {}
  int major;
};

/// One node in one context.
class Runner {
 public:
  virtual ~Runner() = default;
  virtual size_t workspace(const tenon::Call& call) = 0;
  virtual void run(const tenon::Call& call) = 0;
};

struct Major {
  /// Of the headers: major, minor, patch and build.
  int version[4];
  /// Gives its IPluginRegistry.
  void* (*registry)();
  /// Of a library from dlopen, however it registers them.
  std::vector<Creator> (*creators_of)(void* library);

  // The functions of a kernel operator. They may throw OtherMajor.
  void (*declare_outputs)(const Creator&, const tenon::Shapes&);
  bool (*supports)(const Creator&, const tenon::Call&);
  std::string (*save)(const Creator&, const tenon::Call&);
  std::shared_ptr<Runner> (*start)(const Creator&, const tenon::Call&);
};

/// Those for which the bridge has been built, oldest first.
const std::vector<const Major*>& majors();
/// Null if it has not been built for that one.
const Major* find_major(int major);

/// The version that a library links against, or has shown in its use of the registry. 0 if neither.
int major_of(Library library);
/// Says that the library has registered what it is going to.
void note_loaded(Library library);

}  // namespace trt_bridge
