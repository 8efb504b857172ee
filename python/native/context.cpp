// Runs.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <deque>
#include <span>

#include "binding.h"

namespace tenon::python {
namespace {

// NOLINTNEXTLINE(performance-no-int-to-ptr): Python knows streams and memory by their addresses.
void* pointer_at(uintptr_t address) { return reinterpret_cast<void*>(address); }

nb::tuple tuple_of(std::span<const int64_t> sizes) {
  auto tuple = nb::steal<nb::tuple>(PyTuple_New(std::ssize(sizes)));
  if (!tuple.is_valid()) throw nb::python_error();
  for (Py_ssize_t i = 0; i < std::ssize(sizes); ++i) {
    PyTuple_SET_ITEM(tuple.ptr(), i, nb::cast(sizes[i]).release().ptr());
  }
  return tuple;
}

/// Memory that was allocated without the GIL, for NumPy to make an array of.
struct Block {
  std::unique_ptr<void, decltype(&std::free)> data{nullptr, std::free};
  size_t bytes = 0;

  static int lend(PyObject* self, Py_buffer* buffer, int flags) {
    const Block& it = *nb::inst_ptr<Block>(self);
    return PyBuffer_FillInfo(buffer, self, it.data.get(), static_cast<Py_ssize_t>(it.bytes),
                             /*readonly=*/0, flags);
  }
};

class Context {
 public:
  /// An output's name, and its NumPy type.
  using Output = std::pair<nb::str, nb::object>;

  Context(const Engine& engine, std::vector<Output> outputs)
      : info_(info_of(engine)),
        inputs_(ports_of(engine, tenon_engine_input, info_.input_count)),
        outputs_(std::move(outputs)) {
    without_gil(tenon_context_create, engine.get(), handle_.place());
    check(tenon_context_set_cancel_callback(handle_.get(), is_interrupted, this));
    for (size_t i = 0; i < info_.output_count; ++i) {
      check(tenon_context_set_output_allocator(handle_.get(), i, allocate, this));
    }
  }

  void set_profile(std::optional<size_t> profile) {
    check(tenon_context_set_profile(handle_.get(), profile.value_or(TENON_BEST_PROFILE)));
  }

  /// Memory is given as a dense array, a DLPack capsule or (address, shape, bytes). `inputs` has
  /// that of each input. `places` has for each output a function from its shape to a tensor and its
  /// memory, or None, for a new NumPy array. A tensor made for that shape needs only its address.
  /// Gives the outputs by name.
  nb::dict run(const nb::list& inputs, const nb::list& places, std::optional<uintptr_t> stream,
               bool waits) {
    if (run_ != nullptr) {
      fail(TENON_MISUSE, "the context is in use\n  give each thread a context of its own");
    }
    Run run(*this, places);
    bind(inputs, run);
    TenonStatus status = TENON_OK;
    {
      const nb::gil_scoped_release released;
      status = stream ? enqueue(*stream, waits) : tenon_context_run(handle_.get());
    }
    if (run.failure) std::rethrow_exception(run.failure);
    check(status);

    nb::dict results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      Made& made = run.made[i];
      results[outputs_[i].first] = made.tensor ? made.tensor : to_numpy(i, made);
    }
    return results;
  }

  void finish() { without_gil(tenon_context_finish, handle_.get()); }

 private:
  using Clock = std::chrono::steady_clock;
  using Dense = nb::ndarray<nb::ro, nb::c_contig>;

  struct Memory {
    const void* data;
    size_t bytes;
    size_t rank;
    const int64_t* shape;
  };

  /// An output: the tensor that its place gave, or else memory that NumPy will own.
  struct Made {
    nb::object place;
    nb::object tensor;
    Block block;
    Ints shape;
  };

  struct Run {
    Run(Context& context, const nb::list& given) : context(context), made(context.outputs_.size()) {
      if (given.size() != made.size()) throw nb::value_error("not one place for each output");
      for (size_t i = 0; i < made.size(); ++i) made[i].place = given[i];
      context.run_ = this;
    }
    Run(const Run&) = delete;
    ~Run() {
      context.run_ = nullptr;
      for (Py_buffer& buffer : buffers) PyBuffer_Release(&buffer);
    }

    /// Keeps it for the run, though an address's shape only until the next call. A DLPack capsule
    /// takes several times as long to make and to read as the other two.
    Memory hold(nb::handle tensor) {
      if (nb::isinstance<nb::tuple>(tensor)) {
        const auto span = nb::borrow<nb::tuple>(tensor);
        if (span.size() != 3) throw nb::value_error("not an address, a shape and a size");
        shape.clear();
        for (const nb::handle size : nb::cast<nb::tuple>(span[1])) {
          shape.push_back(nb::cast<int64_t>(size));
        }
        return {pointer_at(nb::cast<uintptr_t>(span[0])), nb::cast<size_t>(span[2]), shape.size(),
                shape.data()};
      }
      if (PyObject_CheckBuffer(tensor.ptr()) != 0) {
        Py_buffer& it = buffers.emplace_back();
        if (PyObject_GetBuffer(tensor.ptr(), &it, PyBUF_ND) != 0) throw nb::python_error();
        return {it.buf, static_cast<size_t>(it.len), static_cast<size_t>(it.ndim), it.shape};
      }
      Dense& it = capsules.emplace_back();
      if (!nb::try_cast(tensor, it, /*convert=*/false)) {
        fail(TENON_BAD_INPUT, "a tensor on the GPU is not dense and row-major\n  make it so");
      }
      return {it.data(), it.nbytes(), it.ndim(), it.shape_ptr()};
    }

    Context& context;
    std::vector<Made> made;
    Ints shape;
    std::deque<Py_buffer> buffers;
    std::vector<Dense> capsules;
    Clock::time_point last_poll = Clock::now();
    /// What a callback could not throw.
    std::exception_ptr failure;
  };

  void bind(const nb::list& inputs, Run& run) {
    if (inputs.size() != inputs_.size()) throw nb::value_error("not one array for each input");
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Memory memory = run.hold(inputs[i]);
      check(tenon_context_set_input_shape(handle_.get(), i, memory.rank, memory.shape));
      check(tenon_context_bind_input(handle_.get(), i, inputs_[i].type, memory.data, memory.bytes));
    }
  }

  TenonStatus enqueue(uintptr_t stream, bool waits) {
    const TenonStatus status = tenon_context_enqueue(handle_.get(), pointer_at(stream));
    if (status == TENON_OK && !waits) return status;
    // Also after a failure, since what was enqueued still uses the arrays. A fault came first.
    const TenonStatus finished = tenon_context_finish(handle_.get());
    return finished != TENON_OK ? finished : status;
  }

  /// nanobind's own arrays are slower, since each imports NumPy anew.
  nb::object to_numpy(size_t output, Made& made) const {
    return array_type_(made.shape, outputs_[output].second, std::move(made.block));
  }

  void* memory_for(size_t output, std::span<const int64_t> shape, size_t bytes) {
    Made& made = run_->made[output];
    if (!made.place.is_none()) {
      const nb::gil_scoped_acquire held;
      const auto [tensor, given] =
          nb::cast<std::pair<nb::object, nb::object>>(made.place(tuple_of(shape)));
      made.tensor = tensor;
      if (nb::isinstance<nb::int_>(given)) return pointer_at(nb::cast<uintptr_t>(given));
      const Memory memory = run_->hold(given);
      if (memory.bytes != bytes) throw nb::value_error("not an array of the output's size");
      return const_cast<void*>(memory.data);
    }
    const size_t unit = info_.alignment;
    made.block = {{std::aligned_alloc(unit, (bytes / unit + 1) * unit), std::free}, bytes};
    made.shape.assign(shape.begin(), shape.end());
    if (!made.block.data) throw std::bad_alloc();
    return made.block.data.get();
  }

  static void* allocate(void* self, size_t output, size_t rank, const int64_t* shape,
                        size_t bytes) noexcept {
    Context& context = *static_cast<Context*>(self);
    try {
      return context.run_->failure ? nullptr : context.memory_for(output, {shape, rank}, bytes);
    } catch (...) {
      context.run_->failure = std::current_exception();
      return nullptr;
    }
  }

  /// Lets Python handle its signals now and then, so that Ctrl-C ends a long run.
  static int32_t is_interrupted(void* self) noexcept {
    Run* run = static_cast<Context*>(self)->run_;
    if (run == nullptr || Clock::now() - run->last_poll < std::chrono::milliseconds(100)) return 0;
    run->last_poll = Clock::now();
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() == 0) return 0;
    run->failure = std::make_exception_ptr(nb::python_error());
    return 1;
  }

  TenonEngineInfo info_;
  /// Only their types are read, since the rest may not outlast the engine's handle.
  std::vector<TenonPortInfo> inputs_;
  std::vector<Output> outputs_;
  nb::object array_type_ = nb::module_::import_("numpy").attr("ndarray");
  Owned<TenonContext, tenon_context_destroy> handle_;
  Run* run_ = nullptr;
};

}  // namespace

void bind_context(nb::module_& module) {
  static const std::array<PyType_Slot, 2> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(Block::lend)}, {0, nullptr}}};
  const nb::class_<Block> block(module, "Block", nb::type_slots(slots.data()));
  nb::class_<Context>(module, "Context")
      .def(nb::init<const Engine&, std::vector<Context::Output>>())
      .def("set_profile", &Context::set_profile, nb::arg().none())
      .def("run", &Context::run, nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("finish", &Context::finish);
}

}  // namespace tenon::python
