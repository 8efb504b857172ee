// A plugin that relies on the context's cuBLAS handle.
#include <cublas_v2.h>

#include "bases.h"

namespace {

/// The product of a matrix with its transpose.
struct Gram : DynamicV2<Gram, char> {
  static constexpr const char* kName = "Gram";
  explicit Gram(const PluginFieldCollection& /*given*/) {}

  void attachToContext(cudnnContext*, cublasContext* given, IGpuAllocator*) noexcept override {
    cublas = given;
  }

  DimsExprs getOutputDimensions(int32_t, const DimsExprs* inputs, int32_t,
                                IExprBuilder&) noexcept override {
    return {2, {inputs[0].d[0], inputs[0].d[0]}};
  }

  int32_t enqueue(const PluginTensorDesc* in, const PluginTensorDesc*, const void* const* inputs,
                  void* const* outputs, void*, cudaStream_t stream) noexcept override {
    cudaStream_t bound = nullptr;
    if (cublasGetStream(cublas, &bound) != CUBLAS_STATUS_SUCCESS || bound != stream) return -1;
    const auto rows = static_cast<int>(in->dims.d[0]);
    const auto width = static_cast<int>(in->dims.d[1]);
    const auto* x = static_cast<const float*>(inputs[0]);
    const float one = 1;
    const float zero = 0;
    return cublasSgemm(cublas, CUBLAS_OP_T, CUBLAS_OP_N, rows, rows, width, &one, x, width, x,
                       width, &zero, static_cast<float*>(outputs[0]), rows);
  }

  cublasContext* cublas = nullptr;
};

using GramCreator = CreatorV2<Gram>;
REGISTER_TENSORRT_PLUGIN(GramCreator);

}  // namespace
