// On spatial axis N, `jN` is the tap and `oN` the coordinate in the tensor that is read. Positions are
// unsigned, so one before the start wraps around and fails the same test as one past the end.

#include <fmt/format.h>

#include "graph/window.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kMostUnrolledTaps = 64;

/// Opens a loop over the taps of an output, or over the outputs whose windows may hold an input.
std::string open_axis(const Window& window, size_t spatial, int64_t read_size, bool backward) {
  const std::string_view forward_loop = R"(for (int t{a} = 0; t{a} < {kernel}; ++t{a}) {{
const Index j{a} = t{a}, o{a} = c{a} * {stride} + j{a} * {dilation} - {before};
const bool in{a} = in{outer} && o{a} < {size};
)";
  const std::string_view backward_loop =
      R"(for (int t{a} = 0; t{a} < ({extent} + {stride} - 1) / {stride}; ++t{a}) {{
const Index o{a} = (c{a} + {before}) / {stride} - t{a}, reach{a} = c{a} + {before} - o{a} * {stride};
const Index j{a} = reach{a} / {dilation};
const bool in{a} = in{outer} && o{a} < {size} && j{a} < {kernel} && reach{a} % {dilation} == 0;
)";
  return (element_count(window.kernel) <= kMostUnrolledTaps ? "#pragma unroll\n" : "") +
         fmt::format(fmt::runtime(backward ? backward_loop : forward_loop), fmt::arg("a", spatial + 2),
                     fmt::arg("outer", spatial + 1), fmt::arg("kernel", window.kernel[spatial]),
                     fmt::arg("stride", window.stride[spatial]),
                     fmt::arg("dilation", window.dilation[spatial]),
                     fmt::arg("before", window.before[spatial]), fmt::arg("extent", window.extent(spatial)),
                     fmt::arg("size", read_size));
}

/// How many elements the window of output `{name}2`, `{name}3`... is averaged over.
std::string divisor(const Primitive& primitive, const Window& window, const Shape& input,
                    std::string_view name) {
  const bool padding_counts = primitive.number("exclude_padding") == 0;
  Names factors;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const std::string start = fmt::format("{}{} * {}", name, axis + 2, window.stride[axis]);
    const int64_t end = window.before[axis] + input[axis + 2] + (padding_counts ? window.after[axis] : 0);
    factors.push_back(fmt::format("(min(Index({0} + {1}), Index({2})) - max(Index({0}), Index({3})))", start,
                                  window.kernel[axis], end, padding_counts ? 0 : window.before[axis]));
  }
  return fmt::format("static_cast<float>({})", fmt::join(factors, " * "));
}

}  // namespace

std::string pool_source(const Space& space, const Primitive& primitive) {
  const Problem& problem = space.problem;
  const Window window = window_of(problem, primitive);
  const Kind kind = primitive.kind();
  const bool backward = primitive.info->pass != Pass::forward;
  const Shape& pooled = (backward ? problem.output(primitive) : problem.input(primitive)).shape;
  const std::string inside = fmt::format("in{}", window.rank() + 1);
  const std::string result = fmt::format("v{}", primitive.outputs[0]);
  const std::string position =
      primitive.outputs.size() > 1 ? fmt::format("v{}", primitive.outputs[1]) : "position";

  std::string text = fmt::format("Lanes {} = splat(0), {} = splat(-1);\n", result, position);
  text += "const Index o0 = c0, o1 = c1;\nconstexpr bool in1 = true;\n";
  std::string tap = "0";
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    text += open_axis(window, axis, problem.input(primitive).shape[axis + 2], backward);
    tap = fmt::format("({}) * {} + j{}", tap, window.kernel[axis], axis + 2);
  }
  text += fmt::format("const float tap = {};\n", tap);
  // Loading without a branch lets all the taps be in flight at once.
  for (size_t i = 0; i < primitive.inputs.size(); ++i) {
    const TensorType& type = problem.input(primitive, i);
    text +=
        fmt::format("const Lanes x{} = widen(load<{}>(p{} + ({} ? {} : 0)));\n", i, type.strides[space.inner],
                    primitive.inputs[i], inside, offset_source(type, space.looped, "o"));
  }
  if (kind == Kind::max_pool) {
    text += fmt::format(
        R"(EACH_LANE if ({0} && ({2}.at[lane] < 0 || x0.at[lane] > {1}.at[lane] || isnan(x0.at[lane]))) {{
{1}.at[lane] = x0.at[lane];
{2}.at[lane] = tap;
}}
)",
        inside, result, position);
  } else if (kind == Kind::max_pool_grad) {
    text +=
        fmt::format("EACH_LANE if ({} && x1.at[lane] == tap) {}.at[lane] += x0.at[lane];\n", inside, result);
  } else {
    text +=
        fmt::format("const float share = 1 / {};\nEACH_LANE if ({}) {}.at[lane] += x0.at[lane] * share;\n",
                    divisor(primitive, window, pooled, backward ? "o" : "c"), inside, result);
  }
  return text + std::string(window.rank(), '}') + "\n";
}

}  // namespace opcost
