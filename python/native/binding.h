// What the parts of the extension share. It mirrors the C API, and the package gives it its
// manners.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <utility>

#include "tenon/builder.h"

namespace tenon::python {

namespace nb = nanobind;
using Path = std::filesystem::path;
using Ints = std::vector<int64_t>;
using Words = std::vector<std::string>;

/// Throws the package's exception for the status. Needs the GIL.
[[noreturn]] void fail(TenonStatus status, const char* message);
inline void check(TenonStatus status) {
  if (status != TENON_OK) fail(status, tenon_last_error());
}

/// Calls a function of the C API while other threads run Python.
template <class Function, class... Arguments>
void without_gil(Function function, Arguments... arguments) {
  TenonStatus status = TENON_OK;
  {
    const nb::gil_scoped_release released;
    status = function(arguments...);
  }
  check(status);
}

/// Owns a handle of the C API.
template <class Handle, void (*destroy)(Handle*)>
class Owned {
 public:
  Owned() = default;
  Owned(Owned&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Owned() { destroy(handle_); }

  Handle* get() const { return handle_; }
  Handle** place() { return &handle_; }

 private:
  Handle* handle_ = nullptr;
};

using Engine = Owned<TenonEngine, tenon_engine_destroy>;
using Network = Owned<TenonNetwork, tenon_network_destroy>;

TenonEngineInfo info_of(const Engine& engine);
using Describe = TenonStatus (*)(const TenonEngine*, size_t, TenonPortInfo*);
std::vector<TenonPortInfo> ports_of(const Engine& engine, Describe describe, size_t count);

/// A runtime, and a builder on it.
struct Session {
  Owned<TenonRuntime, tenon_runtime_destroy> runtime;
  Owned<TenonEngineBuilder, tenon_builder_destroy> builder;
  /// Gets the log and the progress.
  nb::object listener;
  std::atomic<bool> is_cancelled = false;
};

/// Names and messages come from files, so they need not be UTF-8. Null gives None.
nb::object text(const char* string);
nb::list texts(const char* const* strings, size_t count);
inline Ints sizes(const int64_t* shape, size_t rank) { return {shape, shape + rank}; }

/// Ends in null, and is valid while `words` is.
std::vector<const char*> pointers_to(const Words& words);

/// A TenonWriteCallback that appends to a list of bytes. It takes the GIL.
TenonStatus append_bytes(void* list, const void* data, size_t bytes) noexcept;

/// The package passes a tensor as its type's number, and a dense array whose own type is ignored.
using Typed = std::pair<TenonType, nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>>;
/// Valid while `typed` is.
TenonTensor view_of(const Typed& typed);
/// A copy, as (type, shape, bytearray).
nb::tuple copy_of(TenonType type, const Ints& shape, const void* data);

void bind_session(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_context(nb::module_& module);
void bind_operators(nb::module_& module);
void bind_surgeon(nb::module_& module);

}  // namespace tenon::python
