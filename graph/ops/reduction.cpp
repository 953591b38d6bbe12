#include <algorithm>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorIds reduction(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape input = lowering.shape(inputs[0]);
  std::vector<bool> reduced(input.size());
  const std::span axes = node.attribute("dim").one_or_many();
  for (const Value& axis : axes) reduced[read_axis(axis, input.size())] = true;
  if (axes.empty() || std::ranges::count(reduced, true) < std::ssize(axes))
    reject("'dim' must name some axes, each once");
  Shape kept;
  Shape squeezed;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    kept.push_back(reduced[axis] ? 1 : input[axis]);
    if (!reduced[axis]) squeezed.push_back(input[axis]);
  }
  const TensorId y = reduce(lowering, node.op->name, inputs[0], kept);
  return {node.attribute("keepdim").boolean() ? y : reshape(lowering, y, squeezed)};
}

TensorIds cross_entropy(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId scores = inputs[0];
  const TensorType type = lowering.dense(scores);
  const size_t axis = read_axis(node.attribute("dim"), type.rank());
  Shape kept = type.shape;
  kept.erase(kept.begin() + static_cast<ptrdiff_t>(axis));
  if (lowering.shape(inputs[1]) != kept) {
    reject("scores {} with their classes on axis {} need targets {}, not {}", to_string(type.shape), axis,
           to_string(kept), to_string(lowering.shape(inputs[1])));
  }
  kept.insert(kept.begin() + static_cast<ptrdiff_t>(axis), 1);
  const TensorId target = reshape(lowering, inputs[1], kept);
  lowering.limit_indices(target, type.shape[axis]);

  const Attributes attributes = {{"axis", {static_cast<double>(axis)}}};
  const TensorType each = type.resized(kept).as(DType::fp32);
  const TensorType one = type.resized(Shape(type.rank(), 1));
  const TensorIds rows = lowering.emit_all("cross_entropy", {scores, target}, {each, each}, attributes);
  const TensorIds mean = lowering.emit_all("mean_loss", {rows[0], target}, {one, one.as(DType::fp32)});
  lowering.differentiate(mean[0], scores, [=, &lowering](TensorId dy) {
    return lowering.emit("cross_entropy_grad", {scores, target, rows[1], dy, mean[1]}, type, attributes);
  });
  return {reshape(lowering, mean[0], {})};
}

}  // namespace

TensorId reduce(Lowering& lowering, const std::string& function, TensorId x, const Shape& kept) {
  const TensorType input = lowering.dense(x);
  if (kept == input.shape) return x;
  const TensorId y = lowering.emit(function, {x}, input.resized(kept));
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    if (function == "sum") return lowering.emit("copy", {dy}, input);
    if (function != "mean") return lowering.emit(function + "_grad", {dy, x}, input);
    const double share = static_cast<double>(element_count(kept)) / static_cast<double>(input.elements());
    return lowering.emit("scale", {dy}, input, {{"value", {share}}});
  });
  return y;
}

std::vector<Operator> reduction_operators() {
  std::vector<Operator> all = {{.name = "cross_entropy",
                                .lower = cross_entropy,
                                .attributes = {{"dim", "1"}},
                                .least_inputs = 2,
                                .most_inputs = 2,
                                .index_input = 1}};
  for (const char* name : {"sum", "mean", "max", "min"}) {
    all.push_back({.name = name,
                   .lower = reduction,
                   .attributes = {{"dim"}, flag("keepdim", false)},
                   .moves_axes = true});
  }
  return all;
}

}  // namespace opcost
