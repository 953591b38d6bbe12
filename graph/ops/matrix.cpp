#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorId transposed(Lowering& lowering, TensorId matrix) {
  TensorType type = lowering.type(matrix);
  std::swap(type.shape[0], type.shape[1]);
  std::swap(type.strides[0], type.strides[1]);
  return lowering.view(matrix, type);
}

TensorIds linear(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  Shape shape = lowering.type(inputs[0]).shape;
  const int64_t features = shape.back();
  const int64_t rows = element_count(shape) / features;
  const int64_t outputs = shape.back() = node.attribute("out_features").integer(1);
  const Attributes attributes = lowering.with_precision({});
  const auto packed = [&](const Shape& sizes) { return TensorType::packed(lowering.dtype(), sizes); };

  const TensorId x = reshape(lowering, inputs[0], {rows, features});
  const TensorId w = lowering.parameter("weight", packed({outputs, features}), initial_range(features));
  const TensorId y = lowering.tensor(packed({rows, outputs}));
  Primitive product{&primitive_named("matmul"), {x, transposed(lowering, w)}, {y}, attributes};
  if (node.attribute("bias").boolean()) {
    const TensorId vector = lowering.parameter("bias", packed({outputs}), initial_range(features));
    const TensorId bias = reshape(lowering, vector, {1, outputs});
    product.outputs = {lowering.tensor(lowering.type(y).as(DType::fp32))};
    lowering.emit({product, {&primitive_named("add"), {product.outputs[0], bias}, {y}, {}}});
    differentiate_addend(lowering, y, bias);
  } else {
    lowering.emit({product});
  }
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit("matmul", {dy, w}, lowering.type(x), attributes);
  });
  lowering.differentiate(y, w, [=, &lowering](TensorId dy) {
    return lowering.emit("matmul", {transposed(lowering, dy), x}, lowering.type(w), attributes);
  });
  return {reshape(lowering, y, shape)};
}

}  // namespace

std::vector<Operator> matrix_operators() {
  return {{"linear", linear, {{"out_features"}, flag("bias", true)}, true}};
}

}  // namespace opcost
