// Operators that are written in Python: the plugin ABI's tables, as objects that it can call.
#include <algorithm>
#include <cstring>
#include <deque>

#include "binding.h"

namespace tenon::python {
namespace {

/// The host has the cause, and reports that.
void require(bool succeeded) {
  if (!succeeded) throw std::runtime_error("an operation failed");
}

template <class T>
std::vector<T> values_of(const TenonAttribute& attribute) {
  const auto* first = static_cast<const T*>(attribute.values);
  return {first, first + attribute.count};
}

/// None, or its kind and a list of its values.
nb::object to_python(const TenonAttribute* attribute) {
  if (attribute == nullptr) return nb::none();
  const auto of = [&](const auto& values) { return nb::make_tuple(attribute->kind, values); };
  switch (attribute->kind) {
    case TENON_ATTRIBUTE_INT:
    case TENON_ATTRIBUTE_INTS:
      return of(values_of<int64_t>(*attribute));
    case TENON_ATTRIBUTE_FLOAT:
    case TENON_ATTRIBUTE_FLOATS:
      return of(values_of<double>(*attribute));
    case TENON_ATTRIBUTE_TENSOR: {
      const auto& it = *static_cast<const TenonTensor*>(attribute->values);
      return of(nb::make_tuple(copy_of(it.type, sizes(it.shape, it.rank), it.data)));
    }
    default:
      return of(texts(static_cast<const char* const*>(attribute->values), attribute->count));
  }
}

/// From a name, a kind and a list of values. It points into itself.
class Attribute {
 public:
  explicit Attribute(nb::handle given) : name_(nb::cast<std::string>(given[0])) {
    const nb::object values = given[2];
    view_ = {sizeof view_, name_.c_str(), nb::cast<int32_t>(given[1]), nb::len(values), nullptr};
    if (view_.kind == TENON_ATTRIBUTE_INT || view_.kind == TENON_ATTRIBUTE_INTS) {
      view_.values = (integers_ = nb::cast<Ints>(values)).data();
    } else if (view_.kind == TENON_ATTRIBUTE_FLOAT || view_.kind == TENON_ATTRIBUTE_FLOATS) {
      view_.values = (reals_ = nb::cast<std::vector<double>>(values)).data();
    } else if (view_.kind != TENON_ATTRIBUTE_TENSOR) {
      pointers_ = pointers_to(words_ = nb::cast<Words>(values));
      view_.values = static_cast<const void*>(pointers_.data());
    } else if (view_.count != 0) {
      view_.values = &(tensor_ = view_of(typed_ = nb::cast<Typed>(values[0])));
    }
  }
  Attribute(const Attribute&) = delete;

  const TenonAttribute* view() const { return &view_; }

 private:
  std::string name_;
  Ints integers_;
  std::vector<double> reals_;
  Words words_;
  std::vector<const char*> pointers_;
  Typed typed_;
  TenonTensor tensor_{};
  TenonAttribute view_{};
};

/// One of the host's tables. Python may keep this for longer than the call that it came with.
template <class Table>
struct Lent {
  Table* get() const {
    if (table != nullptr) return table;
    throw std::runtime_error("a value of an operator is used after the call that it was given to");
  }

  Table* table;
};

using Expansion = Lent<TenonBuilder>;
using Inference = Lent<TenonShapes>;
using Call = Lent<TenonCall>;

/// Calls a method of the definition with the table. The method gives None, or why it failed.
template <class Table>
TenonStatus call_back(Table* table, void* definition, const char* method) noexcept {
  const nb::gil_scoped_acquire held;
  nb::object lent;
  std::optional<std::string> failure;
  try {
    lent = nb::cast(Lent<Table>{table});
    const nb::handle self(static_cast<PyObject*>(definition));
    failure = nb::cast<std::optional<std::string>>(self.attr(method)(lent));
  } catch (const std::exception& error) {
    failure = error.what();
  }
  if (lent.is_valid()) nb::cast<Lent<Table>&>(lent).table = nullptr;
  return failure ? table->fail(table, failure->c_str()) : TENON_OK;
}

/// `add(host)` is called at once, and `definition` kept while the operator can be used.
template <class Add>
void add_plugin(Session& session, nb::handle definition, const Add& add) {
  struct Plugin {
    nb::object definition;
    const Add* add;
  };
  const auto label = nb::cast<std::string>(definition.attr("_label"));
  check(tenon_runtime_add_plugin(
      session.runtime.get(), label.c_str(),
      [](TenonHost* host, void* plugin) { (*static_cast<Plugin*>(plugin)->add)(host); },
      [](void* plugin) {
        const nb::gil_scoped_acquire held;
        delete static_cast<Plugin*>(plugin);
      },
      new Plugin{nb::borrow(definition), &add}));
}

void add_formula(Session& session, nb::handle definition, const char* domain, const char* name,
                 int32_t version, size_t least, std::optional<size_t> most, int32_t opset) {
  const TenonFormula formula{
      sizeof formula,
      domain,
      name,
      version,
      opset,
      least,
      most.value_or(TENON_ANY_COUNT),
      [](TenonBuilder* it, void* self) { return call_back(it, self, "_expand"); },
      definition.ptr()};
  add_plugin(session, definition, [&](TenonHost* host) { host->add_formula(host, &formula); });
}

int32_t is_row_major(TenonCall* call, void* /*definition*/) {
  const auto is_plain = [](const TenonBuffer* it) {
    return it == nullptr || it->layout == TENON_ROW_MAJOR;
  };
  return std::all_of(call->inputs, call->inputs + call->input_count, is_plain) &&
         std::all_of(call->outputs, call->outputs + call->output_count, is_plain);
}

/// Each of `rules` is a presence and an attribute.
void add_kernel(Session& session, nb::handle definition, const char* domain, const char* name,
                int32_t version, size_t least, std::optional<size_t> most, const nb::list& rules) {
  std::deque<Attribute> attributes;
  std::deque<TenonAttributeRule> views;
  std::vector<const TenonAttributeRule*> pointers;
  for (const nb::handle rule : rules) {
    pointers.push_back(&views.emplace_back(sizeof(TenonAttributeRule), nb::cast<int32_t>(rule[0]),
                                           attributes.emplace_back(rule[1]).view()));
  }
  const TenonKernel kernel{
      .struct_size = sizeof kernel,
      .device = TENON_CPU,
      .name = "numpy",
      .supports = is_row_major,
      .run = [](TenonCall* it, void* self) { return call_back(it, self, "_run"); },
      .user_data = definition.ptr()};
  const TenonKernel* kernels = &kernel;
  const TenonOperator whole{
      .struct_size = sizeof whole,
      .domain = domain,
      .name = name,
      .version = version,
      .min_inputs = least,
      .max_inputs = most.value_or(TENON_ANY_COUNT),
      .attribute_count = pointers.size(),
      .attributes = pointers.data(),
      .infer = [](TenonShapes* it, void* self) { return call_back(it, self, "_infer"); },
      .user_data = definition.ptr(),
      .kernel_count = 1,
      .kernels = &kernels};
  add_plugin(session, definition, [&](TenonHost* host) { host->add_operator(host, &whole); });
}

/// A function of a table, as a method.
template <class Table, class Result, class... Values>
auto method(Result (*Table::*function)(Table*, Values...)) {
  return [function](const Lent<Table>& it, Values... values) {
    return (it.get()->*function)(it.get(), values...);
  };
}

template <class Table>
nb::class_<Lent<Table>> bind_table(nb::module_& module, const char* name) {
  return nb::class_<Lent<Table>>(module, name)
      .def("input_count", [](const Lent<Table>& it) { return it.get()->input_count; })
      .def("attribute", [](const Lent<Table>& it, const char* attribute) {
        return to_python(it.get()->attribute(it.get(), attribute));
      });
}

std::vector<TenonValue> emit(const Expansion& it, const char* op,
                             const std::vector<TenonValue>& inputs, const nb::list& given,
                             size_t count) {
  std::deque<Attribute> attributes;
  std::vector<const TenonAttribute*> views;
  for (const nb::handle attribute : given)
    views.push_back(attributes.emplace_back(attribute).view());
  const TenonOperation operation{sizeof operation, op,           inputs.size(), inputs.data(),
                                 views.size(),     views.data(), count};
  std::vector<TenonValue> outputs(count);
  require(it.get()->emit(it.get(), &operation, outputs.data()) == TENON_OK);
  return outputs;
}

void bind_expansion(nb::module_& module) {
  bind_table<TenonBuilder>(module, "Expansion")
      .def("inputs",
           [](const Expansion& it) {
             return std::vector(it.get()->inputs, it.get()->inputs + it.get()->input_count);
           })
      .def("type", method(&TenonBuilder::type))
      .def("rank", method(&TenonBuilder::rank))
      .def("size", method(&TenonBuilder::size))
      .def("constant",
           [](const Expansion& it, const Typed& value, TenonType type) {
             const TenonTensor tensor = view_of(value);
             const TenonValue made = it.get()->constant(it.get(), &tensor, type);
             require(made != TENON_NO_VALUE);
             return made;
           })
      .def("emit", emit)
      .def("finish", [](const Expansion& it, const std::vector<TenonValue>& outputs) {
        require(it.get()->finish(it.get(), outputs.data(), outputs.size()) == TENON_OK);
      });
}

void bind_inference(nb::module_& module) {
  bind_table<TenonShapes>(module, "Inference")
      .def("type", method(&TenonShapes::type))
      .def("rank", method(&TenonShapes::rank))
      .def("size", method(&TenonShapes::size))
      .def("constant", method(&TenonShapes::constant))
      .def("apply", method(&TenonShapes::apply))
      .def("unbounded", method(&TenonShapes::unbounded))
      .def("known",
           [](const Inference& it, TenonSize size) {
             int64_t value = 0;
             return it.get()->known(it.get(), size, &value) != 0 ? std::optional(value)
                                                                 : std::nullopt;
           })
      .def("output", [](const Inference& it, TenonType type, const std::vector<TenonSize>& shape) {
        require(it.get()->output(it.get(), type, shape.size(), shape.data()) == TENON_OK);
      });
}

/// The package has checked the value against the output's type and its known sizes.
void write_output(const Call& it, size_t index, const Typed& value) {
  TenonCall* call = it.get();
  const TenonBuffer& output = *call->outputs[index];
  const Ints shape = sizes(output.shape, output.rank);
  const bool is_unbounded = std::ranges::count(shape, -1) != 0;
  void* data = is_unbounded ? call->allocate(call, index, value.second.shape_ptr()) : output.data;
  if (value.second.nbytes() == 0) return;
  require(data != nullptr);
  std::memcpy(data, value.second.data(), value.second.nbytes());
}

void bind_call(nb::module_& module) {
  bind_table<TenonCall>(module, "Call")
      .def("input",
           [](const Call& it, size_t index) -> nb::object {
             const TenonBuffer* input = it.get()->inputs[index];
             if (input == nullptr) return nb::none();
             return copy_of(input->type, sizes(input->shape, input->rank), input->data);
           })
      .def("outputs",
           [](const Call& it) {
             std::vector<std::pair<TenonType, Ints>> outputs;
             for (size_t i = 0; i < it.get()->output_count; ++i) {
               const TenonBuffer& output = *it.get()->outputs[i];
               outputs.emplace_back(output.type, sizes(output.shape, output.rank));
             }
             return outputs;
           })
      .def("write", write_output);
}

}  // namespace

void bind_operators(nb::module_& module) {
  const nb::arg given;
  module.def("add_formula", add_formula, given, given, given, given, given, given, nb::arg().none(),
             given);
  module.def("add_kernel", add_kernel, given, given, given, given, given, given, nb::arg().none(),
             given);
  bind_expansion(module);
  bind_inference(module);
  bind_call(module);
}

}  // namespace tenon::python
