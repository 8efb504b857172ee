#include "verify/lone_node.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "builder/builder.h"
#include "engine/context.h"
#include "engine/engine_file.h"
#include "engine/timing.h"
#include "onnx/node_model.h"
#include "plugin/abi.h"

namespace tenon {
namespace {

class TemporaryFile {
 public:
  TemporaryFile() : path_(std::filesystem::temp_directory_path() / "tenon-check-XXXXXX") {
    const int descriptor = ::mkstemp(path_.data());
    if (descriptor < 0) {
      throw Error(text("cannot create \"{}\"", path_), "set TMPDIR to a folder that is writable");
    }
    ::close(descriptor);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { ::unlink(path_.c_str()); }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

Tensors unnamed(const std::vector<NamedTensor>& named) {
  Tensors tensors(named.size());
  std::ranges::transform(named, tensors.begin(), &NamedTensor::tensor);
  return tensors;
}

}  // namespace

LoneNode::LoneNode(const PluginRegistry& plugins, const PluginOperator& plugin, PluginCase tried,
                   CaseData data, size_t output_count)
    : plugins_(plugins),
      plugin_(plugin),
      tried_(std::move(tried)),
      data_(std::move(data)),
      output_count_(output_count) {}

void LoneNode::write(const std::string& path, bool dynamic) const {
  const std::string domain = plugin_.domain == PluginOperator::kAnyDomain ? "any" : plugin_.domain;
  NodeModel node{domain, plugin_.name, plugin_.version, {}, tried_.settings, output_count_};
  if (plugin_.kernels && !plugin_.kernels->version_name.empty()) {
    node.settings.push_back(
        setting_of("plugin_version", TENON_ATTRIBUTE_STRING, {plugin_.kernels->version_name}));
  }
  const std::vector<size_t> with_rows = inputs_with_rows(plugin_, tried_);
  for (size_t i = 0; i < data_.size(); ++i) {
    std::optional<NodeModel::Input>& input = node.inputs.emplace_back();
    if (const std::optional<Tensor>& given = data_[i]) {
      input = {*given, is_shape_input(plugin_, i),
               dynamic && std::ranges::count(with_rows, i) != 0};
    }
  }
  write_model(path, node);
}

std::vector<NamedTensor> LoneNode::inputs() const {
  std::vector<NamedTensor> named;
  for (size_t i = 0; i < data_.size(); ++i) {
    const std::optional<Tensor>& given = data_[i];
    if (given && !is_shape_input(plugin_, i)) named.push_back({text("x{}", i), *given});
  }
  return named;
}

Tensors LoneNode::run_unfused_on_cpu() const {
  const TemporaryFile file;
  write(file.path(), false);
  const PortableEngine portable =
      make_portable(OnnxModel(file.path()), {.plugins = &plugins_, .fusion = false});
  Context context(Engine::build(portable, open_device({DeviceKind::Cpu}),
                                {.tune = false, .plugins = &plugins_}));
  return unnamed(context.run(inputs()));
}

Graph LoneNode::import() const {
  const TemporaryFile file;
  write(file.path(), false);
  return OnnxModel(file.path()).import({.plugins = &plugins_}).graph;
}

LoneNode::Run LoneNode::run_reloaded(const Device& device) const {
  const TemporaryFile model;
  const auto portable = [&](bool dynamic) {
    write(model.path(), dynamic);
    return make_portable(OnnxModel(model.path()), {.plugins = &plugins_});
  };
  std::optional<PortableEngine> built;
  try {
    built = portable(true);
  } catch (const Error&) {
    built = portable(false);
  }
  const EngineOptions options{.tune = false, .plugins = &plugins_};
  const TemporaryFile engine;
  write_engine(engine.path(), Engine::build(*built, device, options)->contents());
  Context context(Engine::load(read_engine(engine.path()), device, options));

  const std::vector<NamedTensor> given = inputs();
  Run run{unnamed(context.run(given)), unnamed(context.run(given))};
  run.milliseconds =
      time_runs(context, {.warm_up_seconds = 0, .iterations = 5, .seconds = 0}).min();
  return run;
}

}  // namespace tenon
