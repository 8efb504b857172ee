// The C side of python_call.py: prints the microseconds of the best round's mean run.
#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "tenon/runtime.h"

namespace {

void check(TenonStatus status) {
  if (status == TENON_OK) return;
  std::fprintf(stderr, "error: %s\n", tenon_last_error());
  std::exit(2);
}

struct alignas(64) Port {
  std::array<float, 16> values{};
};

}  // namespace

int main(int count, char** arguments) {
  if (count != 5) return std::fputs("usage: c_call ENGINE DEVICE CALLS ROUNDS\n", stderr), 2;
  TenonRuntime* runtime = nullptr;
  TenonEngine* engine = nullptr;
  TenonContext* context = nullptr;
  TenonEngineInfo info{sizeof info};
  check(tenon_runtime_create(&runtime));
  check(tenon_runtime_set_device(runtime, arguments[2]));
  check(tenon_runtime_set_threads(runtime, 1));
  check(tenon_runtime_load_engine(runtime, arguments[1], &engine));
  check(tenon_engine_info(engine, &info));
  check(tenon_context_create(engine, &context));

  // Everything is bound once, which is the least that a program can do.
  std::vector<Port> inputs(info.input_count);
  std::vector<Port> outputs(info.output_count);
  for (size_t i = 0; i < inputs.size(); ++i) {
    check(tenon_context_bind_input(context, i, TENON_FLOAT32, &inputs[i], sizeof(Port)));
    check(tenon_context_bind_output(context, i, TENON_FLOAT32, &outputs[i], sizeof(Port)));
  }
  // On a GPU, the outputs of a first run are the inputs, and new ones stay on the device.
  const bool is_gpu = info.device == TENON_CUDA;
  TenonContext* source = nullptr;
  if (is_gpu) {
    source = std::exchange(context, nullptr);
    check(tenon_context_create(engine, &context));
    for (size_t i = 0; i < inputs.size(); ++i) {
      check(tenon_context_bind_output(source, i, TENON_FLOAT32, nullptr, 0));
    }
    check(tenon_context_run(source));
    for (size_t i = 0; i < inputs.size(); ++i) {
      const void* address = nullptr;
      size_t bytes = 0;
      check(tenon_context_output_address(source, i, &address, &bytes));
      check(tenon_context_bind_input(context, i, TENON_FLOAT32, address, bytes));
    }
  }
  const auto run = [&] {
    if (!is_gpu) return check(tenon_context_run(context));
    check(tenon_context_enqueue(context, nullptr));
    check(tenon_context_finish(context));
  };
  const int calls = std::stoi(arguments[3]);
  std::chrono::duration<double, std::micro> best = std::chrono::hours(1);
  for (int round = std::stoi(arguments[4]); round > 0; --round) {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls; ++call) run();
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  std::printf("%f\n", best.count() / calls);
  tenon_context_destroy(context);
  tenon_context_destroy(source);
  tenon_engine_destroy(engine);
  tenon_runtime_destroy(runtime);
}
