// On axis N, `oN` is the coordinate in the tensor that is read.
// Positions are unsigned, so one before the start wraps around and fails the test for the end.

#include <algorithm>

#include <fmt/format.h>

#include "graph/resample.hpp"
#include "graph/window.hpp"
#include "tuner/kernels/source.hpp"

namespace opcost {
namespace {

constexpr int64_t kMostUnrolledTaps = 64;

/// How one axis is read: by a loop over `taps` as `tN`, whose body starts with `steps`.
struct AxisWalk {
  int64_t taps = 1;
  std::string steps;  ///< Empty for an axis that is read at the output's own coordinate.
  std::string inside = "true";
};

/// Over the taps `jN` of an output, or over the outputs whose windows may hold an input.
AxisWalk walk_window(const Window& window, size_t axis, int64_t read_size, bool backward) {
  const size_t s = axis - 2;
  const auto filled = [&](std::string_view text) {
    return fmt::format(fmt::runtime(text), fmt::arg("a", axis), fmt::arg("kernel", window.kernel[s]),
                       fmt::arg("stride", window.stride[s]), fmt::arg("dilation", window.dilation[s]),
                       fmt::arg("before", window.before[s]), fmt::arg("size", read_size));
  };
  if (!backward) {
    return {window.kernel[s],
            filled("const Index j{a} = t{a}, o{a} = c{a} * {stride} + j{a} * {dilation} - {before};\n"),
            filled("o{a} < {size}")};
  }
  return {(window.extent(s) + window.stride[s] - 1) / window.stride[s],
          filled("const Index o{a} = (c{a} + {before}) / {stride} - t{a}, reach{a} = c{a} + {before} - o{a} "
                 "* {stride};\n"
                 "const Index j{a} = reach{a} / {dilation};\n"),
          filled("o{a} < {size} && j{a} < {kernel} && reach{a} % {dilation} == 0")};
}

/// Also gives the tap's weight, `wN`.
AxisWalk walk_map(const AxisMap& map, size_t axis) {
  if (map.table.empty()) {
    return {1,
            fmt::format("const Index s{0} = c{0} * Index({1}) + Index({2}), o{0} = s{0} / {3};\nconstexpr "
                        "float w{0} = 1;\n",
                        axis, map.step, map.start, map.divisor),
            fmt::format("s{0} < {1} && s{0} % {2} == 0", axis, map.input_size * map.divisor, map.divisor)};
  }
  const size_t taps = std::ranges::max(map.table, {}, &std::vector<Tap>::size).size();
  Shape positions;
  std::vector<double> weights;
  for (size_t tap = 0; tap < taps; ++tap) {
    for (const std::vector<Tap>& row : map.table) {
      positions.push_back(tap < row.size() ? row[tap].position : 0);
      weights.push_back(tap < row.size() ? row[tap].weight : 0);
    }
  }
  std::string steps = fmt::format(
      "const Index slot{0} = t{0} * {1} + c{0};\nstatic const unsigned positions{0}[] = {{{2}}};\nconst "
      "Index o{0} = positions{0}[slot{0}];\n",
      axis, map.output_size, fmt::join(positions, ","));
  if (std::ranges::count(weights, weights[0]) == std::ssize(weights)) {
    steps += fmt::format("constexpr float w{} = {};\n", axis, weights[0]);
  } else {
    steps +=
        fmt::format("static const float weights{0}[] = {{{1}}};\nconst float w{0} = weights{0}[slot{0}];\n",
                    axis, fmt::join(weights, ","));
  }
  return {static_cast<int64_t>(taps), steps, fmt::format("w{} != 0", axis)};
}

/// Runs `body` for each lane and tap, with `inside` and each input's element there as `x0`, `x1`.
std::string for_each_tap(const Space& space, const Primitive& primitive, const std::vector<AxisWalk>& walks,
                         const std::string& body) {
  int64_t taps = 1;
  for (const AxisWalk& walk : walks) taps *= walk.taps;
  // Lanes share their loads only if the inner axis is read straight.
  const bool apart = !walks[space.inner].steps.empty();
  std::string text =
      apart ? fmt::format("EACH_LANE {{ const Index own = c{0} + lane; {{ const Index c{0} = own;\n",
                          space.inner)
            : "{ {\n";
  Names tests;
  for (size_t axis = 0; axis < walks.size(); ++axis) {
    const AxisWalk& walk = walks[axis];
    text += fmt::format("#pragma unroll {0}\nfor (int t{1} = 0; t{1} < {2}; ++t{1}) {{\n",
                        taps <= kMostUnrolledTaps ? walk.taps : 1, axis, walk.taps);
    text += walk.steps.empty() ? fmt::format("const Index o{0} = c{0};\n", axis) : walk.steps;
    tests.push_back(walk.inside);
  }
  text += fmt::format("const bool inside = {};\n", fmt::join(tests, " && "));
  // Loading without a branch lets all the taps be in flight at once.
  for (size_t i = 0; i < primitive.inputs.size(); ++i) {
    const TensorType& type = space.problem.input(primitive, i);
    text += fmt::format("const Lanes x{} = widen(load<{}>(p{} + (inside ? {} : 0)));\n", i,
                        apart ? 0 : type.strides[space.inner], primitive.inputs[i],
                        offset_source(type, space.axes(), "o"));
  }
  return fmt::format("{}{} if (inside) {{ {} }}\n{}\n", text, apart ? "" : "EACH_LANE", body,
                     std::string(walks.size() + 2, '}'));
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

std::string pool_source(const Space& space, const Primitive& primitive) {
  const Problem& problem = space.problem;
  const Window window = window_of(problem, primitive);
  const bool backward = primitive.info->pass != Pass::forward;
  const Shape& pooled = (backward ? problem.output(primitive) : problem.input(primitive)).shape;
  const Shape& windows = (backward ? problem.input(primitive) : problem.output(primitive)).shape;
  const std::string result = fmt::format("v{}", primitive.outputs[0]);
  const std::string position =
      primitive.outputs.size() > 1 ? fmt::format("v{}", primitive.outputs[1]) : "position";

  std::vector<AxisWalk> walks(2);
  std::string tap = "0";
  bool all_whole = primitive.number("exclude_padding") == 0;
  for (size_t axis = 2; axis < pooled.size(); ++axis) {
    const size_t s = axis - 2;
    walks.push_back(walk_window(window, axis, problem.input(primitive).shape[axis], backward));
    tap = fmt::format("({}) * {} + j{}", tap, window.kernel[s], axis);
    all_whole &= (windows[axis] - 1) * window.stride[s] + window.kernel[s] <=
                 window.before[s] + pooled[axis] + window.after[s];
  }
  std::string body = fmt::format("{}.at[lane] += x0.at[lane] * (1 / {});", result,
                                 all_whole ? fmt::format("{}.f", element_count(window.kernel))
                                           : divisor(primitive, window, pooled, backward ? "o" : "c"));
  if (primitive.kind() == Kind::max_pool) {
    body = fmt::format(
        "if ({1}.at[lane] < 0 || x0.at[lane] > {0}.at[lane] || isnan(x0.at[lane])) {0}.at[lane] = "
        "x0.at[lane], {1}.at[lane] = {2};",
        result, position, tap);
  } else if (primitive.kind() == Kind::max_pool_grad) {
    body = fmt::format("if (x1.at[lane] == static_cast<float>({})) {}.at[lane] += x0.at[lane];", tap, result);
  }
  return fmt::format("Lanes {} = splat(0), {} = splat(-1);\n{}", result, position,
                     for_each_tap(space, primitive, walks, body));
}

std::string resample_source(const Space& space, const Primitive& primitive) {
  std::vector<AxisWalk> walks;
  std::string weight;
  for (size_t axis = 0; axis < space.shape.size(); ++axis) {
    const AxisMap map(space.problem, primitive, axis);
    walks.push_back(map.is_identity() ? AxisWalk{} : walk_map(map, axis));
    if (!map.is_identity()) weight += fmt::format("w{} * ", axis);
  }
  // Only constant padding has a value, and it has one tap.
  const double outside = primitive.number("value");
  return fmt::format("Lanes v{} = splat({:a});\n", primitive.outputs[0], outside) +
         for_each_tap(space, primitive, walks,
                      fmt::format("v{}.at[lane] {} {}x0.at[lane];", primitive.outputs[0],
                                  outside == 0 ? "+=" : "=", weight));
}

std::string concat_source(const Space& space, const Primitive& primitive) {
  const auto axis = static_cast<size_t>(primitive.number("axis"));
  std::string text = fmt::format("Lanes v{};\n", primitive.outputs[0]);
  int64_t start = 0;
  for (const TensorId piece : primitive.inputs) {
    const TensorType& type = space.problem.tensors[piece];
    text += fmt::format("if (c{} < {}) v{} = widen(load<{}>(p{} + ({} - Index({}))));\nelse ", axis,
                        start + type.shape[axis], primitive.outputs[0], type.strides[space.inner], piece,
                        offset_source(type, space.axes()), start * type.strides[axis]);
    start += type.shape[axis];
  }
  return text + "{}\n";
}

/// A row that the table lacks gives NaN.
std::string lookup_source(const Space& space, const Primitive& primitive) {
  const TensorType& table = space.problem.input(primitive);
  if (space.inner == 0) {
    return fmt::format(
        "Lanes v{0};\nEACH_LANE {{ const unsigned long long row = p{1}[c0 + lane]; v{0}.at[lane] = row < {2} "
        "? to_float(p{3}[row]) : nanf(\"\"); }}\n",
        primitive.outputs[0], primitive.inputs[1], table.shape[0], primitive.inputs[0]);
  }
  return fmt::format(
      "const unsigned long long row = p{}[c0];\nconst Lanes v{} = row < {} ? widen(load<1>(p{} + row * {} + "
      "c1)) : splat(nanf(\"\"));\n",
      primitive.inputs[1], primitive.outputs[0], table.shape[0], primitive.inputs[0], table.shape[1]);
}

}  // namespace

std::string gather_source(const Space& space, const Primitive& primitive) {
  if (is_pool(primitive.kind())) return pool_source(space, primitive);
  if (primitive.kind() == Kind::resample) return resample_source(space, primitive);
  return primitive.kind() == Kind::concat ? concat_source(space, primitive) : lookup_source(space, primitive);
}

}  // namespace opcost
