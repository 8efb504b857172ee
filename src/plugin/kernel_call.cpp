#include "plugin/kernel_call.h"

namespace tenon {
namespace {

Ints known_sizes(const Dims& dims, const Bindings& sizes) {
  Ints values;
  for (const Expr size : dims) values.push_back(sizes.apply(size).constant().value_or(-1));
  return values;
}

bool is_open(const Ints& shape) { return std::ranges::count(shape, -1) != 0; }

}  // namespace

std::string qualified_name(const op::Custom& node) {
  return node.domain.empty() ? node.name : text("{}::{}", node.domain, node.name);
}

void* KernelStates::of(const op::Custom& node, const PluginKernel& kernel) {
  if (kernel.entry.create == nullptr) return nullptr;
  const std::pair key(node.instance, &kernel);
  if (!states_.contains(key)) {
    states_.emplace(key, KernelCall(node, *node.kernels, {}).create_state(kernel));
  }
  return states_[key].get();
}

KernelCall::KernelCall(const op::Custom& node, const BoundKernels& form, const Bindings& sizes)
    : TenonCall{},
      name_(qualified_name(node)),
      definition_(form.definition),
      attributes_(node.settings),
      count_bytes_(form.outputs.counted() * sizeof(int64_t)) {
  for (const TensorType& operand : form.operands) {
    tensors_.push_back(&describe(operand, form.channels_last[tensors_.size()], sizes));
  }
  for (const TensorType& output : form.outputs.types) {
    tensors_.push_back(&describe(output, form.channels_last[tensors_.size()], sizes));
    outputs_.push_back(&tensors_.back()->view);
    const Ints& shape = tensors_.back()->shape;
    has_work_ |= is_open(shape) || std::ranges::count(shape, 0) == 0;
  }
  for (const std::optional<CustomInput>& input : inputs_of(node)) {
    if (!input || input->operand) {
      inputs_.push_back(input ? &tensors_[*input->operand]->view : nullptr);
      continue;
    }
    Described& vector = describe({DType::I64, {std::ssize(input->contents)}}, false, sizes);
    vector.contents = known_sizes(input->contents, sizes);
    vector.view.data = vector.contents.data();
    inputs_.push_back(&vector.view);
  }
  struct_size = sizeof(TenonCall);
  device = form.device;
  input_count = inputs_.size();
  inputs = inputs_.data();
  output_count = outputs_.size();
  outputs = outputs_.data();
  attribute = exposed<&KernelCall::on_attribute, nullptr>;
  fail = exposed<&KernelCall::on_fail, TENON_FAILED>;
  allocate = exposed<&KernelCall::on_allocate, nullptr>;
  store = exposed<&KernelCall::on_store, TENON_FAILED>;
  warn = exposed<&KernelCall::on_warn, TENON_FAILED>;
  for (const AttributeView& view : attributes_.all()) {
    if (view.get()->name != kSavedState) {
      listed_.push_back(view.get());
    } else if (view.get()->kind == TENON_ATTRIBUTE_TENSOR) {
      const Tensor& bytes = view.setting().value;
      saved = bytes.bytes() != 0 ? bytes.data() : "";
      saved_bytes = bytes.bytes();
    }
  }
  attribute_count = listed_.size();
  attributes = listed_.data();
}

KernelCall::Described& KernelCall::describe(const TensorType& type, bool channels_last,
                                            const Bindings& sizes) {
  Described& made = described_.emplace_back();
  made.shape = known_sizes(type.shape, sizes);
  made.sizes = type.shape;
  made.opt = made.shape;
  for (const Expr size : type.shape) {
    made.min.push_back(size == -1 ? 0 : std::max<int64_t>(size.range().min, 0));
    made.max.push_back(size == -1 ? kAnySize.max : size.range().max);
  }
  made.view = {sizeof(TenonBuffer),
               to_abi(type.dtype),
               channels_last ? TENON_CHANNELS_LAST : TENON_ROW_MAJOR,
               made.shape.size(),
               made.shape.data(),
               nullptr,
               made.min.data(),
               made.opt.data(),
               made.max.data()};
  return made;
}

template <class Work>
auto KernelCall::naming_it(Work work) {
  boundary = {};
  try {
    return work();
  } catch (const Error& error) {
    throw error.within(text("the {} kernel of {}", device == TENON_CPU ? "CPU" : "CUDA", name_));
  }
}

bool KernelCall::is_supported_by(const PluginKernel& kernel) {
  const TenonKernel& entry = kernel.entry;
  return naming_it([&] {
           return boundary.enter([&] { return entry.supports(this, entry.user_data); });
         }) != 0;
}

size_t KernelCall::workspace_bytes(const PluginKernel& kernel, void* kernel_state) {
  constexpr size_t kMostBytes = size_t{1} << 46;
  const TenonKernel& entry = kernel.entry;
  if (entry.workspace == nullptr || !has_work_) return 0;
  state = kernel_state;
  return naming_it([&] {
    const size_t bytes = boundary.enter([&] { return entry.workspace(this, entry.user_data); });
    if (bytes > kMostBytes) throw Error(text("it asks for {} bytes of workspace", bytes));
    return bytes;
  });
}

std::shared_ptr<void> KernelCall::create_state(const PluginKernel& kernel) {
  void* made = nullptr;
  naming_it(
      [&] { call([&] { return kernel.entry.create(this, &made, kernel.entry.user_data); }); });
  return {made, [entry = kernel.entry, loaded = definition_](void* held) {
            if (entry.destroy != nullptr) entry.destroy(held, entry.user_data);
          }};
}

Setting KernelCall::save(const Bindings& opt_sizes,
                         const std::function<void(std::string)>& on_warning) {
  for (Described& tensor : described_) {
    std::ranges::copy(known_sizes(tensor.sizes, opt_sizes), tensor.opt.begin());
  }
  on_warning_ = on_warning;
  const TenonOperator& entry = definition_->entry;
  naming_it([&] { call([&] { return entry.save(this, entry.user_data); }); });
  on_warning_ = nullptr;
  Tensor bytes(DType::U8, {std::ssize(stored_)});
  std::ranges::copy(stored_, bytes.mutable_elements<char>().begin());
  return {std::string(kSavedState), TENON_ATTRIBUTE_TENSOR, bytes};
}

TenonStatus KernelCall::on_store(const void* data, size_t bytes) {
  if (!on_warning_) throw Error("it calls `store` outside its `save` function");
  stored_ = copied<char>(data, bytes);
  return TENON_OK;
}

TenonStatus KernelCall::on_warn(const char* message) {
  if (!on_warning_) throw Error("it calls `warn` outside its `save` function");
  on_warning_(copied(message));
  return TENON_OK;
}

void KernelCall::run(const PluginKernel& kernel, const KernelFrame& frame) {
  if (!has_work_) return;
  for (size_t i = 0; i < tensors_.size(); ++i) tensors_[i]->view.data = frame.addresses[i];
  frame_ = &frame;
  stream = frame.stream;
  threads = frame.threads;
  workspace = frame.workspace;
  state = frame.state;
  counts = count_bytes_ != 0 ? static_cast<int64_t*>(frame.addresses[tensors_.size()]) : nullptr;
  fault = frame.fault;
  fault_code = frame.fault_code;
  naming_it([&] {
    call([&] { return kernel.entry.run(this, kernel.entry.user_data); });
    for (size_t i = 0; i < outputs_.size(); ++i) {
      if (outputs_[i]->data == nullptr) throw Error(text("it never allocated output {}", i));
    }
  });
}

void* KernelCall::on_allocate(size_t output, const int64_t* shape) {
  if (frame_ == nullptr || output >= outputs_.size() || outputs_[output]->data != nullptr) {
    throw Error(
        text("it allocates output {}, which has no unbounded size or has its memory", output));
  }
  Described& described = *tensors_[tensors_.size() - outputs_.size() + output];
  const Ints given = copied<int64_t>(shape, described.shape.size());
  const auto fits = [](int64_t size, int64_t declared) {
    return size >= 0 && (declared == -1 || size == declared);
  };
  if (!std::ranges::equal(given, described.shape, fits)) {
    throw Error(text("it allocates output {} with shape {}, but declared {}", output, given,
                     described.shape));
  }
  return described.view.data = frame_->allocate(output, given);
}

}  // namespace tenon
