// The knobs and the launch of filter_gradient.cuh.

#include <algorithm>

#include <fmt/format.h>

#include "embedded/filter_gradient.cuh.hpp"
#include "graph/window.hpp"
#include "tuner/kernels/kernel.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kMostTaps = 49;
constexpr int64_t kMostStride = 4;
constexpr int64_t kFewTaps = 9;
// These three were the fastest or near it on an H100, for filters from 3x3 to 7x7.
constexpr int64_t kLoadBytes = 4;
constexpr int64_t kThreads = 256;
constexpr int64_t kColumns = 7;
constexpr int64_t kSectorBytes = 32;
constexpr int64_t kLineBytes = 128;

constexpr std::string_view kTypes = R"(
struct Axis { int inputs, outputs, taps, stride, before, patch; };
struct Strides { long long first, row, column; };
)";

/// A convolution over one axis has a single row.
int64_t of_axis(const Shape& values, size_t from_end, size_t rank, int64_t otherwise) {
  return from_end < rank ? values[values.size() - 1 - from_end] : otherwise;
}

class FilterGradientKernel : public Kernel {
 public:
  explicit FilterGradientKernel(Problem problem)
      : problem_(std::move(problem)),
        ids_(conv_tensors(problem_.primitives[0])),
        window_(window_of(problem_, problem_.primitives[0])),
        x_(problem_.tensors[ids_.x]),
        y_(problem_.tensors[ids_.y]),
        taps_(element_count(window_.kernel)) {}

  [[nodiscard]] std::string name() const override { return "opcost-filter"; }
  [[nodiscard]] bool accepts(const Knobs& knobs) const override {
    return has_sizes(knobs, {"threads", "across", "lanes", "rows", "columns", "blocks"}) &&
           knobs.at("across") <= knobs.at("threads");
  }

  [[nodiscard]] std::vector<Knobs> suggested(const Chip& /*chip*/) const override {
    const int64_t lanes = std::min(lanes_along(problem_, x_.shape, 1), kLoadBytes / size_of(x_.dtype));
    // Two rows share loads, but one may waste less, and leaves registers for a large filter's sums.
    Shape heights = {std::min<int64_t>(2, size_along(y_.shape, 1))};
    if (heights[0] > 1 && taps_ > kFewTaps) heights.push_back(1);
    std::vector<Knobs> all;
    for (const int64_t rows : heights) {
      for (const int64_t blocks : {1, 2, 3}) {
        all.push_back({{"threads", kThreads},
                       {"across", across(lanes)},
                       {"lanes", lanes},
                       {"rows", rows},
                       {"columns", kColumns},
                       {"blocks", blocks}});
      }
    }
    return all;
  }

  [[nodiscard]] Grid grid(const Knobs& knobs, const Chip& chip) const override {
    const int64_t threads = knobs.at("threads");
    const int64_t patches = y_.shape[0] * ceil_div(size_along(y_.shape, 1), knobs.at("rows")) *
                            ceil_div(size_along(y_.shape, 0), knobs.at("columns"));
    const int64_t splits = std::clamp<int64_t>(knobs.at("blocks") * chip.sm_count / tiles(knobs), 1,
                                               ceil_div(patches, threads / knobs.at("across")));
    const int64_t sums_bytes = taps_ * knobs.at("lanes") * size_of(DType::fp32);
    return {tiles(knobs), threads, tiles(knobs) * splits * knobs.at("across") * sums_bytes,
            threads * sums_bytes, splits};
  }

  [[nodiscard]] std::string source(const Knobs& knobs) const override {
    std::string text = tiled_preamble(problem_, {.lanes = knobs.at("lanes"),
                                                 .threads = knobs.at("threads"),
                                                 .across = knobs.at("across"),
                                                 .tiles = tiles(knobs),
                                                 .inner_is_kept = true,
                                                 .reduces = true});
    text += fmt::format("using Element = {};\nconstexpr Index kBatch = {}, kChannels = {};{}",
                        name_of(x_.dtype), x_.shape[0], x_.shape[1], kTypes);
    text += fmt::format("constexpr Axis kDown{}, kRight{};\n", axis(1, knobs.at("rows")),
                        axis(0, knobs.at("columns")));
    text += fmt::format("constexpr Strides kIn{}, kOut{}, kFilter{};\n", strides(x_), strides(y_),
                        strides(problem_.tensors[ids_.w]));
    return text + fmt::format("{}{}filter_gradient(p{}, p{}, p{}, workspace);\n}}\n",
                              embedded::kFilterGradient, kernel_signature(problem_), ids_.y, ids_.x, ids_.w);
  }

 private:
  /// Threads for a whole number of sectors, and a cache line or more, that leave none idle in the last tile.
  [[nodiscard]] int64_t across(int64_t lanes) const {
    const int64_t bytes = lanes * size_of(x_.dtype);
    const int64_t all = x_.shape[1] / lanes;
    const int64_t line = std::min<int64_t>(kLineBytes / bytes, 32);
    for (int64_t count = line; count <= std::min<int64_t>(3 * line, 64); ++count) {
      if (all % count == 0 && count * bytes % kSectorBytes == 0) return count;
    }
    return std::min(all, line);
  }

  [[nodiscard]] int64_t tiles(const Knobs& knobs) const {
    return ceil_div(x_.shape[1], knobs.at("lanes") * knobs.at("across"));
  }

  [[nodiscard]] int64_t size_along(const Shape& sizes, size_t from_end) const {
    return of_axis(sizes, from_end, window_.rank(), 1);
  }

  [[nodiscard]] std::string axis(size_t from_end, int64_t patch) const {
    return fmt::format("{{{}, {}, {}, {}, {}, {}}}", size_along(x_.shape, from_end),
                       size_along(y_.shape, from_end), size_along(window_.kernel, from_end),
                       size_along(window_.stride, from_end),
                       of_axis(window_.before, from_end, window_.rank(), 0), patch);
  }

  [[nodiscard]] std::string strides(const TensorType& type) const {
    return fmt::format("{{{}, {}, {}}}", type.strides[0], of_axis(type.strides, 1, window_.rank(), 0),
                       type.strides.back());
  }

  Problem problem_;
  ConvTensors ids_;
  Window window_;
  TensorType x_;
  TensorType y_;
  int64_t taps_;
};

}  // namespace

std::shared_ptr<Kernel> filter_gradient_kernel(const Problem& problem) {
  const Primitive& conv = problem.primitives[0];
  if (problem.primitives.size() > 1 || conv.kind() != Kind::conv_wgrad || !is_depthwise(problem, conv))
    return nullptr;
  const Window window = window_of(problem, conv);
  const int64_t taps = element_count(window.kernel);
  const auto suits = [&](TensorId input) {
    const TensorType& type = problem.tensors[input];
    return type.strides[1] == 1 && type.dtype == problem.output(conv).dtype &&
           std::ranges::max(type.shape) < kMaxWindow;
  };
  // A single tap is a plain sum, which the general kernel does.
  if (window.rank() > 2 || taps == 1 || taps > kMostTaps || std::ranges::max(window.dilation) > 1 ||
      std::ranges::max(window.stride) > kMostStride || !std::ranges::all_of(conv.inputs, suits))
    return nullptr;
  return std::make_shared<FilterGradientKernel>(problem);
}

}  // namespace opcost
