// cuBLASLt is column-major, so it is asked for the transposed result: out' = b' a'.
#include "backends/cuda/tactics/cublas.h"

#include <cublasLt.h>

#include <array>

#include "backends/cuda/tactics/generated.h"
#include "backends/cuda/tactics/linear_epilogue.h"

namespace tenon::cuda {
namespace {

constexpr int kRanks = 6;
constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;
constexpr uint32_t kAlignment = 16;

using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

void check_cublas(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(text("cuBLASLt failed: {}", cublasLtGetStatusString(status)),
              "`tenon doctor` shows the libraries in use", Fault::Device);
}

/// The one stride that steps through all batch axes, if there is one.
std::optional<Expr> batch_stride(const View& view) {
  std::optional<Expr> stride;
  Expr inner = 1;
  for (size_t axis = view.shape.size() - 2; axis-- > 0;) {
    if (view.shape[axis] == 1) continue;
    if (!stride) stride = view.strides[axis];
    if (view.strides[axis] != *stride * inner) return std::nullopt;
    inner = inner * view.shape[axis];
  }
  return stride.value_or(0);
}

/// Whether the last axis is the contiguous one, which makes the view its own column-major
/// transpose.
bool has_contiguous_rows(const View& view) {
  const size_t last = view.shape.size() - 1;
  return view.strides[last] == 1 &&
         provably_non_negative(view.strides[last - 1] - view.shape[last]);
}

cudaDataType type_of(const View& view) {
  if (view.dtype == DType::BF16) return CUDA_R_16BF;
  return view.dtype == DType::F16 ? CUDA_R_16F : CUDA_R_32F;
}

MatrixLayout layout_of(const View& view, const Bindings& sizes) {
  const size_t last = view.shape.size() - 1;
  const size_t fast = has_contiguous_rows(view) ? last : last - 1;
  const size_t slow = 2 * last - 1 - fast;
  cublasLtMatrixLayout_t layout = nullptr;
  check_cublas(cublasLtMatrixLayoutCreate(&layout, type_of(view), sizes.evaluate(view.shape[fast]),
                                          sizes.evaluate(view.shape[slow]),
                                          sizes.evaluate(view.strides[slow])));
  MatrixLayout owned(layout);
  const auto count =
      static_cast<int32_t>(sizes.evaluate(product(std::span(view.shape).first(last - 1))));
  const int64_t stride = sizes.evaluate(batch_stride(view).value_or(0));
  check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                                sizeof count));
  check_cublas(cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &stride, sizeof stride));
  return owned;
}

template <class T>
void set(const Operation& operation, cublasLtMatmulDescAttributes_t attribute, T value) {
  check_cublas(cublasLtMatmulDescSetAttribute(operation.get(), attribute,
                                              static_cast<const void*>(&value), sizeof(T)));
}

template <class T>
void set(const Preference& preference, cublasLtMatmulPreferenceAttributes_t attribute, T value) {
  check_cublas(
      cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof value));
}

class CublasCall : public Call {
 public:
  CublasCall(const MatMulTask& product, LinearEpilogue epilogue, View out, int rank, bool tf32,
             uint64_t most_workspace)
      : a_(product.a),
        b_(product.b),
        out_(std::move(out)),
        epilogue_(std::move(epilogue)),
        rank_(rank),
        tf32_(tf32),
        most_workspace_(most_workspace) {
    kind = "matmul";
    tactic = text("cublaslt {}", rank);
  }

  Launch bind(const Bindings& sizes, Libraries& libraries) const override {
    if (sizes.evaluate(product(out_.shape)) == 0) return {[](const Frame&) {}};
    const auto bound = std::make_shared<Bound>(
        Bound{describe(), layout_of(a_, sizes), layout_of(b_, sizes), layout_of(out_, sizes)});
    choose_algorithm(*bound, libraries);
    return {[this, bound](const Frame& frame) { multiply(*bound, frame); },
            bound->choice.workspaceSize};
  }

 private:
  struct Bound {
    Operation operation;
    MatrixLayout a;
    MatrixLayout b;
    MatrixLayout out;
    cublasLtMatmulHeuristicResult_t choice{};
  };

  Operation describe() const {
    cublasLtMatmulDesc_t made = nullptr;
    check_cublas(cublasLtMatmulDescCreate(
        &made, tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    Operation operation(made);
    set(operation, CUBLASLT_MATMUL_DESC_TRANSA,
        has_contiguous_rows(b_) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(operation, CUBLASLT_MATMUL_DESC_TRANSB,
        has_contiguous_rows(a_) ? CUBLAS_OP_N : CUBLAS_OP_T);
    const auto biased = epilogue_.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const auto plain = epilogue_.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_.bias ? biased : plain);
    return operation;
  }

  void choose_algorithm(Bound& bound, Libraries& libraries) const {
    cublasLtMatmulPreference_t made = nullptr;
    check_cublas(cublasLtMatmulPreferenceCreate(&made));
    const Preference preference(made);
    set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, most_workspace_);
    // Partial sums stay in float32, and are added in a fixed order.
    set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
        uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set(preference, operand, kAlignment);
    }
    std::array<cublasLtMatmulHeuristicResult_t, kRanks> ranked{};
    int count = 0;
    check_cublas(cublasLtMatmulAlgoGetHeuristic(
        libraries.cublas(), bound.operation.get(), bound.b.get(), bound.a.get(), bound.out.get(),
        bound.out.get(), made, kRanks, ranked.data(), &count));
    if (count == 0) check_cublas(CUBLAS_STATUS_NOT_SUPPORTED);
    bound.choice = ranked[std::min(rank_, count - 1)];
  }

  void multiply(const Bound& bound, const Frame& frame) const {
    const auto at = [&](const View& view) { return address_of(view, frame.addresses); };
    if (epilogue_.bias)
      set(bound.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, at(*epilogue_.bias));
    const float alpha = 1;
    const float beta = epilogue_.residual ? 1 : 0;
    check_cublas(cublasLtMatmul(frame.libraries->cublas(), bound.operation.get(), &alpha, at(b_),
                                bound.b.get(), at(a_), bound.a.get(), &beta,
                                at(epilogue_.residual.value_or(out_)), bound.out.get(), at(out_),
                                bound.out.get(), &bound.choice.algo, frame.workspace,
                                bound.choice.workspaceSize, frame.stream));
  }

  View a_;
  View b_;
  View out_;
  LinearEpilogue epilogue_;
  int rank_;
  bool tf32_;
  uint64_t most_workspace_;
};

Tactic build(Toolkit& toolkit, const Problem& problem, const MatMulTask& task,
             const Bindings& typical, int rank) {
  const Dims shape = result_shape(task.epilogue);
  const AxisOrder order = row_major_order(shape.size());
  const LinearEpilogue prefix = linear_prefix(task.epilogue, order);
  const std::optional<View> stored = stored_view(task.epilogue);
  const bool direct = stored && stored->dtype == task.a.dtype && is_dense(*stored, order);
  const View out{direct ? stored->buffer : problem.scratch(), task.a.dtype, 0, shape,
                 dense_strides(shape, order)};

  const Expr scratch_bytes =
      direct ? 0 : product(shape) * static_cast<int64_t>(byte_size(out.dtype));
  const size_t limit = toolkit.workspace_limit();
  const size_t spare = limit - std::min<size_t>(limit, scratch_bytes.range().max);
  Tactic tactic{{std::make_shared<CublasCall>(task, prefix, out, rank,
                                              problem.task.precision == Precision::Tf32,
                                              std::min(spare, kMostWorkspace))},
                scratch_bytes};
  tactic.loads_lazily = true;
  if (direct && prefix.cut == task.epilogue.stores.front().value) return tactic;
  tactic.calls.push_back(compile_loops(toolkit, remainder(task.epilogue, prefix.cut, out), problem,
                                       {.dtype = out.dtype, .elements = product(shape)}, typical));
  return tactic;
}

}  // namespace

cublasLtContext* Libraries::cublas() {
  if (!cublas_) {
    cublasLtHandle_t handle = nullptr;
    check_cublas(cublasLtCreate(&handle));
    cublas_.reset(handle, cublasLtDestroy);
  }
  return cublas_.get();
}

Candidates cublas_candidates(const Problem& problem, const MatMulTask& product,
                             const Bindings& typical) {
  const auto suits = [](const View& view) { return is_aligned(view) && batch_stride(view); };
  const bool has_depth = product.a.shape.back().range().min > 0;
  if (!is_float(product.a.dtype) || !has_depth || !suits(product.a) || !suits(product.b)) return {};
  Candidates candidates;
  for (int rank = 0; rank < kRanks; ++rank) {
    candidates.push_back(
        {text("cublaslt {}", rank), [&problem, &product, typical, rank](Toolkit& toolkit) {
           return build(toolkit, problem, product, typical, rank);
         }});
  }
  return candidates;
}

std::string cublas_version() {
  const size_t version = cublasLtGetVersion();
  return text("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace tenon::cuda
