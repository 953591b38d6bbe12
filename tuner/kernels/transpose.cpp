// A copy whose input and output are contiguous along different axes goes through a tile in shared memory.

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "tuner/kernels/kernel.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kThreads = 256;

constexpr std::string_view kBody = R"(
__shared__ float tile[kWritten][kRead + 1];
Pack<{type}> raw[kTurns];
#pragma unroll
for (int turn = 0; turn < kTurns; ++turn) {{
  const int i = (turn * kThreads + threadIdx.x) * kLanes, r = i % kRead, w = i / kRead;
  const Index c{read} = read + r, c{written} = written + w;
  if (w < kWritten && c{read} < {read_size} && c{written} < {written_size}) raw[turn] = load<1>(p0 + {from});
}}
#pragma unroll
for (int turn = 0; turn < kTurns; ++turn) {{
  const int i = (turn * kThreads + threadIdx.x) * kLanes, r = i % kRead, w = i / kRead;
  if (w < kWritten) EACH_LANE tile[w][r + lane] = to_float(raw[turn].get(lane));
}}
__syncthreads();
#pragma unroll
for (int turn = 0; turn < kTurns; ++turn) {{
  const int i = (turn * kThreads + threadIdx.x) * kLanes, w = i % kWritten, r = i / kWritten;
  const Index c{read} = read + r, c{written} = written + w;
  if (r >= kRead || c{read} >= {read_size} || c{written} >= {written_size}) continue;
  Lanes values;
  EACH_LANE values.at[lane] = tile[w + lane][r];
  store<1>(p1 + {to}, narrow<{result}>(values));
}}
}}
)";

class TransposeKernel : public Kernel {
 public:
  TransposeKernel(Problem problem, size_t read, size_t written)
      : problem_(std::move(problem)),
        shape_(problem_.tensors[1].shape),
        read_(read),
        written_(written),
        lanes_(std::min(lanes_along(problem_, shape_, read), lanes_along(problem_, shape_, written))) {}

  [[nodiscard]] std::string name() const override { return "opcost-transpose"; }
  [[nodiscard]] bool accepts(const Knobs& knobs) const override {
    return has_sizes(knobs, {"read", "written"});
  }

  [[nodiscard]] std::vector<Knobs> suggested(const Chip& /*chip*/) const override {
    constexpr int64_t kTileElements = 4096;
    // Square, unless one of the axes is short.
    int64_t read = 64;
    while (read / 2 >= shape_[read_] && read > lanes_) read /= 2;
    while (kTileElements / read / 2 >= std::max(shape_[written_], lanes_) && read < shape_[read_]) read *= 2;
    return {{{"read", read}, {"written", kTileElements / read}}};
  }

  [[nodiscard]] std::vector<Knobs> neighbours(const Knobs& knobs, const Chip& /*chip*/) const override {
    const int64_t read = knobs.at("read");
    const int64_t written = knobs.at("written");
    std::vector<Knobs> found;
    for (const auto& [r, w] :
         {std::pair(2 * read, written), {read, 2 * written}, {read / 2, written}, {read, written / 2}}) {
      if (std::min(r, w) >= lanes_ && (r + 1) * w * size_of(DType::fp32) <= 48 << 10)
        found.push_back({{"read", r}, {"written", w}});
    }
    return found;
  }

  [[nodiscard]] Grid grid(const Knobs& knobs, const Chip& /*chip*/) const override {
    return {element_count(tiles(knobs)), kThreads};
  }

  [[nodiscard]] std::string source(const Knobs& knobs) const override {
    std::string text = kernel_preamble(problem_, lanes_, kThreads);
    text += fmt::format(
        "constexpr int kRead = {}, kWritten = {}, kTurns = (kRead * kWritten / kLanes + kThreads - 1) / "
        "kThreads;\n{}",
        knobs.at("read"), knobs.at("written"), kernel_signature(problem_));
    const Shape counts = tiles(knobs);
    const Shape below = packed_strides(counts, Layout::nchw);
    std::vector<size_t> axes(shape_.size());
    std::ranges::iota(axes, 0);
    for (const size_t axis : axes) {
      std::string start = fmt::format("c{} = ", axis);
      if (axis == read_ || axis == written_)
        start = axis == read_ ? "read = kRead * " : "written = kWritten * ";
      text += fmt::format("const Index {}Index(blockIdx.x / {} % {});\n", start, below[axis], counts[axis]);
    }
    return text + fmt::format(kBody, fmt::arg("type", name_of(problem_.tensors[0].dtype)),
                              fmt::arg("result", name_of(problem_.tensors[1].dtype)), fmt::arg("read", read_),
                              fmt::arg("written", written_), fmt::arg("read_size", shape_[read_]),
                              fmt::arg("written_size", shape_[written_]),
                              fmt::arg("from", offset_source(problem_.tensors[0], axes)),
                              fmt::arg("to", offset_source(problem_.tensors[1], axes)));
  }

 private:
  [[nodiscard]] Shape tiles(const Knobs& knobs) const {
    Shape counts = shape_;
    counts[read_] = ceil_div(shape_[read_], knobs.at("read"));
    counts[written_] = ceil_div(shape_[written_], knobs.at("written"));
    return counts;
  }

  Problem problem_;
  Shape shape_;
  size_t read_;
  size_t written_;
  int64_t lanes_;
};

}  // namespace

std::shared_ptr<Kernel> transpose_kernel(const Problem& problem) {
  if (problem.primitives.size() != 1 || !problem.primitives[0].is("copy")) return nullptr;
  const TensorType& from = problem.tensors[0];
  const TensorType& to = problem.tensors[1];
  const size_t read = from.axis_order().back();
  const size_t written = to.axis_order().back();
  if (from.shape != to.shape || read == written || from.strides[read] != 1) return nullptr;
  return std::make_shared<TransposeKernel>(problem, read, written);
}

}  // namespace opcost
