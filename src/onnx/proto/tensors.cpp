// TensorProto, in all the ways that it can hold its elements.
#include <algorithm>
#include <climits>
#include <cstring>

#include "base/error.h"
#include "base/foreign_files.h"
#include "base/narrow.h"
#include "base/parsing.h"
#include "onnx/proto/convert.h"
#include "onnx/tensor_file.h"

namespace tenon::importer {
namespace {

using onnx::TensorProto;

uint64_t parse_count(const onnx::StringStringEntryProto& entry) {
  const std::string_view digits = entry.value();
  if (const std::optional<uint64_t> count = number_in<uint64_t>(digits)) return *count;
  fail("its external data has the {} \"{}\", which is not a count of bytes", entry.key(), digits);
}

/// Shares `data`, unless it is packed, misaligned or holds bools, whose bytes must become 0 or 1.
Tensor from_bytes(DType dtype, const Ints& shape, const std::shared_ptr<const void>& data) {
  if (dtype == DType::Bool) return Tensor(DType::U8, shape, data).cast(DType::Bool);
  if (bit_size(dtype) < 8) return unpack(dtype, shape, data.get());
  if (data && reinterpret_cast<uintptr_t>(data.get()) % byte_size(dtype) == 0) {
    return {dtype, shape, data};
  }
  Tensor copy(dtype, shape);
  if (copy.size() != 0) std::memcpy(copy.mutable_data(), data.get(), copy.bytes());
  return copy;
}

/// A small type sits in the low bytes of a wider field.
template <class Field>
Tensor from_field(DType dtype, const Ints& shape, const Field& field) {
  if (field.size() != element_count(shape)) {
    fail("it holds {} values, but its shape {} needs {}", field.size(), shape,
         element_count(shape));
  }
  Tensor tensor(dtype, shape);
  const size_t width = byte_size(dtype);
  for (int i = 0; i < field.size(); ++i) {
    std::memcpy(&tensor.mutable_elements<char>()[i * width], &field[i], width);
  }
  return tensor;
}

Tensor read_elements(TensorProto& proto, DType dtype, ExternalData& files) {
  const Ints shape(proto.dims().begin(), proto.dims().end());
  const size_t bytes = packed_size(dtype, element_count(shape));
  if (proto.has_segment()) fail("it is stored in segments, which Tenon does not read");
  if (proto.data_location() == TensorProto::EXTERNAL) {
    return from_bytes(dtype, shape, files.map(external_range(proto), bytes));
  }
  if (proto.has_raw_data()) {
    const auto raw = std::make_shared<std::string>(std::move(*proto.mutable_raw_data()));
    if (raw->size() != bytes) {
      fail("it holds {} bytes, but {}{} needs {}", raw->size(), dtype, shape, bytes);
    }
    return from_bytes(dtype, shape, {raw, raw->data()});
  }
  if (bit_size(dtype) < 8) {
    // Each value of the field holds one packed byte.
    const std::vector<uint8_t> packed(proto.int32_data().begin(), proto.int32_data().end());
    if (packed.size() != bytes) {
      fail("it holds {} packed bytes, but {}{} needs {}", packed.size(), dtype, shape, bytes);
    }
    return unpack(dtype, shape, packed.data());
  }
  switch (dtype) {
    case DType::F32:
      return from_field(dtype, shape, proto.float_data());
    case DType::F64:
      return from_field(dtype, shape, proto.double_data());
    case DType::I64:
      return from_field(dtype, shape, proto.int64_data());
    case DType::U32:
    case DType::U64:
      return from_field(dtype, shape, proto.uint64_data());
    case DType::Bool:
      return from_field(DType::I32, shape, proto.int32_data()).cast(DType::Bool);
    default:
      return from_field(dtype, shape, proto.int32_data());
  }
}

/// `indices` has one flat position for each value, or one row of coordinates.
Tensor densify(const Tensor& values, const Tensor& indices, const Ints& shape) {
  Tensor dense(values.dtype(), shape);
  const Ints limits = indices.shape().size() == 1 ? Ints{dense.size()} : shape;
  if (indices.size() != values.size() * std::ssize(limits)) {
    fail("a sparse tensor has {} values, but indices of shape {}", values.size(), indices.shape());
  }
  const Ints coordinates = indices.to_integers();
  auto next = coordinates.begin();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t limit : limits) {
      if (*next < 0 || *next >= limit) fail("sparse index {} is outside shape {}", *next, shape);
      position = position * limit + *next++;
    }
    dense.set(position, values.at(i));
  }
  return dense;
}

}  // namespace

ExternalRange external_range(const TensorProto& proto) {
  ExternalRange range;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") range.location = entry.value();
    if (entry.key() == "offset") range.offset = parse_count(entry);
    if (entry.key() == "length") range.length = parse_count(entry);
  }
  if (range.location.empty()) fail("its data is external, but no file is named");
  return range;
}

TensorProto to_proto(const Tensor& tensor) {
  TensorProto proto;
  proto.set_data_type(code_of_dtype(tensor.dtype()));
  for (const int64_t size : tensor.shape()) proto.add_dims(size);
  proto.set_raw_data(pack(tensor));
  return proto;
}

std::string name_of_type_code(int64_t code) {
  if (code != static_cast<int>(code) || !TensorProto::DataType_IsValid(static_cast<int>(code))) {
    return text("unknown type {}", code);
  }
  std::string name(TensorProto::DataType_Name(static_cast<TensorProto::DataType>(code)));
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  return name;
}

std::variant<Tensor, Unreadable> convert(TensorProto& proto, ExternalData& files) {
  const std::optional<DType> dtype = dtype_of_code(proto.data_type());
  if (!dtype) return Unreadable{"a tensor of " + name_of_type_code(proto.data_type())};
  try {
    return read_elements(proto, *dtype, files);
  } catch (const Error& error) {
    throw error.within(proto.name().empty() ? "a tensor" : text("tensor \"{}\"", proto.name()));
  }
}

std::variant<Tensor, Unreadable> convert(onnx::SparseTensorProto& proto, ExternalData& files) {
  auto values = convert(*proto.mutable_values(), files);
  auto indices = convert(*proto.mutable_indices(), files);
  if (std::holds_alternative<Unreadable>(values)) return values;
  if (std::holds_alternative<Unreadable>(indices)) return indices;
  return densify(std::get<Tensor>(values), std::get<Tensor>(indices),
                 {proto.dims().begin(), proto.dims().end()});
}

bool parse(google::protobuf::MessageLite& message, std::string_view bytes) {
  if (bytes.size() > INT_MAX) {
    throw Error(text("the file has {} bytes, and ONNX files end at 2 GiB", bytes.size()),
                "save the tensors as external data");
  }
  return message.ParseFromString(bytes);
}

}  // namespace tenon::importer

namespace tenon {

NamedTensor read_tensor_proto(const std::string& path) {
  const MappedFile file = map_data(path, "tensor file");
  try {
    onnx::TensorProto proto;
    if (!importer::parse(proto, file.contents()) || proto.data_type() == 0) {
      throw Error("it is not an ONNX tensor, or is truncated",
                  "write it with onnx.save_tensor(onnx.numpy_helper.from_array(...))");
    }
    importer::ExternalData files(path);
    const auto value = importer::convert(proto, files);
    if (const auto* other = std::get_if<importer::Unreadable>(&value)) {
      fail("it is {}, which Tenon does not support", other->what);
    }
    return {proto.name(), std::get<Tensor>(value)};
  } catch (const Error& error) {
    throw error.within(text("cannot read \"{}\"", path));
  }
}

void write_tensor_proto(const std::string& path, const NamedTensor& tensor) {
  onnx::TensorProto proto = importer::to_proto(tensor.tensor);
  proto.set_name(tensor.name);
  if (proto.ByteSizeLong() > INT_MAX) {
    throw Error(text("cannot write \"{}\": a .pb file holds less than 2 GiB", path),
                "save the tensor as .npy or .bin");
  }
  AtomicFile file(path);
  file.write(proto.SerializeAsString());
  file.commit();
}

}  // namespace tenon
