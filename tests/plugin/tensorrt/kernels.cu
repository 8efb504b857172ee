#include "kernels.h"

#ifdef __CUDACC__
#include <cuda_fp16.h>

namespace {

struct HardSwish {
  __device__ float operator()(float x) const { return x * __saturatef(alpha * x + beta); }
  float alpha, beta;
};

struct Swish {
  __device__ float operator()(float x) const { return x / (1 + expf(-beta * x)); }
  float beta;
};

template <class T, class Function>
__global__ void map(const void* x, void* y, int64_t count, Function function) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) static_cast<T*>(y)[i] = T(function(float(static_cast<const T*>(x)[i])));
}

template <class Function>
int launch(const void* x, void* y, int64_t count, bool is_half, Function function,
           cudaStream_t stream) {
  const auto kernel = is_half ? map<__half, Function> : map<float, Function>;
  kernel<<<(count + 255) / 256, 256, 0, stream>>>(x, y, count, function);
  return cudaGetLastError();
}

}  // namespace

int hard_swish(const void* x, void* y, int64_t count, bool is_half, float alpha, float beta,
               cudaStream_t stream) {
  return launch(x, y, count, is_half, HardSwish{alpha, beta}, stream);
}

int swish(const void* x, void* y, int64_t count, bool is_half, float beta, cudaStream_t stream) {
  return launch(x, y, count, is_half, Swish{beta}, stream);
}
#endif
