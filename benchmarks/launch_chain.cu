// What it costs to pass from one small layer to the next, in four ways of ordering them. The layers
// are those of a network at batch 1: 192 pixels of 256 channels, times 256x256 weights, in FP16.
// It needs a Hopper GPU, and exits 1 unless all four give the same bits.
#ifdef __CUDACC__
#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

namespace {

constexpr int kLayers = 48;
constexpr int kRows = 192;
constexpr int kWidth = 256;
/// A block has 16 rows and 32 columns, so 8 of them hold whole rows.
constexpr int kAcross = kWidth / 32;
constexpr int kBlocks = kRows / 16 * kAcross;
constexpr int kLoads = kWidth / 32;

enum class Barrier { Cluster, Grid };

/// Runs `count` layers from `first`. Each fetches its weights before it waits for its input.
template <Barrier kBarrier>
__global__ void __launch_bounds__(128)
    layers(const half* weights, half* values, int first, int count) {
  const int lane = threadIdx.x % 32;
  const int row = blockIdx.x / kAcross * 16 + lane / 4;
  const int column = blockIdx.x % kAcross * 32 + threadIdx.x / 32 * 8;
  for (int layer = first; layer < first + count; ++layer) {
    const auto* line =
        reinterpret_cast<const uint4*>(weights + (layer * kWidth + column + lane / 4) * kWidth);
    uint4 b[kLoads];
    for (int i = 0; i < kLoads; ++i) b[i] = line[i * 4 + lane % 4];
    if (layer == first) {
      cudaGridDependencySynchronize();
      cudaTriggerProgrammaticLaunchCompletion();
    } else if (kBarrier == Barrier::Cluster) {
      cooperative_groups::this_cluster().sync();
    } else {
      cooperative_groups::this_grid().sync();
    }
    const auto* x = reinterpret_cast<const uint4*>(values + (layer * kRows + row) * kWidth);
    float sums[4] = {};
    const auto multiply = [&](uint32_t a0, uint32_t a1, uint32_t a2, uint32_t a3, uint32_t b0,
                              uint32_t b1) {
      asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
          "{%8, %9}, {%0, %1, %2, %3};"
          : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
          : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
    };
    for (int i = 0; i < kLoads; ++i) {
      const uint4 upper = __ldcg(x + i * 4 + lane % 4);
      const uint4 lower = __ldcg(x + kWidth + i * 4 + lane % 4);
      multiply(upper.x, lower.x, upper.y, lower.y, b[i].x, b[i].y);
      multiply(upper.z, lower.z, upper.w, lower.w, b[i].z, b[i].w);
    }
    auto* y =
        reinterpret_cast<half2*>(values + ((layer + 1) * kRows + row) * kWidth + column) + lane % 4;
    y[0] = __floats2half2_rn(fmaxf(sums[0], 0), fmaxf(sums[1], 0));
    y[4 * kWidth] = __floats2half2_rn(fmaxf(sums[2], 0), fmaxf(sums[3], 0));
  }
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

half* random_halves(size_t count, float spread) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, spread);
  std::vector<half> host(count);
  for (half& value : host) value = normal(random);
  half* device = nullptr;
  check(cudaMalloc(&device, count * sizeof(half)));
  check(cudaMemcpy(device, host.data(), count * sizeof(half), cudaMemcpyHostToDevice));
  return device;
}

struct Way {
  const char* name;
  int layers_per_kernel;
  bool starts_early;
  Barrier barrier;
};

cudaGraphExec_t capture(const Way& way, const half* weights, half* values, cudaStream_t stream) {
  std::vector<cudaLaunchAttribute> attributes;
  const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue& {
    attributes.push_back({id});
    return attributes.back().val;
  };
  if (way.starts_early)
    add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed =
        1;
  const bool is_grid = way.barrier == Barrier::Grid;
  if (is_grid) add(cudaLaunchAttributeCooperative).cooperative = 1;
  if (!is_grid && way.layers_per_kernel > 1)
    add(cudaLaunchAttributeClusterDimension).clusterDim = {kAcross, 1, 1};
  const cudaLaunchConfig_t configuration{
      kBlocks, 128, 0, stream, attributes.data(), static_cast<unsigned>(attributes.size())};
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  for (int first = 0; first < kLayers; first += way.layers_per_kernel) {
    check(cudaLaunchKernelEx(&configuration,
                             is_grid ? layers<Barrier::Grid> : layers<Barrier::Cluster>, weights,
                             values, first, way.layers_per_kernel));
  }
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph, 0));
  return executable;
}

float median_ms(cudaGraphExec_t graph, cudaStream_t stream) {
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  check(cudaEventCreate(&start));
  check(cudaEventCreate(&end));
  std::vector<float> times(501);
  for (float& time : times) {
    check(cudaEventRecord(start, stream));
    check(cudaGraphLaunch(graph, stream));
    check(cudaEventRecord(end, stream));
    check(cudaEventSynchronize(end));
    check(cudaEventElapsedTime(&time, start, end));
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

}  // namespace

int main() {
  constexpr size_t kValues = kRows * kWidth;
  const half* weights = random_halves(kLayers * kWidth * kWidth, 0.088F);
  half* values = random_halves((kLayers + 1) * kValues, 1);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  std::vector<uint16_t> expected;
  for (const Way& way :
       {Way{"a launch each", 1, false, Barrier::Cluster},
        {"a launch each, started early", 1, true, Barrier::Cluster},
        {"two layers in a kernel, with a cluster's barrier", 2, true, Barrier::Cluster},
        {"one persistent kernel, with the grid's barrier", kLayers, false, Barrier::Grid}}) {
    check(cudaMemset(values + kValues, 0xff, kLayers * kValues * sizeof(half)));
    const float time = median_ms(capture(way, weights, values, stream), stream);
    std::vector<uint16_t> result(kValues);
    check(cudaMemcpy(result.data(), values + kLayers * kValues, kValues * sizeof(half),
                     cudaMemcpyDeviceToHost));
    if (expected.empty()) expected = result;
    std::printf("%s: %.2f us a layer%s\n", way.name, time * 1000 / kLayers,
                result == expected ? "" : ", WRONG");
    if (result != expected) return 1;
  }
}
#endif
