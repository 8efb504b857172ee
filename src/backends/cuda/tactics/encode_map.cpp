#include "backends/cuda/tactics/encode_map.h"

#include "backends/cuda/codegen/slabs.h"
#include "backends/cuda/runtime.h"

namespace tenon::cuda {
namespace {

template <class T>
std::vector<T> as(const Ints& values, int64_t scale = 1) {
  std::vector<T> converted;
  for (const int64_t value : values) converted.push_back(static_cast<T>(value * scale));
  return converted;
}

}  // namespace

CUtensorMap encode(const TensorMap& map, void* buffer) {
  static auto* const tiled =
      driver_function<decltype(cuTensorMapEncodeTiled)>("cuTensorMapEncodeTiled");
  static auto* const windowed =
      driver_function<decltype(cuTensorMapEncodeIm2col)>("cuTensorMapEncodeIm2col");
  const auto width = static_cast<int64_t>(byte_size(map.dtype));
  void* const start = static_cast<std::byte*>(buffer) + map.offset * width;
  const auto sizes = as<cuuint64_t>(map.sizes);
  const auto strides = as<cuuint64_t>(map.strides, width);
  const auto box = as<cuuint32_t>(map.box);
  std::vector<cuuint32_t> steps(sizes.size(), 1);
  std::ranges::copy(as<cuuint32_t>(map.steps), steps.begin() + 1);

  const auto type = width == 1   ? CU_TENSOR_MAP_DATA_TYPE_UINT8
                    : width == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                 : CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  const auto swizzle =
      map.box[0] * width == kLineBytes ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  CUtensorMap encoded{};
  const auto call = [&](auto* function, auto... geometry) {
    return function(&encoded, type, sizes.size(), start, sizes.data(), strides.data(), geometry...,
                    steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                    CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  const CUresult status = map.steps.empty() ? call(tiled, box.data())
                                            : call(windowed, as<int>(map.lower).data(),
                                                   as<int>(map.upper).data(), box[0], box[1]);
  if (status != CUDA_SUCCESS) {
    throw Error(text("the driver refuses a tensor map of sizes {} (error {})", map.sizes,
                     static_cast<int>(status)),
                "update the driver", Fault::Device);
  }
  return encoded;
}

}  // namespace tenon::cuda
