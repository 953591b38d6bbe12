#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorIds flatten(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape input = lowering.type(inputs[0]).shape;
  const size_t first = read_axis(node, "start_dim", input.size());
  const size_t last = read_axis(node, "end_dim", input.size());
  if (first > last) reject("start_dim comes after end_dim for the input {}", to_string(input));
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (axis <= first || axis > last) shape.push_back(1);
    shape.back() *= input[axis];
  }
  return {reshape(lowering, inputs[0], shape)};
}

}  // namespace

std::vector<Operator> shape_operators() {
  return {{"flatten", flatten, {{"start_dim", "1"}, {"end_dim", "-1"}}}};
}

}  // namespace opcost
