// The extension's entry point, and its conversions.
#include <cstring>

#include "binding.h"

namespace tenon::python {

void fail(TenonStatus status, const char* message) {
  const nb::object words = text(message);
  const nb::object error = nb::module_::import_("tenon._errors").attr("for_status")(status, words);
  PyErr_SetObject(error.type().ptr(), error.ptr());
  throw nb::python_error();
}

nb::object text(const char* string) {
  if (string == nullptr) return nb::none();
  PyObject* decoded = PyUnicode_DecodeUTF8(string, std::strlen(string), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal(decoded);
}

nb::list texts(const char* const* strings, size_t count) {
  nb::list all;
  for (size_t i = 0; i < count; ++i) all.append(text(strings[i]));
  return all;
}

std::vector<const char*> pointers_to(const Words& words) {
  std::vector<const char*> pointers;
  for (const std::string& word : words) pointers.push_back(word.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

TenonStatus append_bytes(void* list, const void* data, size_t bytes) noexcept {
  const nb::gil_scoped_acquire held;
  const nb::object piece =
      nb::steal(PyBytes_FromStringAndSize(static_cast<const char*>(data), bytes));
  if (piece.is_valid() && PyList_Append(static_cast<PyObject*>(list), piece.ptr()) == 0) {
    return TENON_OK;
  }
  PyErr_Clear();
  return TENON_FAILED;
}

TenonTensor view_of(const Typed& typed) {
  const auto& [type, array] = typed;
  if (array.itemsize() != tenon_type_size(type)) throw nb::type_error("not an array of that type");
  return {sizeof(TenonTensor), type, array.ndim(), array.shape_ptr(), array.data()};
}

nb::tuple copy_of(TenonType type, const Ints& shape, const void* data) {
  size_t bytes = tenon_type_size(type);
  for (const int64_t size : shape) bytes *= size;
  return nb::make_tuple(type, shape, nb::bytearray(data, bytes));
}

}  // namespace tenon::python

NB_MODULE(_native, module) {  // NOLINT: the macro's own names.
  using namespace tenon::python;
  // An operator's function keeps its module's globals, and so their engines, until the very end.
  nb::set_leak_warnings(false);
  module.attr("version") = tenon_version();
  bind_engine(module);
  bind_context(module);
  bind_session(module);
  bind_operators(module);
  bind_surgeon(module);
}
