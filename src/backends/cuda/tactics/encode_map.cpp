#include "backends/cuda/tactics/encode_map.h"

#include "backends/cuda/runtime.h"

namespace tenon::cuda {
namespace {

/// Found through the runtime, so that this library loads where there is no driver.
template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned kSince = 12000;
  void* address = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &address, kSince, cudaEnableDefault, nullptr),
        "finding a driver function");
  TENON_ASSERT(address != nullptr);
  return reinterpret_cast<Function*>(address);
}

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
  void* const start = static_cast<uint16_t*>(buffer) + map.offset;
  const auto sizes = as<cuuint64_t>(map.sizes);
  const auto strides = as<cuuint64_t>(map.strides, sizeof(uint16_t));
  const auto box = as<cuuint32_t>(map.box);
  std::vector<cuuint32_t> steps(sizes.size(), 1);
  std::ranges::copy(as<cuuint32_t>(map.steps), steps.begin() + 1);

  CUtensorMap encoded{};
  const auto call = [&](auto* function, auto... geometry) {
    return function(&encoded, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, sizes.size(), start, sizes.data(),
                    strides.data(), geometry..., steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                    CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                    CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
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
