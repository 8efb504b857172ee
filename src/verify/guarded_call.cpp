#include "verify/guarded_call.h"

namespace tenon {
namespace {

constexpr size_t kGuardBytes = 64 * kBufferAlignment;
/// More than one, so that a kernel's threaded path is the one tried.
constexpr int kThreads = 2;

std::string_view bytes_of(const Tensor& tensor) {
  return {tensor.elements<char>().data(), tensor.bytes()};
}

Tensor tensor_of(DType dtype, const Ints& shape, std::string_view bytes) {
  Tensor tensor(dtype, shape);
  bytes.copy(tensor.mutable_elements<char>().data(), tensor.bytes());
  return tensor;
}

}  // namespace

void* GuardedCall::Region::address() const {
  return memory ? static_cast<char*>(memory.get()) + kGuardBytes : nullptr;
}

GuardedCall::GuardedCall(const KernelSetup& setup, const Tensors& operands, Fillings fillings)
    : setup_(setup),
      fillings_(fillings),
      call_(setup.node, setup.form, {}),
      outputs_(setup.form.outputs.types.size()) {
  for (const Tensor& operand : operands) {
    const size_t bytes = operand.size() * byte_size(setup.form.operands[operands_.size()].dtype);
    operands_.push_back(make_region(text("operand {}", operands_.size()), std::string(bytes, 0)));
  }
  set_operands(operands);
  for (const TensorType& type : setup.form.outputs.types) {
    const Ints& shape = shapes_.emplace_back(Bindings{}.evaluate(type.shape));
    if (std::ranges::count(shape, -1) == 0) allocate_output(shapes_.size() - 1, shape);
  }
  counts_ = make_region("the counts", std::string(call_.count_bytes(), 0));
  if (setup.kernel().entry.create != nullptr) state_ = call_.create_state(setup.kernel());
  const size_t workspace = call_.workspace_bytes(setup.kernel(), state_.get());
  workspace_ = make_region("the workspace", std::string(workspace, fillings.workspace));
  fault_ = make_region("the fault flag", std::string(sizeof(int32_t), 0));
  wait();
}

GuardedCall::Region GuardedCall::make_region(std::string name, std::string_view contents) const {
  Region region{std::move(name), nullptr,
                std::string(contents.size() + 2 * kGuardBytes, fillings_.guards)};
  region.image.replace(kGuardBytes, contents.size(), contents);
  region.memory = setup_.queue->allocate(region.image.size());
  setup_.queue->upload(region.memory.get(), region.image.data(), region.image.size());
  return region;
}

void* GuardedCall::allocate_output(size_t output, const Ints& shape) {
  const size_t bytes = element_count(shape) * byte_size(setup_.form.outputs.types[output].dtype);
  outputs_[output] = make_region(text("output {}", output), std::string(bytes, fillings_.outputs));
  shapes_[output] = shape;
  return outputs_[output].address();
}

Ints GuardedCall::order_of(size_t tensor, size_t rank) const {
  return setup_.form.channels_last[tensor] ? channels_last_order(rank) : row_major_order(rank);
}

void GuardedCall::set_operands(const Tensors& operands) {
  for (size_t i = 0; i < operands.size(); ++i) {
    const Tensor stored = operands[i]
                              .cast(setup_.form.operands[i].dtype)
                              .transposed(order_of(i, operands[i].shape().size()));
    operands_[i].image.replace(kGuardBytes, stored.bytes(), bytes_of(stored));
    setup_.queue->upload(operands_[i].address(), stored.data(), stored.bytes());
  }
}

void GuardedCall::launch() {
  std::vector<void*> addresses;
  addresses.reserve(operands_.size() + outputs_.size() + 1);
  for (const Region& region : operands_) addresses.push_back(region.address());
  for (const Region& region : outputs_) addresses.push_back(region.address());
  addresses.push_back(counts_.address());
  call_.run(setup_.kernel(),
            {addresses, workspace_.address(), state_.get(), setup_.queue->stream(),
             setup_.probe != nullptr ? 1 : kThreads, static_cast<int32_t*>(fault_.address()), 1,
             [this](size_t output, const Ints& shape) { return allocate_output(output, shape); }});
}

std::vector<GuardedCall::Region*> GuardedCall::regions() {
  std::vector<Region*> all{&counts_, &workspace_, &fault_};
  for (Region& region : operands_) all.push_back(&region);
  for (Region& region : outputs_) {
    if (region.memory) all.push_back(&region);
  }
  return all;
}

std::function<void()> GuardedCall::snapshot() {
  std::vector<std::pair<Region*, Region>> copies;
  for (Region* region : regions())
    copies.emplace_back(region, make_region("", contents_of(*region)));
  return [copies, queue = setup_.queue] {
    for (const auto& [region, copy] : copies) {
      queue->copy(region->memory.get(), copy.memory.get(), copy.image.size());
      region->image = copy.image;
    }
  };
}

void GuardedCall::wait() const {
  if (setup_.probe != nullptr) setup_.probe->wait_for_device();
}

std::string GuardedCall::download(const Region& region) const {
  std::string image(region.image.size(), 0);
  setup_.queue->download(image.data(), region.memory.get(), image.size());
  return image;
}

bool GuardedCall::has_written() {
  wait();
  return std::ranges::any_of(
      regions(), [&](const Region* region) { return download(*region) != region->image; });
}

std::string GuardedCall::contents_of(const Region& region) const {
  const std::string image = download(region);
  const size_t end = image.size() - kGuardBytes;
  const size_t first = image.find_first_not_of(fillings_.guards);
  const size_t last = image.find_last_not_of(fillings_.guards);
  if (first < kGuardBytes) {
    throw Mistake(
        "overrun",
        text("it writes {} bytes before the start of {}", kGuardBytes - first, region.name),
        "look for an index that can be negative");
  }
  if (last != std::string::npos && last >= end) {
    throw Mistake("overrun",
                  text("it writes {} bytes past the end of {}, which has {}", last + 1 - end,
                       region.name, end - kGuardBytes),
                  "test each index against the size, or declare the size that it needs");
  }
  return image.substr(kGuardBytes, end - kGuardBytes);
}

std::optional<Tensors> GuardedCall::results() {
  wait();
  for (const Region& region : operands_) {
    const std::string now = contents_of(region);
    if (region.image.compare(kGuardBytes, now.size(), now) == 0) continue;
    throw Mistake("changed input", text("it changes its input ({})", region.name),
                  "other nodes read that tensor too: work in an output or in the workspace");
  }
  contents_of(workspace_);
  const DeclaredOutputs& declared = setup_.form.outputs;
  const Tensor counts = tensor_of(DType::I64, {declared.counted()}, contents_of(counts_));
  Tensors outputs;
  for (size_t i = 0; i < outputs_.size(); ++i) {
    const Ints order = order_of(operands_.size() + i, shapes_[i].size());
    Ints stored;
    for (const int64_t axis : order) stored.push_back(shapes_[i][axis]);
    const Ints stored_strides = row_major_strides(stored);
    Ints strides(order.size());
    for (size_t axis = 0; axis < order.size(); ++axis) strides[order[axis]] = stored_strides[axis];
    outputs.push_back(tensor_of(declared.types[i].dtype, stored, contents_of(outputs_[i]))
                          .strided(shapes_[i], strides));
  }
  if (contents_of(fault_).find_first_not_of('\0') != std::string::npos) return std::nullopt;
  return as_counted(outputs, declared, counts.to_integers());
}

Tensors as_counted(Tensors outputs, const DeclaredOutputs& declared, const Ints& counts) {
  size_t next = 0;
  for (const DeclaredOutputs::Open& open : declared.open) {
    if (!open.most) continue;
    const int64_t count = counts[next++];
    const int64_t most = Bindings{}.evaluate(*open.most);
    if (count < 0 || count > most) {
      throw Mistake("count", text("count {} is {}, outside its bound of {}", next - 1, count, most),
                    "correct the count, or give `counted` a bound that holds for all data");
    }
    for (const auto& [output, axis] : open.axes) {
      Ints shape = outputs[output].shape();
      shape[axis] = count;
      outputs[output] = tensor_of(outputs[output].dtype(), shape, bytes_of(outputs[output]));
    }
  }
  return outputs;
}

}  // namespace tenon
