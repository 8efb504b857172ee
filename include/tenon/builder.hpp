// Building engines in C++17: a header-only layer over builder.h, which has the contracts.
//
//   tenon::Network network = tenon::Network::read("model.onnx");
//   network.add_node("Softmax", {"logits"}, {"scores"}, {{"axis", 1}}).add_output("scores");
//   tenon::Builder(tenon::Runtime()).set_precision("fp16").build(network).save("model.tenon");
#pragma once

#include "builder.h"
#include "runtime.hpp"

namespace tenon {
inline namespace api_v1 {

class Network;

/// A size of an input's axis, or the name of a dynamic one. -1 is a dynamic axis with no name.
struct Axis {
  // NOLINTBEGIN(*-explicit-*)
  template <class Number, std::enable_if_t<std::is_integral_v<Number>, int> = 0>
  Axis(Number size) : size(static_cast<int64_t>(size)) {}
  Axis(const char* name) : name(name) {}
  Axis(std::string name) : name(std::move(name)) {}
  // NOLINTEND(*-explicit-*)

  int64_t size = -1;
  std::string name;
};

/// A node's attribute. One of a tensor or a network refers to it until the node has been added.
class NodeAttribute {
 public:
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  NodeAttribute(std::string name, Number value) : name_(std::move(name)) {
    if constexpr (std::is_integral_v<Number>) {
      hold(TENON_ATTRIBUTE_INT, Integers{static_cast<int64_t>(value)});
    } else {
      hold(TENON_ATTRIBUTE_FLOAT, Reals{static_cast<double>(value)});
    }
  }
  /// For `{"perm", {0, 2, 1}}` and `{"scales", {1.0, 2.0}}`.
  template <class Number, std::enable_if_t<std::is_arithmetic_v<Number>, int> = 0>
  NodeAttribute(std::string name, std::initializer_list<Number> values)
      : NodeAttribute(std::move(name),
                      std::conditional_t<std::is_integral_v<Number>, Integers, Reals>(
                          values.begin(), values.end())) {}
  NodeAttribute(std::string name, std::initializer_list<const char*> values)
      : NodeAttribute(std::move(name), std::vector<std::string>(values.begin(), values.end())) {}
  NodeAttribute(std::string name, Integers values) : name_(std::move(name)) {
    hold(TENON_ATTRIBUTE_INTS, std::move(values));
  }
  NodeAttribute(std::string name, Reals values) : name_(std::move(name)) {
    hold(TENON_ATTRIBUTE_FLOATS, std::move(values));
  }
  NodeAttribute(std::string name, std::string value)
      : NodeAttribute(std::move(name), std::vector<std::string>{std::move(value)}) {
    kind_ = TENON_ATTRIBUTE_STRING;
  }
  NodeAttribute(std::string name, std::vector<std::string> values)
      : name_(std::move(name)),
        strings_(std::make_shared<std::vector<std::string>>(std::move(values))) {
    hold(TENON_ATTRIBUTE_STRINGS, pointers_to(*strings_));
  }
  NodeAttribute(std::string name, const TenonTensor& value) : name_(std::move(name)) {
    hold(TENON_ATTRIBUTE_TENSOR, std::vector<TenonTensor>{value});
  }
  NodeAttribute(std::string name, const Network& graph);

  TenonAttribute view() const {
    return {sizeof(TenonAttribute), name_.c_str(), kind_, count_, values_};
  }

 private:
  friend class Network;

  static std::vector<const char*> pointers_to(const std::vector<std::string>& strings) {
    std::vector<const char*> pointers;
    for (const std::string& string : strings) pointers.push_back(string.c_str());
    return pointers;
  }

  template <class T>
  void hold(int32_t kind, std::vector<T> values) {
    const auto held = std::make_shared<std::vector<T>>(std::move(values));
    kind_ = kind;
    count_ = held->size();
    values_ = static_cast<const void*>(held->data());
    held_ = held;
  }

  std::string name_;
  std::shared_ptr<const std::vector<std::string>> strings_;
  int32_t kind_ = TENON_ATTRIBUTE_GRAPH;
  size_t count_ = 1;
  const void* values_ = nullptr;
  std::shared_ptr<const void> held_;
};

class Network {
 public:
  using Names = std::vector<std::string>;

  explicit Network(int64_t opset)
      : handle_(api_detail::result_of<TenonNetwork*>(tenon_network_create, opset)) {}
  static Network read(const std::string& path) {
    return Network(Handle(api_detail::result_of<TenonNetwork*>(tenon_network_read, path.c_str())));
  }
  /// The model's external data may lie under `folder` as well as in its own.
  static Network read_allowing(const std::string& path, const std::string& folder) {
    return Network(Handle(api_detail::result_of<TenonNetwork*>(tenon_network_read_allowing,
                                                               path.c_str(), folder.c_str())));
  }
  static Network read_from_memory(std::string_view bytes, const char* folder = nullptr) {
    return Network(Handle(api_detail::result_of<TenonNetwork*>(
        tenon_network_read_from_memory, bytes.data(), bytes.size(), folder)));
  }

  std::vector<PortInfo> inputs() const {
    return api_detail::ports_of(tenon_network_input, get(), port_counts().first);
  }
  std::vector<PortInfo> outputs() const {
    return api_detail::ports_of(tenon_network_output, get(), port_counts().second);
  }

  Network& add_input(const std::string& name, TenonType type, const std::vector<Axis>& axes) {
    Integers shape;
    std::vector<const char*> names;
    for (const Axis& axis : axes) {
      shape.push_back(axis.size);
      names.push_back(axis.name.c_str());
    }
    const TenonPortInfo input{sizeof input, name.c_str(), type,
                              shape.size(), shape.data(), names.data()};
    return done(tenon_network_add_input(get(), &input));
  }

  Network& add_constant(const std::string& name, const TenonTensor& value) {
    return done(tenon_network_add_constant(get(), name.c_str(), &value));
  }
  template <class T>
  Network& add_constant(const std::string& name, const std::vector<T>& values,
                        const Integers& shape) {
    return add_constant(name, tensor_of(name, values, shape));
  }
  Network& fix_input(const std::string& name, const TenonTensor& value) {
    return done(tenon_network_fix_input(get(), name.c_str(), &value));
  }
  template <class T>
  Network& fix_input(const std::string& name, const std::vector<T>& values, const Integers& shape) {
    return fix_input(name, tensor_of(name, values, shape));
  }

  /// `op` is `Op`, or `domain::Op`.
  Network& add_node(const std::string& op, const Names& inputs, const Names& outputs,
                    const std::vector<NodeAttribute>& attributes = {},
                    const std::string& name = {}) {
    const size_t colons = op.rfind("::");
    const std::string domain = colons == std::string::npos ? "" : op.substr(0, colons);
    const char* type = op.c_str() + (colons == std::string::npos ? 0 : colons + 2);
    const std::vector<const char*> reads = NodeAttribute::pointers_to(inputs);
    const std::vector<const char*> writes = NodeAttribute::pointers_to(outputs);
    std::vector<TenonAttribute> views;
    std::vector<const TenonAttribute*> listed;
    views.reserve(attributes.size());
    for (const NodeAttribute& attribute : attributes) {
      listed.push_back(&views.emplace_back(attribute.view()));
    }
    const TenonNode node{sizeof node,  name.c_str(),  domain.c_str(), type,          reads.size(),
                         reads.data(), writes.size(), writes.data(),  listed.size(), listed.data()};
    return done(tenon_network_add_node(get(), &node));
  }

  Network& add_output(const std::string& name) { return edit(tenon_network_add_output, name); }
  Network& remove_input(const std::string& name) { return edit(tenon_network_remove_input, name); }
  Network& remove_node(const std::string& name) { return edit(tenon_network_remove_node, name); }
  Network& remove_output(const std::string& name) {
    return edit(tenon_network_remove_output, name);
  }
  Network& set_opset(const std::string& domain, int64_t version) {
    return done(tenon_network_set_opset(get(), domain.c_str(), version));
  }

  TenonNetwork* get() const { return handle_.get(); }

 private:
  using Handle = api_detail::Owned<TenonNetwork, tenon_network_destroy>;

  explicit Network(Handle handle) : handle_(std::move(handle)) {}

  template <class T>
  static TenonTensor tensor_of(const std::string& name, const std::vector<T>& values,
                               const Integers& shape) {
    if (const size_t wanted = api_detail::elements_of(shape); values.size() != wanted) {
      throw Error(TENON_BAD_INPUT, "\"" + name + "\" is given " + std::to_string(values.size()) +
                                       " values, but its shape takes " + std::to_string(wanted));
    }
    return {sizeof(TenonTensor), type_of<T>(), shape.size(), shape.data(), values.data()};
  }

  std::pair<size_t, size_t> port_counts() const {
    std::pair<size_t, size_t> counts;
    api_detail::check(tenon_network_port_counts(get(), &counts.first, &counts.second));
    return counts;
  }

  Network& edit(decltype(&tenon_network_add_output) function, const std::string& name) {
    return done(function(get(), name.c_str()));
  }
  Network& done(TenonStatus status) {
    api_detail::check(status);
    return *this;
  }

  Handle handle_;
};

inline NodeAttribute::NodeAttribute(std::string name, const Network& graph)
    : name_(std::move(name)), values_(graph.get()) {}

class Builder {
 public:
  explicit Builder(Runtime runtime)
      : runtime_(std::move(runtime)),
        handle_(api_detail::result_of<TenonEngineBuilder*>(tenon_builder_create, runtime_.get())) {}

  Builder& load_plugin(const std::string& path) {
    return set(tenon_builder_load_plugin, path.c_str());
  }
  Builder& set_allow_override(bool allow) { return set(tenon_builder_set_allow_override, allow); }
  Builder& set_precision(const std::string& precision) {
    return set(tenon_builder_set_precision, precision.c_str());
  }
  Builder& set_layer_precision(const std::string& pattern, const std::string& precision) {
    return set(tenon_builder_set_layer_precision, pattern.c_str(), precision.c_str());
  }
  Builder& add_calibration_data(const std::string& path) {
    return set(tenon_builder_add_calibration_data, path.c_str());
  }
  Builder& set_calibration_cache(const std::string& path) {
    return set(tenon_builder_set_calibration_cache, path.c_str());
  }
  Builder& set_calibration_method(const std::string& method, double percentile = 99.999) {
    return set(tenon_builder_set_calibration_method, method.c_str(), percentile);
  }
  Builder& set_max_error(double error) { return set(tenon_builder_set_max_error, error); }
  Builder& set_fusion(bool fusion) { return set(tenon_builder_set_fusion, fusion); }
  Builder& set_tuning(bool tuning) { return set(tenon_builder_set_tuning, tuning); }
  Builder& set_timing_cache(const std::string& path) {
    return set(tenon_builder_set_timing_cache, path.c_str());
  }
  Builder& set_workspace_limit(size_t bytes) {
    return set(tenon_builder_set_workspace_limit, bytes);
  }
  Builder& set_cuda_architecture(int architecture) {
    return set(tenon_builder_set_cuda_architecture, architecture);
  }
  Builder& set_input_range(const std::string& input, const ShapeRange& range, size_t profile = 0) {
    const auto& [min, opt, max, of_values] = range;
    if (min.size() != opt.size() || max.size() != opt.size()) {
      throw Error(TENON_BAD_INPUT, "min, opt and max of \"" + input + "\" differ in length");
    }
    const TenonShapeRange view{sizeof view, opt.size(), min.data(),
                               opt.data(),  max.data(), of_values};
    return set(tenon_builder_set_input_range, profile, input.c_str(), &view);
  }

  Engine build(const Network& network) const {
    return Engine(api_detail::result_of<TenonEngine*>(tenon_builder_build, get(), network.get()));
  }
  /// Leaves the network empty, and needs less memory.
  Engine build(Network&& network) const {
    return Engine(
        api_detail::result_of<TenonEngine*>(tenon_builder_build_and_clear, get(), network.get()));
  }

  TenonEngineBuilder* get() const { return handle_.get(); }

 private:
  template <class Function, class... Arguments>
  Builder& set(Function function, Arguments... arguments) {
    api_detail::check(function(get(), arguments...));
    return *this;
  }

  /// It holds the callbacks.
  Runtime runtime_;
  api_detail::Owned<TenonEngineBuilder, tenon_builder_destroy> handle_;
};

}  // namespace api_v1
}  // namespace tenon
