#include <algorithm>
#include <numeric>
#include <utility>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// Every `step`th element from `start`, `count` in all, along one axis.
struct Cut {
  size_t axis;
  int64_t start;
  int64_t step;
  int64_t count;

  [[nodiscard]] Attributes attributes(size_t rank) const {
    Attributes result = {{"start", std::vector(rank, 0.0)}, {"step", std::vector(rank, 1.0)}};
    result["start"][axis] = static_cast<double>(start);
    result["step"][axis] = static_cast<double>(step);
    if (step == 1) result.erase("step");
    return result;
  }
};

/// A view, unless it would start off the alignment that kernels rely on. It has no gradient rule.
TensorId cut_out(Lowering& lowering, TensorId x, const Cut& cut) {
  TensorType type = lowering.type(x);
  const int64_t offset = cut.start * type.strides[cut.axis];
  type.shape[cut.axis] = cut.count;
  type.strides[cut.axis] *= cut.count == 1 ? 0 : cut.step;
  if (offset * size_of(type.dtype) % kTensorAlignment == 0) return lowering.view(x, type, offset);
  return lowering.emit("slice", {x}, type.dense(), cut.attributes(type.rank()));
}

/// `x` seen as another type over the same elements.
TensorId alias(Lowering& lowering, TensorId x, const TensorType& type) {
  const TensorId y = lowering.view(x, type);
  lowering.differentiate(y, x, [&lowering, x](TensorId dy) { return lowering.view(dy, lowering.dense(x)); });
  return y;
}

TensorId join(Lowering& lowering, const TensorIds& pieces, size_t axis, const TensorType& output) {
  return pieces.size() == 1
             ? pieces[0]
             : lowering.emit("concat", pieces, output, {{"axis", {static_cast<double>(axis)}}});
}

TensorIds flatten(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape input = lowering.shape(inputs[0]);
  const size_t first = read_axis(node.attribute("start_dim"), input.size());
  const size_t last = read_axis(node.attribute("end_dim"), input.size());
  if (first > last) reject("start_dim comes after end_dim for the input {}", to_string(input));
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (axis <= first || axis > last) shape.push_back(1);
    shape.back() *= input[axis];
  }
  return {reshape(lowering, inputs[0], shape)};
}

TensorIds reshape_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType input = lowering.type(inputs[0]);
  Shape asked;
  for (const Value& size : node.attribute("shape").one_or_many()) asked.push_back(size.integer(-1));
  Shape shape = asked;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    if (std::ranges::count(shape, -1) > 1)
      reject("only one size may be -1, but the shape is {}", to_string(asked));
    *open = 1;
    *open = std::max<int64_t>(1, input.elements() / element_count(shape));
  }
  if (element_count(shape) != input.elements())
    reject("the input {} does not fill the shape {}", to_string(input.shape), to_string(asked));
  return {reshape(lowering, inputs[0], shape)};
}

TensorIds transpose(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const size_t rank = lowering.rank(inputs[0]);
  std::vector<size_t> order;
  for (const Value& axis : node.attribute("perm").items()) order.push_back(read_axis(axis, rank));
  if (!std::ranges::is_permutation(order, all_axes(rank)))
    reject("perm must name each of the input's {} axes once", rank);
  return {permute(lowering, inputs[0], order)};
}

TensorIds slice(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  const Shape input = lowering.shape(x);
  const size_t axis = read_axis(node.attribute("dim"), input.size());
  const auto position = [&](const char* name) {
    const int64_t given = std::clamp(node.attribute(name).integer(-kMaxElements), -input[axis], input[axis]);
    return given < 0 ? given + input[axis] : given;
  };
  const int64_t start = position("start");
  const int64_t end = node.has("end") ? position("end") : input[axis];
  const int64_t step = node.attribute("step").integer(1);
  if (end <= start) reject("the slice from {} to {} is empty", start, end);
  const int64_t count = ceil_div(end - start, step);
  if (count == input[axis]) return inputs;
  const Cut cut{axis, start, count == 1 ? 1 : step, count};
  const TensorId y = cut_out(lowering, x, cut);
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit("slice_grad", {dy}, lowering.dense(x), cut.attributes(input.size()));
  });
  return {y};
}

TensorIds split_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  const Shape input = lowering.shape(x);
  const size_t axis = read_axis(node.attribute("dim"), input.size());
  Shape sizes;
  for (const Value& size : node.attribute("sizes").items()) sizes.push_back(size.integer(1));
  if (std::reduce(sizes.begin(), sizes.end()) != input[axis]) {
    reject("sizes {} do not add up to axis {} of the input {}", to_string(sizes), axis, to_string(input));
  }
  TensorIds pieces;
  int64_t start = 0;
  for (const int64_t size : sizes)
    pieces.push_back(cut_out(lowering, x, {axis, std::exchange(start, start + size), 1, size}));
  lowering.differentiate(pieces, {x}, [=, &lowering](const MaybeIds& known) {
    TensorIds gradients;
    for (size_t i = 0; i < pieces.size(); ++i) gradients.push_back(or_zeros(lowering, known[i], pieces[i]));
    return MaybeIds{join(lowering, gradients, axis, lowering.dense(x))};
  });
  return pieces;
}

TensorIds concat(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape first = lowering.shape(inputs[0]);
  const size_t axis = read_axis(node.attribute("dim"), first.size());
  Shape shape = first;
  shape[axis] = 0;
  Shape starts;
  for (const TensorId input : inputs) {
    Shape piece = lowering.shape(input);
    starts.push_back(shape[axis]);
    if (piece.size() == first.size()) shape[axis] += std::exchange(piece[axis], first[axis]);
    if (piece != first)
      reject("shapes {} and {} differ off axis {}", to_string(first), to_string(lowering.shape(input)), axis);
  }
  const TensorId largest =
      std::ranges::max(inputs, {}, [&](TensorId input) { return lowering.elements(input); });
  const TensorId y = join(lowering, inputs, axis, lowering.type(largest).resized(shape));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Cut cut{axis, starts[i], 1, lowering.shape(inputs[i])[axis]};
    lowering.differentiate(y, inputs[i], [=, &lowering](TensorId dy) { return cut_out(lowering, dy, cut); });
  }
  return {y};
}

TensorIds expand_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  return {expand(lowering, inputs[0], broadcast(node.attribute("shape").shape(), lowering.shape(inputs[0])))};
}

TensorIds flip(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape shape = lowering.shape(inputs[0]);
  const size_t axis = read_axis(node.attribute("dim"), shape.size());
  return {resample(lowering, "flip", inputs[0], shape, {{"axis", {static_cast<double>(axis)}}})};
}

/// The model's type where the attribute is left out.
DType read_dtype(const Lowering& lowering, const Node& node, std::string_view attribute) {
  return node.has(attribute) ? parse_enum<DType>("type", read_word(node, attribute)) : lowering.dtype();
}

TensorIds cast(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const DType from = lowering.dtype(inputs[0]);
  const TensorType type = lowering.dense(inputs[0]).as(read_dtype(lowering, node, "to"));
  if (type.dtype == from) return inputs;
  const TensorId y =
      lowering.emit(is_floating(from) && !is_floating(type.dtype) ? "trunc" : "copy", inputs, type);
  lowering.differentiate(y, inputs[0], [](TensorId dy) { return dy; });
  return {y};
}

TensorIds constant(Lowering& lowering, const Node& node, const TensorIds& /*inputs*/) {
  const Value& sizes = node.attribute("shape");
  const TensorType type = lowering.given_type(sizes.items().empty() ? Shape{} : sizes.shape())
                              .as(read_dtype(lowering, node, "type"));
  if (!node.has("value")) return {lowering.source("value", type, Source::Use::state, {})};
  const double value = read_float(node.attribute("value"));
  return {lowering.source("value", type, Source::Use::fixed, {value, value})};
}

TensorIds parameter(Lowering& lowering, const Node& node, const TensorIds& /*inputs*/) {
  return {lowering.parameter("weight", lowering.given_type(node.attribute("shape").shape()), {-0.5, 0.5})};
}

}  // namespace

TensorId arrange(Lowering& lowering, TensorId x, Layout layout) {
  const TensorType type = lowering.type(x);
  if (type.is_packed(layout)) return x;
  const TensorId y = lowering.emit("copy", {x}, TensorType::packed(type.dtype, type.shape, layout));
  lowering.differentiate(y, x, [](TensorId dy) { return dy; });
  return y;
}

TensorId reshape(Lowering& lowering, TensorId x, const Shape& shape) {
  if (lowering.shape(x) == shape) return x;
  element_count(shape);
  if (!lowering.type(x).reshaped(shape)) x = arrange(lowering, x, Layout::nchw);
  return alias(lowering, x, *lowering.type(x).reshaped(shape));
}

TensorId permute(Lowering& lowering, TensorId x, const std::vector<size_t>& order) {
  return alias(lowering, x, lowering.type(x).permuted(order));
}

TensorId swap_axes(Lowering& lowering, TensorId x, size_t a, size_t b) {
  std::vector<size_t> order = all_axes(lowering.rank(x));
  std::swap(order[a], order[b]);
  return permute(lowering, x, order);
}

TensorId at_rank(Lowering& lowering, TensorId x, size_t rank) {
  if (lowering.rank(x) == rank) return x;
  Shape shape = lowering.shape(x);
  shape.insert(shape.begin(), rank - shape.size(), 1);
  return reshape(lowering, x, shape);
}

TensorId along_channels(Lowering& lowering, TensorId vector, TensorId x) {
  Shape shape(lowering.rank(x), 1);
  shape[1] = lowering.elements(vector);
  return reshape(lowering, vector, shape);
}

TensorId expand(Lowering& lowering, TensorId x, const Shape& shape) {
  x = at_rank(lowering, x, shape.size());
  if (lowering.shape(x) == shape) return x;
  const TensorId y = lowering.emit("copy", {x}, TensorType::packed(lowering.dtype(x), shape));
  lowering.differentiate(y, x,
                         [&lowering, x](TensorId dy) { return gradient_step(lowering, x, "copy", {dy}); });
  return y;
}

std::vector<Operator> shape_operators() {
  const Names types = {"fp32", "fp16", "bf16", "int32", "int64"};
  std::vector<Operator> moving = {
      {"flatten", flatten, {{"start_dim", "1"}, {"end_dim", "-1"}}},
      {"reshape", reshape_node, {{"shape"}}},
      {.name = "transpose", .lower = transpose, .attributes = {{"perm"}}, .moves_axes = true},
      {"slice", slice, {{"dim"}, {"start", "0"}, {"end", ""}, {"step", "1"}}},
      {.name = "split", .lower = split_node, .attributes = {{"dim"}, {"sizes"}}, .outputs = {}},
      {.name = "concat",
       .lower = concat,
       .attributes = {{"dim"}},
       .least_inputs = 2,
       .most_inputs = kMostJoined},
      {"flip", flip, {{"dim"}}},
      {"expand", expand_node, {{"shape"}}},
      {"cast", cast, {{"to", "", types}}},
      {"constant", constant, {{"shape"}, {"type", "", types}, {"value", ""}}, false, 0, 0},
      {"parameter", parameter, {{"shape"}}, true, 0, 0},
  };
  for (Operator& op : moving) op.any_dtype = true;
  return moving;
}

}  // namespace opcost
