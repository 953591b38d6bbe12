// An embedding's gradient. Each block owns some rows and columns of the table, finds the positions that name
// its rows and adds them in order, so the result is deterministic and needs no sorting.

#include <algorithm>

#include <fmt/format.h>

#include "tuner/kernels/kernel.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kThreads = 256;

constexpr std::string_view kBody = R"(
constexpr int kWords = kThreads, kWarp = 32;
__shared__ float sums[kRows][kThreads];
__shared__ unsigned hits[kWords];
const Index first_row = blockIdx.x / kColumnTiles * kRows, column = blockIdx.x % kColumnTiles * kThreads + threadIdx.x;
for (int row = 0; row < kRows; ++row) sums[row][threadIdx.x] = 0;
for (Index start = 0; start < kPositions; start += kWords * kWarp) {
  __syncthreads();
#pragma unroll 8
  for (int i = threadIdx.x; i < kWords * kWarp; i += kThreads) {
    const bool hit = start + i < kPositions && static_cast<unsigned long long>(p1[start + i] - int64(first_row)) < kRows;
    const unsigned word = __ballot_sync(~0U, hit);
    if (i % kWarp == 0) hits[i / kWarp] = word;
  }
  __syncthreads();
  for (int group = 0; group < kWords; group += kWarp) {
    for (unsigned words = __ballot_sync(~0U, hits[group + threadIdx.x % kWarp] != 0); words != 0; words &= words - 1) {
      const int word = group + __ffs(words) - 1;
      for (unsigned bits = hits[word]; bits != 0 && column < kColumns; bits &= bits - 1) {
        const Index position = start + word * kWarp + __ffs(bits) - 1;
        sums[p1[position] - first_row][threadIdx.x] += to_float(p0[position * kColumns + column]);
      }
    }
  }
}
for (int row = 0; row < kRows && first_row + row < kTableRows && column < kColumns; ++row) {
  assign(p2[(first_row + row) * kColumns + column], sums[row][threadIdx.x]);
}
}
)";

class ScatterKernel : public Kernel {
 public:
  explicit ScatterKernel(Problem problem) : problem_(std::move(problem)), table_(problem_.tensors[2].shape) {}

  [[nodiscard]] std::string name() const override { return "opcost-scatter"; }
  [[nodiscard]] std::vector<Knobs> suggested(int /*sm_count*/) const override {
    return {{{"rows", 44}}, {{"rows", 8}}};
  }

  [[nodiscard]] Grid grid(const Knobs& knobs, int /*sm_count*/) const override {
    return {ceil_div(table_[0], knobs.at("rows")) * ceil_div(table_[1], kThreads), kThreads};
  }

  [[nodiscard]] std::string source(const Knobs& knobs) const override {
    return fmt::format(
        "{}constexpr Index kRows = {}, kTableRows = {}, kColumns = {}, kColumnTiles = {}, kPositions = "
        "{};\n{}{}",
        kernel_preamble(problem_, 1, kThreads), knobs.at("rows"), table_[0], table_[1],
        ceil_div(table_[1], kThreads), problem_.tensors[0].shape[0], kernel_signature(problem_), kBody);
  }

 private:
  Problem problem_;
  Shape table_;
};

}  // namespace

std::shared_ptr<Kernel> scatter_kernel(const Problem& problem) {
  return problem.primitives[0].kind() == Kind::scatter ? std::make_shared<ScatterKernel>(problem) : nullptr;
}

}  // namespace opcost
