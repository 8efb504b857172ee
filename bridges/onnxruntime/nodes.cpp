// The API's functions on a node: its attributes, its shape inference and its computation.
#include <algorithm>
#include <utility>

#include "cuda_resources.h"
#include "objects.h"

namespace ort_bridge {
namespace {

using Info = OrtKernelInfo;
using Context = OrtKernelContext;
using Inference = OrtShapeInferContext;
using Attributes = tenon::Attributes<TenonCall>;

/// The API's way with lists: null asks for the size alone, and too little room is an error.
template <class Items, class T>
void copy_out(const Items& items, T* target, size_t* size) {
  const size_t room = std::exchange(*size, items.size());
  if (target == nullptr) return;
  expect(room >= items.size(), "the buffer for the result is too small");
  std::copy(items.begin(), items.end(), target);
}

void copy_out_string(const std::string& string, char* target, size_t* size) {
  copy_out(string + '\0', target, size);
}

OrtValue* copy_of(const TenonTensor& tensor) {
  auto value = std::make_unique<OrtValue>();
  value->info = {tensor.type, {tensor.shape, tensor.shape + tensor.rank}};
  const auto* bytes = static_cast<const char*>(tensor.data);
  value->storage.assign(bytes, bytes + bytes_of(value->info));
  value->data = value->storage.data();
  return value.release();
}

void provide_attributes(OrtApi& table) {
  table.KernelInfoGetAttribute_float = entry<[](const Info* info, const char* name, float* value) {
    *value = static_cast<float>(Attributes(info->call).real(name));
  }>;
  table.KernelInfoGetAttribute_int64 =
      entry<[](const Info* info, const char* name, int64_t* value) {
        *value = Attributes(info->call).integer(name);
      }>;
  table.KernelInfoGetAttribute_string = entry<[](const Info* info, const char* name, auto... out) {
    copy_out_string(Attributes(info->call).string(name), out...);
  }>;
  table.KernelInfoGetAttributeArray_float =
      entry<[](const Info* info, const char* name, auto... out) {
        copy_out(Attributes(info->call).reals(name), out...);
      }>;
  table.KernelInfoGetAttributeArray_int64 =
      entry<[](const Info* info, const char* name, auto... out) {
        copy_out(Attributes(info->call).integers(name), out...);
      }>;
  table.KernelInfoGetAttribute_tensor =
      entry<[](const Info* info, const char* name, OrtAllocator*, OrtValue** value) {
        *value = copy_of(Attributes(info->call).host_tensor(name));
      }>;
}

OrtTypeInfo* type_at(const TenonBuffer* const* buffers, size_t count, size_t index) {
  expect(index < count && buffers[index] != nullptr, "it asks about a tensor that is not there");
  return new OrtTypeInfo{info_of(*buffers[index])};
}

void provide_info(OrtApi& table) {
  table.KernelInfo_GetInputCount =
      entry<[](const Info* info, size_t* count) { *count = info->call->input_count; }>;
  table.KernelInfo_GetOutputCount =
      entry<[](const Info* info, size_t* count) { *count = info->call->output_count; }>;
  table.KernelInfo_GetInputTypeInfo = entry<[](const Info* info, size_t i, OrtTypeInfo** type) {
    *type = type_at(info->call->inputs, info->call->input_count, i);
  }>;
  table.KernelInfo_GetOutputTypeInfo = entry<[](const Info* info, size_t i, OrtTypeInfo** type) {
    *type = type_at(info->call->outputs, info->call->output_count, i);
  }>;
  table.KernelInfo_GetNodeName =
      entry<[](const Info* info, auto... out) { copy_out_string(info->name, out...); }>;
  // Every input arrives with each run.
  table.KernelInfoGetConstantInput_tensor =
      entry<[](const Info*, size_t, int* is_constant, const OrtValue** value) {
        *is_constant = 0;
        *value = nullptr;
      }>;
  // An info lasts as long as its kernel, so a copy can be the same object.
  table.CopyKernelInfo =
      entry<[](const Info* info, Info** copy) { *copy = const_cast<Info*>(info); }>;
}

std::string spelled(const int64_t* sizes, size_t rank) {
  std::string list;
  for (size_t axis = 0; axis < rank; ++axis) {
    list += (axis == 0 ? "" : ", ") + (sizes[axis] < 0 ? "?" : std::to_string(sizes[axis]));
  }
  return "[" + list + "]";
}

void give_output(Context* context, size_t index, const int64_t* sizes, size_t rank,
                 OrtValue** value) {
  TenonCall* call = context->call;
  *value = nullptr;
  if (index >= call->output_count) return;
  const TenonBuffer& buffer = *call->outputs[index];
  const auto fits = [](int64_t size, int64_t declared) { return declared < 0 || size == declared; };
  expect(std::equal(sizes, sizes + rank, buffer.shape, buffer.shape + buffer.rank, fits),
         "it gives output " + std::to_string(index) + " the shape " + spelled(sizes, rank) +
             ", and the engine expects " + spelled(buffer.shape, buffer.rank) +
             ": correct its shape function, or state the output's rank in the model's value_info");
  if (buffer.data == nullptr && call->allocate(call, index, sizes) == nullptr)
    throw std::bad_alloc();
  if (!context->outputs[index]) context->outputs[index] = value_of(buffer, call->device);
  *value = context->outputs[index].get();
}

void provide_context(OrtApi& table) {
  table.KernelContext_GetInputCount =
      entry<[](const Context* context, size_t* count) { *count = context->inputs.size(); }>;
  table.KernelContext_GetOutputCount =
      entry<[](const Context* context, size_t* count) { *count = context->outputs.size(); }>;
  table.KernelContext_GetInput =
      entry<[](const Context* context, size_t i, const OrtValue** value) {
        *value = i < context->inputs.size() ? context->inputs[i].get() : nullptr;
      }>;
  table.KernelContext_GetOutput = entry<give_output>;
  table.KernelContext_GetGPUComputeStream =
      entry<[](const Context* context, void** stream) { *stream = context->call->stream; }>;
  table.KernelContext_GetResource =
      entry<[](const Context* context, int /*version*/, int id, void** resource) {
        expect(context->call->device == TENON_CUDA,
               "it asks KernelContext_GetResource for a resource, and the CPU provider has none");
        *resource = context->cuda->get(id);
      }>;
  table.KernelContext_ParallelFor =
      entry<[](const Context*, void (*work)(void*, size_t), size_t count, size_t, void* data) {
        for (size_t i = 0; i < count; ++i) work(data, i);
      }>;
}

OrtOpAttrType kind_of(const TenonAttribute& attribute) {
  switch (attribute.kind) {
    case TENON_ATTRIBUTE_INT:
      return ORT_OP_ATTR_INT;
    case TENON_ATTRIBUTE_INTS:
      return ORT_OP_ATTR_INTS;
    case TENON_ATTRIBUTE_FLOAT:
      return ORT_OP_ATTR_FLOAT;
    case TENON_ATTRIBUTE_FLOATS:
      return ORT_OP_ATTR_FLOATS;
    case TENON_ATTRIBUTE_STRING:
      return ORT_OP_ATTR_STRING;
    case TENON_ATTRIBUTE_STRINGS:
      return ORT_OP_ATTR_STRINGS;
    default:
      return ORT_OP_ATTR_UNDEFINED;
  }
}

/// As ReadOpAttr gives them: each of a list of strings ends with a zero, and a lone one does not.
std::string bytes_in(const TenonAttribute& attribute) {
  std::string bytes;
  const auto append = [&](auto number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  const OrtOpAttrType kind = kind_of(attribute);
  for (size_t i = 0; i < attribute.count; ++i) {
    if (kind == ORT_OP_ATTR_INT || kind == ORT_OP_ATTR_INTS) {
      append(static_cast<const int64_t*>(attribute.values)[i]);
    } else if (kind == ORT_OP_ATTR_FLOAT || kind == ORT_OP_ATTR_FLOATS) {
      append(static_cast<float>(static_cast<const double*>(attribute.values)[i]));
    } else {
      bytes += static_cast<const char* const*>(attribute.values)[i];
      if (kind == ORT_OP_ATTR_STRINGS) bytes += '\0';
    }
  }
  return bytes;
}

void read_attribute(const OrtOpAttr* given, OrtOpAttrType kind, void* data, size_t room,
                    size_t* size) {
  expect(kind == kind_of(*given->attribute) && kind != ORT_OP_ATTR_UNDEFINED,
         std::string("attribute \"") + given->attribute->name + "\" is of another kind");
  const std::string bytes = bytes_in(*given->attribute);
  *size = bytes.size();
  expect(room >= bytes.size(), "the buffer for the result is too small");
  std::copy(bytes.begin(), bytes.end(), static_cast<char*>(data));
}

void provide_inference(OrtApi& table) {
  using Shape = OrtTensorTypeAndShapeInfo;
  table.ShapeInferContext_GetInputCount =
      entry<[](const Inference* context, size_t* count) { *count = context->inputs.size(); }>;
  table.ShapeInferContext_GetInputTypeShape =
      entry<[](const Inference* context, size_t i, Shape** shape) {
        *shape = &context->inputs.at(i);
      }>;
  table.ShapeInferContext_SetOutputTypeShape =
      entry<[](const Inference* context, size_t i, const Shape* shape) {
        if (i < context->outputs.size()) context->outputs[i] = *shape;
      }>;
  table.ShapeInferContext_GetAttribute =
      entry<[](const Inference* context, const char* name, const OrtOpAttr** found) {
        const TenonAttribute* attribute = context->node->attribute(context->node, name);
        expect(attribute != nullptr, std::string("attribute \"") + name + "\" is missing");
        *found = &context->attributes.emplace_back(attribute);
      }>;
  table.OpAttr_GetType = entry<[](const OrtOpAttr* given, OrtOpAttrType* kind) {
    *kind = kind_of(*given->attribute);
  }>;
  table.ReadOpAttr = entry<read_attribute>;
}

}  // namespace

void provide_nodes(OrtApi& table) {
  provide_attributes(table);
  provide_info(table);
  provide_context(table);
  provide_inference(table);
}

}  // namespace ort_bridge
