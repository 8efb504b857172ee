// Custom operators for ONNX Runtime's CUDA provider, which know nothing of Tenon.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>
// The lite API takes a CudaContext only if that comes first.
#include <core/providers/cuda/cuda_context.h>
#include <onnxruntime_lite_custom_op.h>

namespace {

using Ort::Custom::CudaContext;
using Ort::Custom::Tensor;

constexpr const char* kCuda = "CUDAExecutionProvider";
constexpr float kOne = 1;
constexpr float kZero = 0;

void expect(bool condition, const char* message) {
  if (!condition) throw std::runtime_error(message);
}

/// The product of a matrix with its transpose, by cuBLAS. It has no shape function.
void gram(const CudaContext& cuda, const Tensor<float>& x, Tensor<float>& y) {
  cudaStream_t bound = nullptr;
  cublasGetStream(cuda.cublas_handle, &bound);
  expect(bound != nullptr && bound == cuda.cuda_stream, "cuBLAS is on another stream");
  const auto rows = static_cast<int>(x.Shape()[0]);
  const auto width = static_cast<int>(x.Shape()[1]);
  expect(cublasSgemm(cuda.cublas_handle, CUBLAS_OP_T, CUBLAS_OP_N, rows, rows, width, &kOne,
                     x.Data(), width, x.Data(), width, &kZero, y.Allocate({rows, rows}),
                     rows) == CUBLAS_STATUS_SUCCESS,
         "cuBLAS fails");
}

/// Whether cuDNN is on the stream, and whether the device is the current one, by way of memory
/// that is freed before it has been copied.
void resources(const CudaContext& cuda, const Tensor<float>& /*x*/, Tensor<int32_t>& y) {
  cudaStream_t bound = nullptr;
  cudnnGetStream(cuda.cudnn_handle, &bound);
  int device = -1;
  cudaGetDevice(&device);
  auto* facts = static_cast<int32_t*>(cuda.AllocDeferredCpuMem(2 * sizeof(int32_t)));
  facts[0] = bound != nullptr && bound == cuda.cuda_stream;
  facts[1] = device == cuda.device_id;
  cuda.FreeDeferredCpuMem(facts);
  cudaMemcpyAsync(y.Allocate({2}), facts, 2 * sizeof(int32_t), cudaMemcpyHostToDevice,
                  cuda.cuda_stream);
}

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names.
/// Its input twice over, on the stream that the older API gives.
struct TwiceKernel {
  static void Compute(OrtKernelContext* given) {
    const Ort::KernelContext context(given);
    const Ort::ConstValue x = context.GetInput(0);
    expect(x.GetTensorMemoryInfo().GetDeviceType() == OrtMemoryInfoDeviceType_GPU,
           "its input is not on the GPU");
    const auto count = static_cast<int64_t>(x.GetTensorTypeAndShapeInfo().GetElementCount());
    auto* y = context.GetOutput(0, {2 * count}).GetTensorMutableData<float>();
    for (float* half : {y, y + count}) {
      cudaMemcpyAsync(half, x.GetTensorData<float>(), count * sizeof(float),
                      cudaMemcpyDeviceToDevice,
                      static_cast<cudaStream_t>(context.GetGPUComputeStream()));
    }
  }
};

struct Twice : Ort::CustomOpBase<Twice, TwiceKernel> {
  static void* CreateKernel(const OrtApi& /*api*/, const OrtKernelInfo* /*info*/) {
    return new TwiceKernel;
  }
  static const char* GetName() { return "Twice"; }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): that is how it is customized.
  static const char* GetExecutionProviderType() { return kCuda; }
  static size_t GetInputTypeCount() { return 1; }
  static size_t GetOutputTypeCount() { return 1; }
  static auto GetInputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
  static auto GetOutputType(size_t /*index*/) { return ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT; }
};

}  // namespace

extern "C" OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  using Lite = std::unique_ptr<Ort::Custom::OrtLiteCustomOp>;
  static const Twice twice;
  static const Lite lite[] = {Lite(Ort::Custom::CreateLiteCustomOp("Gram", kCuda, gram)),
                              Lite(Ort::Custom::CreateLiteCustomOp("Resources", kCuda, resources))};
  static Ort::CustomOpDomain domain("ort");
  domain.Add(&twice);
  for (const Lite& op : lite) domain.Add(op.get());
  Ort::UnownedSessionOptions(options).Add(domain);
  return nullptr;
}
// NOLINTEND(readability-identifier-naming)
