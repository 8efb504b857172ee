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

/// The tensors of a run, or of many, whose memory it keeps.
class Tensors {
 public:
  struct Memory {
    const void* data;
    size_t bytes;
    std::span<const int64_t> shape;
  };

  /// Where an output goes: to a given tensor, to one from `make`, or else to a new NumPy array.
  struct Place {
    nb::object tensor;
    const void* data = nullptr;
    Ints shape;
    nb::object make;
  };

  explicit Tensors(const nb::list& given) : places(given.size()) {
    for (size_t i = 0; i < places.size(); ++i) {
      const nb::object place = given[i];
      if (nb::isinstance<nb::tuple>(place)) {
        const auto [tensor, held] = nb::cast<std::pair<nb::object, nb::object>>(place);
        const Memory memory = hold(held);
        places[i] = {tensor, memory.data, Ints(memory.shape.begin(), memory.shape.end())};
      } else if (!place.is_none()) {
        places[i].make = place;
      }
    }
  }

  /// The shape is valid only until the next call. A DLPack capsule takes several times as long to
  /// make and to read as the other two forms.
  Memory hold(nb::handle tensor) {
    if (nb::isinstance<nb::tuple>(tensor)) {
      const auto span = nb::borrow<nb::tuple>(tensor);
      if (span.size() != 3) throw nb::value_error("not an address, a shape and a size");
      shape_.clear();
      for (const nb::handle size : nb::cast<nb::tuple>(span[1])) {
        shape_.push_back(nb::cast<int64_t>(size));
      }
      return {pointer_at(nb::cast<uintptr_t>(span[0])), nb::cast<size_t>(span[2]), shape_};
    }
    if (PyObject_CheckBuffer(tensor.ptr()) != 0) {
      const Buffer& it = buffers_.emplace_back(tensor);
      return {it.buf, static_cast<size_t>(it.len), {it.shape, static_cast<size_t>(it.ndim)}};
    }
    Dense& it = capsules_.emplace_back();
    if (!nb::try_cast(tensor, it, /*convert=*/false)) {
      fail(TENON_BAD_INPUT, "a tensor on the GPU is not dense and row-major\n  make it so");
    }
    return {it.data(), it.nbytes(), {it.shape_ptr(), it.ndim()}};
  }

  std::vector<Place> places;

 private:
  using Dense = nb::ndarray<nb::ro, nb::c_contig>;

  struct Buffer : Py_buffer {
    explicit Buffer(nb::handle array) : Py_buffer() {
      if (PyObject_GetBuffer(array.ptr(), this, PyBUF_ND) != 0) throw nb::python_error();
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { PyBuffer_Release(this); }
  };

  Ints shape_;
  std::deque<Buffer> buffers_;
  std::vector<Dense> capsules_;
};

class Context {
 public:
  /// An output's name, and its NumPy type.
  using Output = std::pair<nb::str, nb::object>;
  using Stream = std::optional<uintptr_t>;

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
  /// that of each input. `places` has for each output a tensor and its memory; or a function from
  /// its shape to a new tensor and its address; or None, for a new NumPy array. Gives the outputs
  /// by name. A context is for either this or `bind`.
  nb::dict run(const nb::list& inputs, const nb::list& places, Stream stream, bool waits) {
    Run run(*this);
    Tensors tensors(places);
    bind_to(tensors, inputs);
    return launch(run, tensors, stream, waits);
  }

  /// The first half of `run`, after which `run_bound` does the second any number of times.
  void bind(const nb::list& inputs, const nb::list& places) {
    bound_ = std::make_unique<Tensors>(places);
    bind_to(*bound_, inputs);
  }

  /// Fails as a run would, as far as the shapes that are bound tell.
  void check_bound(const Engine& engine) {
    without_gil(tenon_context_prepare, handle_.get(), nullptr);
    const auto ports = ports_of(engine, tenon_engine_output, outputs_.size());
    for (size_t i = 0; i < ports.size(); ++i) {
      const Tensors::Place& place = bound().places[i];
      Ints shape(ports[i].rank);
      check(tenon_context_output_shape(handle_.get(), i, shape.size(), shape.data()));
      const auto allows = [](int64_t size, int64_t given) { return size < 0 || size == given; };
      if (place.tensor && !std::ranges::equal(shape, place.shape, allows)) {
        refuse_shape(i, shape, place.shape);
      }
    }
  }

  nb::dict run_bound(Stream stream, bool waits) {
    Run run(*this);
    return launch(run, bound(), stream, waits);
  }

  void finish() { without_gil(tenon_context_finish, handle_.get()); }

 private:
  using Clock = std::chrono::steady_clock;

  /// A new output: the tensor that its place made, or else memory that NumPy will own.
  struct Made {
    nb::object tensor;
    Block block;
    Ints shape;
  };

  struct Run {
    explicit Run(Context& context) : context(context), made(context.outputs_.size()) {
      if (context.run_ != nullptr) {
        fail(TENON_MISUSE, "the context or binding is in use\n  give each thread one of its own");
      }
      context.run_ = this;
    }
    Run(const Run&) = delete;
    ~Run() { context.run_ = nullptr; }

    Context& context;
    std::span<const Tensors::Place> places;
    std::vector<Made> made;
    Clock::time_point last_poll = Clock::now();
    /// What a callback could not throw.
    std::exception_ptr failure;
  };

  const Tensors& bound() const {
    if (!bound_) throw nb::value_error("nothing is bound");
    return *bound_;
  }

  void bind_to(Tensors& tensors, const nb::list& inputs) {
    if (inputs.size() != inputs_.size() || tensors.places.size() != outputs_.size()) {
      throw nb::value_error("not one array for each input, and one place for each output");
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const auto [data, bytes, shape] = tensors.hold(inputs[i]);
      check(tenon_context_set_input_shape(handle_.get(), i, shape.size(), shape.data()));
      check(tenon_context_bind_input(handle_.get(), i, inputs_[i].type, data, bytes));
    }
  }

  nb::dict launch(Run& run, const Tensors& tensors, Stream stream, bool waits) {
    run.places = tensors.places;
    TenonStatus status = TENON_OK;
    {
      const nb::gil_scoped_release released;
      status = stream ? enqueue(*stream, waits) : tenon_context_run(handle_.get());
    }
    if (run.failure) std::rethrow_exception(run.failure);
    check(status);

    nb::dict results;
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const nb::object& tensor = run.places[i].make ? run.made[i].tensor : run.places[i].tensor;
      results[outputs_[i].first] = tensor ? tensor : to_numpy(i, run.made[i]);
    }
    return results;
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

  [[noreturn]] void refuse_shape(size_t output, std::span<const int64_t> shape,
                                 const Ints& given) const {
    const nb::gil_scoped_acquire held;
    const nb::str message(
        "output \"{}\" has shape {}, but its tensor has {}\n"
        "  give one of that shape, or leave it out");
    fail(TENON_BAD_INPUT,
         message.format(outputs_[output].first, sizes(shape.data(), shape.size()), given).c_str());
  }

  void* memory_for(size_t output, std::span<const int64_t> shape, size_t bytes) {
    const Tensors::Place& place = run_->places[output];
    if (place.tensor) {
      if (!std::ranges::equal(shape, place.shape)) refuse_shape(output, shape, place.shape);
      return const_cast<void*>(place.data);
    }
    Made& made = run_->made[output];
    if (place.make) {
      const nb::gil_scoped_acquire held;
      const auto [tensor, address] =
          nb::cast<std::pair<nb::object, uintptr_t>>(place.make(tuple_of(shape)));
      made.tensor = tensor;
      return pointer_at(address);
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
  /// Outlasts the handle, whose end waits for the runs that use it.
  std::unique_ptr<Tensors> bound_;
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
      .def("bind", &Context::bind)
      .def("check_bound", &Context::check_bound)
      .def("run_bound", &Context::run_bound, nb::arg().none(), nb::arg())
      .def("finish", &Context::finish);
}

}  // namespace tenon::python
