#include "tuner/kernels/taps.hpp"

#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "graph/window.hpp"

namespace opcost {
namespace {

constexpr int64_t kMostUnrolledTaps = 64;
/// What lanes share is kept in registers for every tap that is unrolled.
constexpr int64_t kMostSharingTaps = 16;

/// Over the taps `jN` of an output, or over the outputs whose windows may hold an input. A thread takes
/// `taken` positions. What is known when compiling stands apart, so that neighbours' loads come out alike.
AxisWalk walk_window(const Window& window, size_t axis, int64_t read_size, bool backward, int64_t taken) {
  const size_t s = axis - 2;
  const bool whole = taken % window.stride[s] == 0;
  const auto filled = [&](std::string_view text) {
    return fmt::format(fmt::runtime(text), fmt::arg("a", axis), fmt::arg("kernel", window.kernel[s]),
                       fmt::arg("stride", window.stride[s]), fmt::arg("dilation", window.dilation[s]),
                       fmt::arg("before", window.before[s]), fmt::arg("size", read_size),
                       fmt::arg("b", whole ? fmt::format("b{}", axis) : "0"),
                       fmt::arg("u", whole ? 'u' : 'c'));
  };
  if (!backward) {
    return {window.kernel[s],
            filled("const Index j{a} = t{a}, d{a} = u{a} * {stride} + j{a} * {dilation} - {before};\n"
                   "const Index o{a} = b{a} * {stride} + d{a};\n"),
            filled("o{a} < {size}"), window.kernel[s], taken * window.stride[s]};
  }
  const int64_t taps = ceil_div(window.extent(s), window.stride[s]);
  return {taps,
          filled("const Index d{a} = ({u}{a} + {before}) / {stride} - t{a}, o{a} = {b} / {stride} + d{a};\n"
                 "const Index reach{a} = ({u}{a} + {before}) % {stride} + t{a} * {stride}, j{a} = reach{a} / "
                 "{dilation};\n"
                 "if (j{a} >= {kernel} || reach{a} % {dilation} != 0) continue;\n"),
          filled("o{a} < {size}"), whole ? taps : 0, taken / window.stride[s]};
}

/// Takes the taps out of the table that every position `p` has at the same distance from `p * step`, wherever
/// that is within the input. Their positions are those distances.
std::vector<Tap> take_regular(AxisMap& map, int64_t step) {
  const int64_t middle = map.output_size / 2;
  std::vector<Tap> regular;
  for (const Tap& tap : std::vector(map.table[middle])) {
    const int64_t distance = tap.position - middle * step;
    std::vector<Tap*> found;
    int64_t at = 0;
    for (; at < map.output_size; ++at) {
      const int64_t position = at * step + distance;
      if (position < 0 || position >= map.input_size) continue;
      const auto own = std::ranges::find(map.table[at], position, &Tap::position);
      if (own == map.table[at].end() || own->weight < tap.weight) break;
      found.push_back(&*own);
    }
    if (at < map.output_size) continue;
    for (Tap* own : found) own->weight -= tap.weight;
    regular.push_back({distance, tap.weight});
  }
  for (std::vector<Tap>& row : map.table) std::erase_if(row, [](const Tap& tap) { return tap.weight == 0; });
  return regular;
}

/// An input's elements at the coordinates `oN`. A place outside it gives some other element: loading without
/// a branch lets all the taps be in flight at once.
std::string load_tap(const Space& space, TensorId input, const AxisWalk& inner) {
  const TensorType& type = space.problem.tensors[input];
  const int64_t stride = type.strides[space.inner];
  const std::string offset = offset_source(type, space.axes(), "o");
  if (inner.steps.empty()) {
    return fmt::format("load<{}>(p{} + min(Index{{{}}}, Index{{{}}}))", stride, input, offset,
                       type.span() - 1 - (space.lanes - 1) * stride);
  }
  std::string single = fmt::format("load_shared<1>(p{}, {}, 0, 0, {})", input, offset, type.span());
  if (stride != 1 || inner.regular == 0) return single;
  std::vector<size_t> outer = space.axes();
  std::erase(outer, space.inner);
  int64_t width = std::gcd(std::gcd(inner.period, type.shape[space.inner]), 16 / size_of(type.dtype));
  for (const size_t axis : outer) width = std::gcd(width, type.strides[axis]);
  return fmt::format("t{0} < {1} ? load_shared<{2}>(p{3}, {4}, o{0} - d{0}, d{0}, {5}) : {6}", space.inner,
                     inner.regular, width, input, offset_source(type, outer, "o"), type.span(), single);
}

}  // namespace

std::vector<AxisWalk> walk_windows(const Space& space, const Variant& variant, const Primitive& primitive) {
  const Window window = window_of(space.problem, primitive);
  const Shape patch = variant.patch(space);
  std::vector<AxisWalk> walks(2);
  for (size_t axis = 2; axis < patch.size(); ++axis) {
    walks.push_back(walk_window(window, axis, space.problem.input(primitive).shape[axis],
                                primitive.info->pass != Pass::forward,
                                axis == space.inner ? space.lanes : patch[axis]));
  }
  return walks;
}

std::string tap_offset(const Shape& kernel) {
  Shape shape = {1, 1};
  shape.append_range(kernel);
  const TensorType type = TensorType::packed(DType::fp32, shape);
  return offset_source(type, type.axis_order(), "j");
}

AxisWalk walk_map(AxisMap map, size_t axis, int64_t taken) {
  if (map.table.empty()) {
    return {
        1,
        fmt::format("const Index d{0} = u{0} * Index({1}) + Index({2}), s{0} = b{0} * Index({1}) + d{0};\n"
                    "const Index o{0} = s{0} / {3};\nconstexpr float w{0} = 1;\n",
                    axis, map.step, map.start, map.divisor),
        fmt::format("s{0} < {1} && s{0} % {2} == 0", axis, map.input_size * map.divisor, map.divisor),
        map.divisor == 1 ? 1 : 0, taken};
  }
  const int64_t step = std::max<int64_t>(1, map.input_size / map.output_size);
  // A single tap is quicker without a branch, and many are not unrolled.
  const size_t most = std::ranges::max(map.table, {}, &std::vector<Tap>::size).size();
  const std::vector<Tap> regular = most > 1 && most <= 8 ? take_regular(map, step) : std::vector<Tap>{};
  const size_t others = std::ranges::max(map.table, {}, &std::vector<Tap>::size).size();
  Shape positions;
  std::vector<double> weights;
  for (size_t tap = 0; tap < others; ++tap) {
    for (const std::vector<Tap>& row : map.table) {
      positions.push_back(tap < row.size() ? row[tap].position : 0);
      weights.push_back(tap < row.size() ? row[tap].weight : 0);
    }
  }
  std::string steps = fmt::format("Index d{0} = 0, o{0};\nfloat w{0};\n", axis);
  for (size_t tap = 0; tap < regular.size(); ++tap) {
    steps += fmt::format(
        "if (t{0} == {1}) d{0} = u{0} * {2} + Index({3}), o{0} = b{0} * {2} + d{0}, w{0} = {4};\nelse ", axis,
        tap, step, regular[tap].position, regular[tap].weight);
  }
  steps += "{\n";
  if (others > 0) {
    steps +=
        fmt::format("const Index slot = (t{0} - {1}) * {2} + c{0};\n", axis, regular.size(), map.output_size);
    steps += std::ranges::count(weights, weights[0]) == std::ssize(weights)
                 ? fmt::format("w{} = {};\n", axis, weights[0])
                 : fmt::format("alignas(16) static const float weights[] = {{{}}};\nw{} = weights[slot];\n",
                               fmt::join(weights, ","), axis);
    // Beside regular taps, few positions have any others.
    if (!regular.empty()) steps += fmt::format("if (w{} == 0) continue;\n", axis);
    steps += fmt::format("alignas(16) static const unsigned positions[] = {{{}}};\no{} = positions[slot];\n",
                         fmt::join(positions, ","), axis);
  }
  return {std::ssize(regular) + static_cast<int64_t>(others), steps + "}\n",
          fmt::format("w{0} != 0 && o{0} < {1}", axis, map.input_size), std::ssize(regular), taken * step};
}

std::string for_each_lane(const Space& space) {
  return fmt::format("EACH_LANE {{ const Index own = c{0} + lane; {{ const Index c{0} = own, u{0} = lane;\n",
                     space.inner);
}

std::string for_each_tap(const Space& space, const TensorIds& inputs, const std::vector<AxisWalk>& walks,
                         const std::string& body, const std::string& shared) {
  int64_t taps = 1;
  for (const AxisWalk& walk : walks) taps *= walk.taps;
  // Lanes share their taps only if the inner axis is read straight.
  AxisWalk inner = walks[space.inner];
  const bool apart = !inner.steps.empty();
  const int64_t most_unrolled = shared.empty() ? kMostUnrolledTaps : kMostSharingTaps;
  const auto is_unrolled = [&](size_t axis) {
    return (axis + 1 < walks.size() ? taps : walks[axis].taps) <= most_unrolled;
  };
  if (!is_unrolled(space.inner)) inner.regular = 0;
  std::string text = apart ? for_each_lane(space) : "{ {\n";
  Names tests;
  for (size_t axis = 0; axis < walks.size(); ++axis) {
    const AxisWalk& walk = walks[axis];
    text += fmt::format("#pragma unroll {0}\nfor (int t{1} = 0; t{1} < {2}; ++t{1}) {{\n",
                        is_unrolled(axis) ? walk.taps : 1, axis, walk.taps);
    text += walk.steps.empty() ? fmt::format("const Index o{0} = c{0};\n", axis) : walk.steps;
    tests.push_back(walk.inside);
  }
  text += fmt::format("const bool inside = {};\n", fmt::join(tests, " && "));
  for (size_t i = 0; i < inputs.size(); ++i) {
    text += fmt::format("const Lanes x{} = widen(or_zeros({}, {}));\n", i, load_tap(space, inputs[i], inner),
                        i == 0 ? "inside" : "true");
  }
  return fmt::format("{}{}{} {{ {} }}\n{}\n", text, shared, apart ? "" : "EACH_LANE", body,
                     std::string(walks.size() + 2, '}'));
}

}  // namespace opcost
