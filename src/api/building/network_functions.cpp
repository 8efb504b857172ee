// The C API's functions on a TenonNetwork.
#include "api/building/arguments.h"
#include "api/running/boundary.h"

using namespace tenon;
using namespace tenon::api;

namespace {

constexpr int64_t kIrVersion = 10;

std::string name_from(const char* name) { return std::string(need_text(name, "name")); }

}  // namespace

TenonStatus tenon_network_create(int64_t opset, TenonNetwork** network) {
  return guarded([&] {
    TenonNetwork*& result = need_result(network, "network");
    auto made = std::make_unique<TenonNetwork>("(defined in code)",
                                               importer::Model{.ir_version = kIrVersion});
    made->set_opset("", opset);
    result = made.release();
  });
}

TenonStatus tenon_network_read(const char* path, TenonNetwork** network) {
  return tenon_network_read_allowing(path, "", network);
}

TenonStatus tenon_network_read_allowing(const char* path, const char* folder,
                                        TenonNetwork** network) {
  return guarded([&] {
    TenonNetwork*& result = need_result(network, "network");
    const std::string file(need_text(path, "path"));
    result = new TenonNetwork(file,
                              importer::read_model(file, std::string(need_text(folder, "folder"))));
  });
}

TenonStatus tenon_network_read_from_memory(const void* data, size_t bytes, const char* folder,
                                           TenonNetwork** network) {
  return guarded([&] {
    TenonNetwork*& result = need_result(network, "network");
    const std::span contents = need_array(static_cast<const char*>(data), bytes, "data");
    const std::string label = "(in memory)";
    result = new TenonNetwork(label, importer::parse_model(label, {contents.data(), bytes},
                                                           folder != nullptr ? folder : ""));
  });
}

void tenon_network_destroy(TenonNetwork* network) { delete network; }

TenonStatus tenon_network_port_counts(const TenonNetwork* network, size_t* inputs,
                                      size_t* outputs) {
  return guarded([&] {
    need(inputs, "inputs") = need(network, "network").inputs().size();
    need(outputs, "outputs") = network->outputs().size();
  });
}

TenonStatus tenon_network_input(const TenonNetwork* network, size_t input, TenonPortInfo* info) {
  return guarded([&] { describe_port(need(network, "network").inputs(), input, "input", info); });
}

TenonStatus tenon_network_output(const TenonNetwork* network, size_t output, TenonPortInfo* info) {
  return guarded(
      [&] { describe_port(need(network, "network").outputs(), output, "output", info); });
}

TenonStatus tenon_network_add_input(TenonNetwork* network, const TenonPortInfo* input) {
  return guarded([&] { need(network, "network").add_input(input_from(input)); });
}

TenonStatus tenon_network_add_constant(TenonNetwork* network, const char* name,
                                       const TenonTensor* value) {
  return guarded(
      [&] { need(network, "network").add_constant(name_from(name), tensor_from(value)); });
}

TenonStatus tenon_network_add_output(TenonNetwork* network, const char* name) {
  return guarded([&] { need(network, "network").add_output(name_from(name)); });
}

TenonStatus tenon_network_fix_input(TenonNetwork* network, const char* name,
                                    const TenonTensor* value) {
  return guarded([&] { need(network, "network").fix_input(name_from(name), tensor_from(value)); });
}

TenonStatus tenon_network_add_node(TenonNetwork* network, const TenonNode* node) {
  return guarded([&] { need(network, "network").add_node(node_from(node)); });
}

TenonStatus tenon_network_set_opset(TenonNetwork* network, const char* domain, int64_t version) {
  return guarded([&] { need(network, "network").set_opset(domain_from(domain), version); });
}

TenonStatus tenon_network_remove_input(TenonNetwork* network, const char* name) {
  return guarded([&] { need(network, "network").remove_input(name_from(name)); });
}

TenonStatus tenon_network_remove_node(TenonNetwork* network, const char* name) {
  return guarded([&] { need(network, "network").remove_node(name_from(name)); });
}

TenonStatus tenon_network_remove_output(TenonNetwork* network, const char* name) {
  return guarded([&] { need(network, "network").remove_output(name_from(name)); });
}
