#include "backends/cuda/tactics/generated.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/tactics/encode_map.h"

namespace tenon::cuda {
namespace {

constexpr int64_t kMostBlocks = (int64_t{1} << 31) - 1;

/// Kernels are compiled with 32-bit indices unless their sizes are known to need more. Where
/// dynamic sizes turn out to, the 64-bit form is compiled then.
class GeneratedCall : public Call {
 public:
  GeneratedCall(Toolkit& toolkit, Source source) : gpu_(toolkit.gpu()), source_(std::move(source)) {
    source_.extents.insert(source_.extents.end(), source_.sizes.begin(), source_.sizes.end());
    const bool wide = std::ranges::any_of(source_.extents, [](Expr extent) {
      return extent.is_constant() && !fits_32_bits(extent.value());
    });
    std::erase_if(source_.extents, [&](Expr extent) {
      return wide || (fits_32_bits(extent.range().min) && fits_32_bits(extent.range().max));
    });
    usual_ = load(toolkit, wide);
  }

  Launch bind(const Bindings& sizes, Libraries& /*libraries*/) const override {
    const int64_t blocks = sizes.evaluate(source_.blocks);
    if (blocks <= 0) return {.enqueue = [](const Frame&) {}, .is_pure = true};
    if (blocks > kMostBlocks) {
      throw Error(text("a kernel would need {} blocks, more than a GPU launches", blocks),
                  "use smaller shapes");
    }
    const bool fits = std::ranges::all_of(sizes.evaluate(source_.extents), fits_32_bits);
    const auto enqueue = [this, blocks, values = sizes.evaluate(source_.sizes),
                          kernel = (fits ? usual_ : wide()).kernel](const Frame& frame) {
      Ints arguments;
      for (const BufferId buffer : source_.buffers) {
        arguments.push_back(std::bit_cast<int64_t>(frame.addresses[buffer]));
      }
      arguments.insert(arguments.end(), values.begin(), values.end());
      arguments.push_back(std::bit_cast<int64_t>(frame.fault));
      std::vector<CUtensorMap> maps;
      for (const TensorMap& map : source_.maps)
        maps.push_back(encode(map, frame.addresses[map.buffer]));
      std::vector<void*> parameters{arguments.data()};
      for (CUtensorMap& map : maps) parameters.push_back(&map);
      launch(kernel, blocks, parameters.data(), frame.stream);
    };
    return {.enqueue = enqueue, .is_pure = !source_.cooperative};
  }

  void save(Artifacts& artifacts) const override { usual_.module->save(artifacts); }

 private:
  struct Loaded {
    std::shared_ptr<const Module> module;
    cudaKernel_t kernel = nullptr;
  };

  Loaded load(Toolkit& toolkit, bool wide) const {
    Loaded loaded{toolkit.module(source_.code, wide)};
    loaded.kernel = loaded.module->kernel(kKernelName);
    if (gpu_.is_present() && source_.shared_bytes > 0) {
      check(cudaKernelSetAttributeForDevice(loaded.kernel,
                                            cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            source_.shared_bytes, gpu_.ordinal),
            "reserving shared memory");
    }
    return loaded;
  }

  const Loaded& wide() const {
    std::call_once(wide_once_, [&] {
      const Artifacts none;
      Toolkit toolkit(gpu_, none);
      wide_ = load(toolkit, true);
    });
    return wide_;
  }

  void launch(cudaKernel_t kernel, int64_t blocks, void** parameters, cudaStream_t stream) const {
    cudaLaunchAttribute order{};
    if (source_.cooperative) {
      order.id = cudaLaunchAttributeCooperative;
      order.val.cooperative = 1;
    } else {
      order.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      order.val.programmaticStreamSerializationAllowed = 1;
    }
    const cudaLaunchConfig_t configuration{
        dim3(blocks, source_.splits),
        dim3(source_.threads),
        static_cast<size_t>(source_.shared_bytes),
        stream,
        &order,
        source_.cooperative || (source_.starts_early && gpu_.overlaps_launches()) ? 1U : 0U};
    check(cudaLaunchKernelExC(&configuration, kernel, parameters), "launching a kernel");
  }

  Gpu gpu_;
  Source source_;
  Loaded usual_;
  mutable std::once_flag wide_once_;
  mutable Loaded wide_;
};

}  // namespace

std::shared_ptr<const Call> compile_call(Toolkit& toolkit, Source source, std::string kind,
                                         std::string tactic) {
  auto call = std::make_shared<GeneratedCall>(toolkit, std::move(source));
  call->kind = std::move(kind);
  call->tactic = std::move(tactic);
  return call;
}

std::shared_ptr<const Call> compile_loops(Toolkit& toolkit, const Kernel& kernel,
                                          const Problem& problem, const Buffer& scratch,
                                          const LoopSchedule& schedule) {
  std::vector<Buffer> buffers = problem.buffers;
  buffers.push_back(scratch);
  return compile_call(toolkit, generate_loops(kernel, buffers, schedule), kind_of(kernel),
                      to_string(schedule));
}

std::shared_ptr<const Call> compile_loops(Toolkit& toolkit, const Kernel& kernel,
                                          const Problem& problem, const Buffer& scratch,
                                          const Bindings& typical) {
  return compile_loops(toolkit, kernel, problem, scratch,
                       loop_schedules(kernel, toolkit.gpu(), typical).front());
}

const char* kind_of(const Kernel& kernel) {
  return kernel.reduce.empty() ? "pointwise" : "reduction";
}

}  // namespace tenon::cuda
