// Engines.
#include "binding.h"

namespace tenon::python {
namespace {

nb::list listed(const std::vector<TenonPortInfo>& ports) {
  nb::list all;
  for (const TenonPortInfo& port : ports) {
    all.append(nb::make_tuple(text(port.name), port.type, sizes(port.shape, port.rank),
                              texts(port.axis_names, port.rank)));
  }
  return all;
}

nb::tuple describe(const Engine& engine) {
  const TenonEngineInfo info = info_of(engine);
  return nb::make_tuple(info.device == TENON_CUDA, info.device_ordinal, info.precision,
                        listed(ports_of(engine, tenon_engine_input, info.input_count)),
                        listed(ports_of(engine, tenon_engine_output, info.output_count)),
                        info.profile_count);
}

nb::tuple input_range(const Engine& engine, size_t profile, size_t input) {
  TenonShapeRange it{sizeof it};
  check(tenon_engine_input_range(engine.get(), profile, input, &it));
  return nb::make_tuple(sizes(it.min, it.rank), sizes(it.opt, it.rank), sizes(it.max, it.rank),
                        it.of_values != 0);
}

nb::list steps(const Engine& engine, size_t profile) {
  size_t count = 0;
  check(tenon_engine_step_count(engine.get(), profile, &count));
  nb::list all;
  for (size_t i = 0; i < count; ++i) {
    TenonStepInfo it{sizeof it};
    check(tenon_engine_step(engine.get(), profile, i, &it));
    all.append(nb::make_tuple(it.kind, it.tactic, it.device == TENON_CUDA ? "cuda" : "cpu",
                              it.precision, nb::tuple(texts(it.nodes, it.node_count))));
  }
  return all;
}

/// Fails with the C API's message unless there is such a port.
auto requirement(TenonStatus (*find)(const TenonEngine*, const char*, size_t*)) {
  return [find](const Engine& engine, const char* name) {
    size_t index = 0;
    check(find(engine.get(), name, &index));
  };
}

}  // namespace

TenonEngineInfo info_of(const Engine& engine) {
  TenonEngineInfo info{sizeof info};
  check(tenon_engine_info(engine.get(), &info));
  return info;
}

std::vector<TenonPortInfo> ports_of(const Engine& engine, Describe describe, size_t count) {
  std::vector<TenonPortInfo> ports(count, {sizeof(TenonPortInfo)});
  for (size_t i = 0; i < count; ++i) check(describe(engine.get(), i, &ports[i]));
  return ports;
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def("describe", describe)
      .def("input_range", input_range)
      .def("steps", steps)
      .def("require_input", requirement(tenon_engine_find_input))
      .def("require_output", requirement(tenon_engine_find_output))
      .def("save",
           [](const Engine& it, const Path& path, uint32_t flags) {
             without_gil(tenon_engine_save, it.get(), path.c_str(), flags);
           })
      .def("serialize", [](const Engine& it, uint32_t flags) {
        nb::list pieces;
        without_gil(tenon_engine_serialize, it.get(), flags, append_bytes, pieces.ptr());
        return pieces;
      });
}

}  // namespace tenon::python
