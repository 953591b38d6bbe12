#include <algorithm>
#include <array>

#include "graph/window.hpp"
#include "tuner/cuda/cublas_epilogue.hpp"
#include "tuner/cuda/libraries.hpp"
#include "tuner/cuda/runtime.hpp"

namespace opcost {

class CublasLt {
 public:
  Owned<cublasLtHandle_t, cublasLtDestroy> handle;
};

namespace {

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

struct Setting {
  const char* name;
  cublasLtMatmulAlgoConfigAttributes_t attribute;
  size_t bytes;
};

/// With its id, these are all that an algorithm consists of.
constexpr std::array<Setting, 8> kSettings = {{
    {"tile", CUBLASLT_ALGO_CONFIG_TILE_ID, 4},
    {"split_k", CUBLASLT_ALGO_CONFIG_SPLITK_NUM, 4},
    {"reduction", CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4},
    {"swizzle", CUBLASLT_ALGO_CONFIG_CTA_SWIZZLING, 4},
    {"custom", CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION, 4},
    {"stages", CUBLASLT_ALGO_CONFIG_STAGES_ID, 4},
    {"inner_shape", CUBLASLT_ALGO_CONFIG_INNER_SHAPE_ID, 2},
    {"cluster", CUBLASLT_ALGO_CONFIG_CLUSTER_SHAPE_ID, 2},
}};

int32_t read_setting(const cublasLtMatmulAlgo_t& algo, cublasLtMatmulAlgoConfigAttributes_t attribute,
                     size_t bytes) {
  int32_t value = 0;
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algo, attribute, &value, bytes, &written));
  return value;
}

template <class T>
void set(const Operation& operation, cublasLtMatmulDescAttributes_t attribute, const T& value) {
  check(cublasLtMatmulDescSetAttribute(operation.get(), attribute, &value, sizeof value));
}

/// A product, perhaps batched, in cuBLASLt's terms. That is column-major, so a row-major C = A B is computed
/// as its transpose, B' A'.
struct Product {
  Product(std::shared_ptr<CublasLt> library, const Problem& problem)
      : cublas(std::move(library)),
        epilogue(epilogue_of(problem).value_or(Epilogue{})),
        c(epilogue.result),
        turned(is_row_major(problem.tensors[c])),
        a(problem.primitives[0].inputs[turned ? 1 : 0]),
        b(problem.primitives[0].inputs[turned ? 0 : 1]),
        compute(problem.allows_tf32() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F),
        type(std::array{CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF}.at(
            static_cast<size_t>(problem.tensors[c].dtype))),
        operation(create<Operation>(cublasLtMatmulDescCreate, compute, CUDA_R_32F)),
        first(describe(problem.tensors[a], CUBLASLT_MATMUL_DESC_TRANSA)),
        second(describe(problem.tensors[b], CUBLASLT_MATMUL_DESC_TRANSB)),
        result(describe(problem.tensors[c], CUBLASLT_MATMUL_DESC_TRANSC)) {
    if (epilogue.flags != 0) set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue.flags);
    if (epilogue.activated)
      set(operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, problem.tensors[*epilogue.activated].strides[0]);
  }

  [[nodiscard]] MatrixLayout describe(const TensorType& matrices,
                                      cublasLtMatmulDescAttributes_t transposition) const {
    const bool row_major = is_row_major(matrices);
    set(operation, transposition, row_major == turned ? CUBLAS_OP_N : CUBLAS_OP_T);
    const size_t inner = matrices.rank() - (row_major ? 1 : 2);
    const size_t outer = matrices.rank() - (row_major ? 2 : 1);
    auto layout =
        create<MatrixLayout>(cublasLtMatrixLayoutCreate, type, matrices.shape[inner], matrices.shape[outer],
                             std::max(matrices.strides[outer], matrices.shape[inner]));
    if (matrices.rank() == 2) return layout;
    const auto count = static_cast<int32_t>(matrices.shape[0]);
    check(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                           sizeof count));
    check(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                           matrices.strides.data(), sizeof(int64_t)));
    return layout;
  }

  std::shared_ptr<CublasLt> cublas;
  Epilogue epilogue;
  TensorId c;
  bool turned;
  TensorId a, b;
  cublasComputeType_t compute;
  cudaDataType_t type;
  Operation operation;
  MatrixLayout first, second, result;
};

class CublasPlan : public Plan {
 public:
  CublasPlan(Product product, const Algorithm& algorithm) : product_(std::move(product)) {
    const Product& p = product_;
    check(cublasLtMatmulAlgoInit(p.cublas->handle.get(), p.compute, CUDA_R_32F, p.type, p.type, p.type,
                                 p.type, parse_number<int>(algorithm.engine).value_or(-1), &algo_));
    for (const Setting& setting : kSettings) {
      const auto given = algorithm.knobs.find(setting.name);
      const auto value = static_cast<int32_t>(given == algorithm.knobs.end() ? 0 : given->second);
      check(cublasLtMatmulAlgoConfigSetAttribute(&algo_, setting.attribute, &value, setting.bytes));
    }
    cublasLtMatmulHeuristicResult_t checked{};
    check(cublasLtMatmulAlgoCheck(p.cublas->handle.get(), p.operation.get(), p.first.get(), p.second.get(),
                                  p.result.get(), p.result.get(), &algo_, &checked));
    workspace_bytes_ = static_cast<int64_t>(checked.workspaceSize);
  }

  [[nodiscard]] int64_t workspace_bytes() const override { return workspace_bytes_; }

  void launch(std::span<void* const> tensors, void* workspace, void* stream) const override {
    const Product& p = product_;
    const std::optional<TensorId> addend = p.epilogue.addend;
    if (p.epilogue.bias) set(p.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, tensors[*p.epilogue.bias]);
    if (p.epilogue.activated)
      set(p.operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, tensors[*p.epilogue.activated]);
    const float one = 1;
    const float beta = addend ? 1 : 0;
    check(cublasLtMatmul(p.cublas->handle.get(), p.operation.get(), &one, tensors[p.a], p.first.get(),
                         tensors[p.b], p.second.get(), &beta, tensors[addend.value_or(p.c)], p.result.get(),
                         tensors[p.c], p.result.get(), &algo_, workspace, workspace_bytes_,
                         static_cast<cudaStream_t>(stream)));
  }

 private:
  Product product_;
  cublasLtMatmulAlgo_t algo_{};
  int64_t workspace_bytes_ = 0;
};

class CublasLibrary : public Library {
 public:
  CublasLibrary(std::shared_ptr<CublasLt> cublas, Problem problem)
      : cublas_(std::move(cublas)), problem_(std::move(problem)) {}

  [[nodiscard]] std::string name() const override { return "cublaslt"; }

  std::vector<Candidate> list(Reach reach) override {
    std::vector<Candidate> found;
    // Asking again without workspace finds the winner under the tightest limit.
    for (const uint64_t workspace_bytes : {uint64_t{256} << 20, uint64_t{0}}) {
      ask_heuristic(workspace_bytes, reach == Reach::suggested ? 8 : 64, found);
    }
    return found;
  }

  /// The heuristic's long list already spans the tiles, stages and splits that are valid.
  std::vector<Candidate> neighbours(const Candidate& /*candidate*/) override { return {}; }

  [[nodiscard]] std::shared_ptr<Plan> build(const Algorithm& algorithm) const override {
    return std::make_shared<CublasPlan>(Product(cublas_, problem_), algorithm);
  }

 private:
  void ask_heuristic(uint64_t workspace_bytes, int most, std::vector<Candidate>& found) const {
    const Product p(cublas_, problem_);
    const auto preference = create<Preference>(cublasLtMatmulPreferenceCreate);
    check(cublasLtMatmulPreferenceSetAttribute(preference.get(), CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                               &workspace_bytes, sizeof workspace_bytes));
    const uint32_t alignment = kTensorAlignment;
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES}) {
      check(cublasLtMatmulPreferenceSetAttribute(preference.get(), operand, &alignment, sizeof alignment));
    }
    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        cublas_->handle.get(), p.operation.get(), p.first.get(), p.second.get(), p.result.get(),
        p.result.get(), preference.get(), most, results.data(), &count);
    results.resize(status == CUBLAS_STATUS_SUCCESS ? count : 0);
    for (const auto& result : results) found.push_back(candidate_of(result.algo));
  }

  [[nodiscard]] Candidate candidate_of(const cublasLtMatmulAlgo_t& algo) const {
    Candidate candidate{{name(), std::to_string(read_setting(algo, CUBLASLT_ALGO_CONFIG_ID, 4)), {}}};
    for (const Setting& setting : kSettings) {
      if (const int32_t value = read_setting(algo, setting.attribute, setting.bytes))
        candidate.algorithm.knobs[setting.name] = value;
    }
    uint64_t flags = 0;
    size_t written = 0;
    check(cublasLtMatmulAlgoCapGetAttribute(&algo, CUBLASLT_ALGO_CAP_NUMERICAL_IMPL_FLAGS, &flags,
                                            sizeof flags, &written));
    if ((flags & CUBLASLT_NUMERICAL_IMPL_FLAGS_TENSOR_OP_MASK) != 0)
      candidate.notes.emplace_back("tensor_core");
    const auto reduction =
        static_cast<unsigned>(read_setting(algo, CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME, 4));
    if ((reduction & (CUBLASLT_REDUCTION_SCHEME_INPLACE | CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE)) != 0 &&
        problem_.tensors[0].dtype != DType::fp32) {
      candidate.notes.emplace_back("reduced_precision_reduction");
    }
    const auto is_exact_gelu = [](const Primitive& primitive) { return primitive.info->op == "gelu"; };
    if (std::ranges::any_of(problem_.primitives, is_exact_gelu)) candidate.notes.emplace_back("gelu_by_tanh");
    return candidate;
  }

  std::shared_ptr<CublasLt> cublas_;
  Problem problem_;
};

}  // namespace

std::shared_ptr<CublasLt> start_cublas() {
  return std::make_shared<CublasLt>(CublasLt{create<decltype(CublasLt::handle)>(cublasLtCreate)});
}

std::shared_ptr<Library> cublas_library(const std::shared_ptr<CublasLt>& cublas, const Problem& problem) {
  const Problem product = as_matrix_product(problem);
  return epilogue_of(product) ? std::make_shared<CublasLibrary>(cublas, product) : nullptr;
}

std::string cublas_version() { return version_text(cublasLtGetVersion()); }

}  // namespace opcost
