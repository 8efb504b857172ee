// Tenon's formulas and kernels, to be built as TensorRT plugins.
#include <tenon/plugin.hpp>

using tenon::Integers;
using tenon::Node;
using tenon::op;
using tenon::Value;

TENON_FORMULA("t", "Gate", [](Value x, Value control, Node node) {
  return x * sigmoid(control * node.real("slope", 1));
});

// Two outputs, sizes that take arithmetic, and a list that TensorRT cannot tell from a number.
TENON_FORMULA("t", "Thinned", [](Value x, Node node) {
  const Integers steps = node.has("steps") ? node.integers("steps") : Integers{1};
  const Value kept = op("Slice", {x, Integers{1}, Integers{INT64_MAX}, Integers{0}, steps});
  return std::vector{op("Concat", {kept, x}, {{"axis", 0}}), op("ArgMax", {x}, {{"axis", -1}})};
});

TENON_FORMULA("t", "Pick", [](Value x, Value rows) { return op("Gather", {x, rows}); });

TENON_FORMULA("t", "Found", [](Value x) { return op("NonZero", {x}); });

// With no example, nothing shows that it reads `gain`.
TENON_FORMULA("t", "Shy", [](Value x, Node node) {
  return node.string("mode", "off") == "off" ? x : x * node.real("gain", 1);
});

#ifdef __CUDACC__
__global__ void shrink(const float* x, float* y, int64_t count, float by) {
  const int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) y[i] = x[i] - fminf(fmaxf(x[i], -by), by);
}

TENON_KERNEL("t", "Shrunk", 2).attribute("by", 0.5).cuda([](const tenon::Call& call) {
  const int64_t count = call.output(0).elements();
  shrink<<<(count + 255) / 256, 256, 0, call.stream()>>>(
      call.input<float>(0), call.output<float>(0), count, call.real("by"));
});
#endif
