// Loading, building, checking, calibrating and verifying.
#include <nanobind/stl/unique_ptr.h>

#include "binding.h"
#include "tenon/verify.h"

namespace tenon::python {
namespace {

/// For a callback of the C API, which comes without the GIL and must not throw.
template <class Work>
void in_python(const Work& work) noexcept {
  const nb::gil_scoped_acquire held;
  try {
    work();
  } catch (nb::python_error& error) {
    error.discard_as_unraisable("a callback of Tenon's");
  }
}

void on_log(void* session, TenonLogLevel level, const char* message) {
  in_python(
      [&] { static_cast<Session*>(session)->listener(nb::make_tuple(level, text(message))); });
}

void on_progress(void* session, const char* stage, size_t done, size_t total) {
  in_python(
      [&] { static_cast<Session*>(session)->listener(nb::make_tuple(text(stage), done, total)); });
}

int32_t is_cancelled(void* session) { return static_cast<Session*>(session)->is_cancelled; }

std::unique_ptr<Session> open_session(nb::object listener) {
  auto session = std::make_unique<Session>();
  session->listener = std::move(listener);
  check(tenon_runtime_create(session->runtime.place()));
  TenonRuntime* runtime = session->runtime.get();
  check(tenon_builder_create(runtime, session->builder.place()));
  check(tenon_runtime_set_log_callback(runtime, on_log, session.get()));
  check(tenon_runtime_set_progress_callback(runtime, on_progress, session.get()));
  check(tenon_runtime_set_cancel_callback(runtime, is_cancelled, session.get()));
  return session;
}

template <class... Values>
auto on_runtime(TenonStatus (*function)(TenonRuntime*, Values...)) {
  return [function](Session& it, Values... values) {
    without_gil(function, it.runtime.get(), values...);
  };
}

template <class... Values>
auto on_builder(TenonStatus (*function)(TenonEngineBuilder*, Values...)) {
  return [function](Session& it, Values... values) {
    without_gil(function, it.builder.get(), values...);
  };
}

auto with_path(TenonStatus (*function)(TenonEngineBuilder*, const char*)) {
  return [function](Session& it, const Path& path) {
    without_gil(function, it.builder.get(), path.c_str());
  };
}

/// Calls a function whose last parameter is the place for a new handle.
template <class Result, class Function, class... Arguments>
Result made_by(Function function, Arguments... arguments) {
  Result result;
  without_gil(function, arguments..., result.place());
  return result;
}

void set_input_range(Session& it, size_t profile, const char* input, const Ints& min,
                     const Ints& opt, const Ints& max, bool of_values) {
  if (min.size() != opt.size() || max.size() != opt.size()) throw nb::value_error("unequal ranks");
  const TenonShapeRange range{sizeof range, opt.size(), min.data(),
                              opt.data(),   max.data(), of_values};
  check(tenon_builder_set_input_range(it.builder.get(), profile, input, &range));
}

void append(void* list, nb::handle item) { static_cast<nb::list*>(list)->append(item); }

void on_finding(void* list, const TenonUnsupported* it) {
  in_python([&] {
    append(list, nb::make_tuple(text(it->op), text(it->domain),
                                nb::tuple(texts(it->nodes, it->node_count)), text(it->reason),
                                text(it->remedy), text(it->description)));
  });
}

void on_name(void* list, const char* name) {
  in_python([&] { append(list, text(name)); });
}

/// What a function gives its callback, in a list.
template <class Function, class Callback>
auto listing(Function function, Callback callback) {
  return [=](Session& it, const Network& network) {
    nb::list found;
    without_gil(function, it.builder.get(), network.get(), callback, &found);
    return found;
  };
}

void on_verdict(void* list, const TenonVerdict* verdict) {
  in_python([&] {
    nb::list outputs;
    for (size_t i = 0; i < verdict->output_count; ++i) {
      const TenonComparison& it = *verdict->outputs[i];
      outputs.append(nb::make_tuple(text(it.output), text(it.failure), it.atol, it.rtol,
                                    it.max_abs_error, it.max_rel_error, it.cosine));
    }
    append(list, nb::make_tuple(text(verdict->shapes), text(verdict->failure), outputs,
                                text(verdict->node), text(verdict->tensor), text(verdict->cause)));
  });
}

using Named = std::optional<std::vector<std::pair<std::string, Typed>>>;

/// Valid while `named` is.
class NamedView {
 public:
  explicit NamedView(const Named& named) {
    if (!named) return;
    for (const auto& [name, typed] : *named) {
      names_.push_back(name.c_str());
      tensors_.push_back(view_of(typed));
    }
    for (const TenonTensor& tensor : tensors_) pointers_.push_back(&tensor);
    view_ = {sizeof view_, names_.size(), names_.data(), pointers_.data()};
  }

  const TenonNamedTensors* get() const { return view_.struct_size != 0 ? &view_ : nullptr; }

 private:
  std::vector<const char*> names_;
  std::vector<TenonTensor> tensors_;
  std::vector<const TenonTensor*> pointers_;
  TenonNamedTensors view_{};
};

nb::list verify(Session& it, const Engine& engine, const Named& inputs, const Named& golden,
                const Network* against, std::optional<double> atol, std::optional<double> rtol) {
  const NamedView given(inputs);
  const NamedView wanted(golden);
  const TenonExpectation expectation{.struct_size = sizeof expectation,
                                     .inputs = given.get(),
                                     .golden = wanted.get(),
                                     .against = against != nullptr ? against->get() : nullptr,
                                     .atol = atol ? &*atol : nullptr,
                                     .rtol = rtol ? &*rtol : nullptr};
  nb::list verdicts;
  without_gil(tenon_verify, it.runtime.get(), engine.get(), &expectation, on_verdict, &verdicts);
  return verdicts;
}

void bind_network(nb::module_& module) {
  nb::class_<Network>(module, "Network")
      .def_static("read",
                  [](const Path& path, const Path& allowed) {
                    return made_by<Network>(tenon_network_read_allowing, path.c_str(),
                                            allowed.c_str());
                  })
      .def_static(
          "parse",
          [](const nb::bytes& bytes, const std::optional<Path>& folder) {
            return made_by<Network>(tenon_network_read_from_memory, bytes.data(), bytes.size(),
                                    folder ? folder->c_str() : nullptr);
          },
          nb::arg(), nb::arg().none())
      .def("fix_input", [](Network& it, const char* name, const Typed& value) {
        const TenonTensor tensor = view_of(value);
        check(tenon_network_fix_input(it.get(), name, &tensor));
      });
}

}  // namespace

void bind_session(nb::module_& module) {
  bind_network(module);
  nb::class_<Session>(module, "Session")
      .def_static("open", open_session)
      .def("cancel", [](Session& it) { it.is_cancelled = true; })
      .def("set_device", on_runtime(tenon_runtime_set_device))
      .def("set_threads", on_runtime(tenon_runtime_set_threads))
      .def("set_strict", on_runtime(tenon_runtime_set_strict))
      .def("set_trust_embedded", on_runtime(tenon_runtime_set_trust_embedded))
      .def("load_plugin", with_path(tenon_builder_load_plugin))
      .def("set_allow_override", on_builder(tenon_builder_set_allow_override))
      .def("set_precision", on_builder(tenon_builder_set_precision))
      .def("set_layer_precision", on_builder(tenon_builder_set_layer_precision))
      .def("add_calibration_data", with_path(tenon_builder_add_calibration_data))
      .def("set_calibration_cache", with_path(tenon_builder_set_calibration_cache))
      .def("set_calibration_method", on_builder(tenon_builder_set_calibration_method))
      .def("set_max_error", on_builder(tenon_builder_set_max_error))
      .def("set_fusion", on_builder(tenon_builder_set_fusion))
      .def("set_tuning", on_builder(tenon_builder_set_tuning))
      .def("set_timing_cache", with_path(tenon_builder_set_timing_cache))
      .def("set_workspace_limit", on_builder(tenon_builder_set_workspace_limit))
      .def("set_cuda_architecture", on_builder(tenon_builder_set_cuda_architecture))
      .def("set_input_range", set_input_range)
      .def("load",
           [](Session& it, const Path& path) {
             return made_by<Engine>(tenon_runtime_load_engine, it.runtime.get(), path.c_str());
           })
      .def("load_from_memory",
           [](Session& it, const nb::ndarray<const uint8_t, nb::c_contig, nb::device::cpu>& file) {
             return made_by<Engine>(tenon_runtime_load_engine_from_memory, it.runtime.get(),
                                    file.data(), file.size());
           })
      .def("build",
           [](Session& it, const Network& network) {
             return made_by<Engine>(tenon_builder_build_and_clear, it.builder.get(), network.get());
           })
      .def("check", listing(tenon_builder_check, on_finding))
      .def("structural_inputs", listing(tenon_builder_find_structural_inputs, on_name))
      .def("calibrate",
           [](Session& it, const Network& network, const Path& path) {
             without_gil(tenon_builder_calibrate, it.builder.get(), network.get(), path.c_str());
           })
      .def("verify", verify, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg().none(),
           nb::arg().none(), nb::arg().none());
}

}  // namespace tenon::python
