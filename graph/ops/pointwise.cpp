#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// The function of the operator's name, whose gradient follows from its output.
TensorIds activation(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId y = lowering.emit(node.op->name, inputs, lowering.type(inputs[0]));
  lowering.differentiate(y, inputs[0], [&lowering, &node, y](TensorId dy) {
    return lowering.emit(node.op->name + "_grad", {dy, y}, lowering.type(y));
  });
  return {y};
}

TensorIds add_all(Lowering& lowering, const Node& /*node*/, const TensorIds& inputs) {
  TensorId sum = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) sum = add(lowering, sum, inputs[i]);
  return {sum};
}

TensorIds dropout(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const double probability = node.attribute("p").real(0, 1);
  if (!lowering.training() || probability == 0) return inputs;
  // The backward pass draws the same mask again from the seed, so none is stored.
  const TensorType type = lowering.type(inputs[0]);
  const TensorId seed = lowering.source("seed", TensorType::packed(DType::int32, Shape(type.rank(), 1)),
                                        Source::Use::seed, primitive_named("dropout").inputs[1]);
  const auto mask = [=, &lowering](TensorId x) {
    return lowering.emit("dropout", {x, seed}, type, {{"value", {probability}}});
  };
  const TensorId y = mask(inputs[0]);
  lowering.differentiate(y, inputs[0], mask);
  return {y};
}

}  // namespace

std::vector<Operator> pointwise_operators() {
  return {
      {"relu", activation},
      {"relu6", activation},
      {.name = "add", .lower = add_all, .least_inputs = 2, .most_inputs = kMaxNodes},
      {"dropout", dropout, {{"p", "0.5"}}},
  };
}

}  // namespace opcost
