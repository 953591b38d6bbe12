// Operators that make constants, or move elements in a regular way.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/onnx/call.hpp"

namespace opcost::onnx {
namespace {

/// The product of the sizes from axis `first` up to `last`.
int64_t span(const Shape& shape, size_t first, size_t last) {
  return count_of(
      {shape.begin() + static_cast<ptrdiff_t>(first), shape.begin() + static_cast<ptrdiff_t>(last)});
}

/// Counted from the end where negative.
int64_t position(int64_t given, int64_t size, int64_t least, int64_t most) {
  return std::max(least, std::min(given < 0 ? given + size : given, most));
}

Terms constant(Call& call) {
  if (const Attribute* value = call.attribute("value"); value != nullptr && value->tensor)
    return {stored_constant(call.draft, *value->tensor, false)};
  for (const std::string_view name : {"value_int", "value_ints", "value_float", "value_floats"}) {
    const auto values = call.numbers(name);
    if (!values) continue;
    Term* list = listed(call.draft, name.starts_with("value_int") ? Element::int64 : Element::fp32, *values);
    return {name.ends_with('s') ? list : reshape(call.draft, list, {})};
  }
  throw Unsupported{"that is sparse or holds text"};
}

Terms constant_of_shape(Call& call) {
  const Attribute* value = call.attribute("value");
  Term* element = value == nullptr || !value->tensor ? filled(call.draft, Element::fp32, {}, 0)
                                                     : stored_constant(call.draft, *value->tensor, false);
  return {expand(call.draft, reshape(call.draft, element, {}), call.required_integers("input", 0))};
}

Terms shape_of(Call& call) {
  const Shape& shape = call.input()->shape;
  const int64_t rank = std::ssize(shape);
  const int64_t start = position(call.integer("start", 0), rank, 0, rank);
  const int64_t end = position(call.integer("end", rank), rank, start, rank);
  return {listed(call.draft, Element::int64, {shape.begin() + start, shape.begin() + end})};
}

Terms range(Call& call) {
  const double start = call.number("start", {}, 0);
  const double delta = call.number("delta", {}, 2);
  if (delta == 0) reject("'delta' is 0");
  const Shape shape = {
      std::max<int64_t>(0, to_integer(std::ceil((call.number("limit", {}, 1) - start) / delta)))};
  return {derive(call.draft, call.input()->type, shape, shape, {}, [=](const Tables&, const Shape& point) {
    return start + static_cast<double>(point[0]) * delta;
  })};
}

Terms reshape_to(Call& call) {
  Term* x = call.input();
  const Shape asked = call.required_integers("shape", 1);
  const bool keeps_zeros = call.flag("allowzero");
  Shape shape = asked;
  for (size_t axis = 0; axis < std::min(shape.size(), x->rank()); ++axis) {
    if (shape[axis] == 0 && !keeps_zeros) shape[axis] = x->shape[axis];
  }
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = x->elements() / std::max<int64_t>(1, count_of(shape));
  }
  if (count_of(shape) != x->elements()) {
    reject("the input {} does not fill the shape {}; the export may have fixed a size that was changed",
           to_string(x->shape), to_string(asked));
  }
  return {reshape(call.draft, x, shape)};
}

Terms flatten(Call& call) {
  Term* x = call.input();
  const size_t axis = call.integer("axis", 1) == std::ssize(x->shape) ? x->rank() : call.axis(1);
  return {reshape(call.draft, x, {span(x->shape, 0, axis), span(x->shape, axis, x->rank())})};
}

Terms squeeze(Call& call) {
  Term* x = call.input();
  const Axes axes = call.axes("axes", 1, x->rank()).value_or(Axes{});
  Shape shape;
  for (size_t axis = 0; axis < x->rank(); ++axis) {
    if (axes.empty() ? x->shape[axis] != 1 : !std::ranges::contains(axes, axis))
      shape.push_back(x->shape[axis]);
  }
  return {reshape(call.draft, x, shape)};
}

Terms unsqueeze(Call& call) {
  Shape shape = call.input()->shape;
  Axes axes = call.axes("axes", 1, shape.size() + call.required_integers("axes", 1).size()).value_or(Axes{});
  std::ranges::sort(axes);
  for (const size_t axis : axes) shape.insert(shape.begin() + static_cast<ptrdiff_t>(axis), 1);
  return {reshape(call.draft, call.input(), shape)};
}

Terms transpose_axes(Call& call) {
  Axes reversed = all_axes(call.input()->rank());
  std::ranges::reverse(reversed);
  return {
      transpose(call.draft, call.input(), call.axes("perm", SIZE_MAX, reversed.size()).value_or(reversed))};
}

Terms slice_axes(Call& call) {
  Term* x = call.input();
  const Shape starts = call.required_integers("starts", 1);
  const Shape ends = call.required_integers("ends", 2);
  const Axes axes = call.axes("axes", 3, x->rank()).value_or(all_axes(std::min(starts.size(), x->rank())));
  const Shape steps = call.integers("steps", 4).value_or(Shape(starts.size(), 1));
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size())
    reject("'starts', 'ends', 'axes' and 'steps' differ in length");
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t size = x->shape[axes[i]];
    const int64_t step = steps[i];
    if (step == 0) reject("a step is 0");
    const int64_t back = step < 0 ? 1 : 0;
    const int64_t start = position(starts[i], size, 0, size - back);
    const int64_t length = (position(ends[i], size, -back, size - back) - start) * (1 - 2 * back);
    const int64_t count = length <= 0 || size == 0 ? 0 : ceil_div(length, std::abs(step));
    x = slice(call.draft, x, axes[i], start, count, step);
  }
  return {x};
}

/// As slices, which become one `split` again if all are used.
Terms split_axis(Call& call) {
  Term* x = call.input();
  const size_t axis = call.axis(0);
  const auto count = static_cast<int64_t>(std::max<size_t>(1, call.output_count()));
  call.ignore({"num_outputs"});
  const int64_t total = x->shape[axis];
  Shape even(count, ceil_div(total, count));
  even.back() = total - even[0] * (count - 1);
  const Shape sizes = call.integers("split", 1).value_or(even);
  const auto fits = [&](int64_t size) { return size >= 0 && size <= total; };
  if (std::ssize(sizes) != count || !std::ranges::all_of(sizes, fits) ||
      std::reduce(sizes.begin(), sizes.end()) != total)
    reject("sizes {} do not split axis {} of the input {} in {}", to_string(sizes), axis, to_string(x->shape),
           count);
  Terms pieces;
  int64_t start = 0;
  for (const int64_t size : sizes)
    pieces.push_back(slice(call.draft, x, axis, std::exchange(start, start + size), size));
  return pieces;
}

Terms concatenate(Call& call) {
  // PyTorch lets an empty tensor of one axis join any others.
  const Terms pieces = call.inputs();
  return {concat(call.draft, pieces,
                 to_axis(call.integer("axis", {}), std::ranges::max(pieces, {}, &Term::rank)->rank()))};
}

Terms tile(Call& call) {
  Term* x = call.input();
  const Shape repeats = call.required_integers("repeats", 1);
  if (repeats.size() != x->rank()) reject("'repeats' needs a number for each of {} axes", x->rank());
  Shape apart;
  Shape copies;
  Shape shape;
  for (size_t axis = 0; axis < x->rank(); ++axis) {
    if (repeats[axis] != 1) {
      apart.push_back(1);
      copies.push_back(repeats[axis]);
    }
    if (x->shape[axis] != 1) {
      apart.push_back(x->shape[axis]);
      copies.push_back(x->shape[axis]);
    }
    shape.push_back(count_of({x->shape[axis], repeats[axis]}));
  }
  return {reshape(call.draft, expand(call.draft, reshape(call.draft, x, apart), copies), shape)};
}

Terms shuffle_blocks(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  const int64_t block = call.integer("blocksize", {});
  const int64_t area = element_count({block, block});
  if (x->rank() != 4) reject("{} needs an input of four axes, but has {}", call.type(), to_string(x->shape));
  const auto [n, c, h, w] = std::array{x->shape[0], x->shape[1], x->shape[2], x->shape[3]};
  const bool depth_first = call.word("mode", "DCR") == "DCR";
  if (call.type() == "SpaceToDepth") {
    x = reshape(draft, x, {n, c, h / block, block, w / block, block});
    x = transpose(draft, x, depth_first ? Axes{0, 3, 5, 1, 2, 4} : Axes{0, 1, 3, 5, 2, 4});
    return {reshape(draft, x, {n, c * area, h / block, w / block})};
  }
  x = reshape(draft, x,
              depth_first ? Shape{n, block, block, c / area, h, w} : Shape{n, c / area, block, block, h, w});
  x = transpose(draft, x, depth_first ? Axes{0, 3, 4, 1, 5, 2} : Axes{0, 1, 4, 2, 5, 3});
  return {reshape(draft, x, {n, c / area, h * block, w * block})};
}

}  // namespace

std::vector<Translation> shape_translations() {
  return {
      {"Constant", constant},
      {"ConstantOfShape", constant_of_shape},
      {"Shape", shape_of},
      {"Size",
       [](Call& call) -> Terms {
         return {filled(call.draft, Element::int64, {}, static_cast<double>(call.input()->elements()))};
       }},
      {"Range", range},
      {"Identity", [](Call& call) -> Terms { return {call.input()}; }},
      {"Reshape", reshape_to},
      {"Flatten", flatten},
      {"Squeeze", squeeze},
      {"Unsqueeze", unsqueeze},
      {"Transpose", transpose_axes},
      {"Slice", slice_axes},
      {"Split", split_axis},
      {"Concat", concatenate},
      {"Expand",
       [](Call& call) -> Terms {
         return {expand(call.draft, call.input(), call.required_integers("shape", 1))};
       }},
      {"Tile", tile},
      {"DepthToSpace", shuffle_blocks},
      {"SpaceToDepth", shuffle_blocks},
  };
}

}  // namespace opcost::onnx
