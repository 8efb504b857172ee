// The edits of tenon/surgeon.h.
#include "tenon/surgeon.h"

#include "binding.h"

namespace tenon::python {
namespace {

using Model = Owned<TenonModel, tenon_model_destroy>;

template <class>
using WordsFor = const Words&;

/// An edit whose parameters are all lists.
template <class... Lists>
auto edit(TenonStatus (*function)(TenonModel*, Lists...)) {
  return [function](Model& it, WordsFor<Lists>... lists) {
    without_gil(function, it.get(), pointers_to(lists).data()...);
  };
}

auto replacing(decltype(&tenon_model_replace_nodes) function) {
  return [function](Model& it, const Words& first, const Words& second, const char* op,
                    int64_t opset, const Words& attributes, const Words& dropped) {
    const std::vector<const char*> set = pointers_to(attributes);
    const std::vector<const char*> unset = pointers_to(dropped);
    const TenonReplacement replacement{sizeof replacement, op, opset, set.data(), unset.data()};
    without_gil(function, it.get(), pointers_to(first).data(), pointers_to(second).data(),
                &replacement);
  };
}

Model load(const Path& path) {
  Model model;
  without_gil(tenon_model_load, path.c_str(), model.place());
  return model;
}

Model parse(const nb::bytes& bytes, const std::optional<Path>& path) {
  Model model;
  without_gil(tenon_model_load_from_memory, bytes.data(), bytes.size(),
              path ? path->c_str() : nullptr, model.place());
  return model;
}

}  // namespace

void bind_surgeon(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", load)
      .def_static("parse", parse, nb::arg(), nb::arg().none())
      .def("save", [](const Model& it,
                      const Path& path) { without_gil(tenon_model_save, it.get(), path.c_str()); })
      .def("serialize",
           [](const Model& it) {
             nb::list pieces;
             without_gil(tenon_model_serialize, it.get(), append_bytes, pieces.ptr());
             return pieces;
           })
      .def("use_plugins",
           [](Model& it, const Session& session) {
             check(tenon_model_use_plugins(it.get(), session.runtime.get()));
           })
      .def("changes",
           [](const Model& it) {
             const char* changes = nullptr;
             check(tenon_model_changes(it.get(), &changes));
             return text(changes);
           })
      .def("replace_nodes", replacing(tenon_model_replace_nodes))
      .def("replace_between", replacing(tenon_model_replace_between))
      .def("match", edit(tenon_model_match))
      .def("inline", edit(tenon_model_inline))
      .def("extract", edit(tenon_model_extract))
      .def("edit_outputs", edit(tenon_model_edit_outputs))
      .def("set_axes", edit(tenon_model_set_axes))
      .def("fold", edit(tenon_model_fold))
      .def("clean", [](Model& it, bool unused_inputs) {
        without_gil(tenon_model_clean, it.get(), unused_inputs);
      });
}

}  // namespace tenon::python
