#include "graph/ops/common.hpp"

namespace opcost {
namespace {

struct Pooling {
  Window window;
  TensorType output;
  Attributes attributes;
};

Pooling read_pooling(const Node& node, const TensorType& input, bool dilated) {
  const Window window = read_window(node, input.shape, dilated);
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t padding = std::max(window.before[axis], window.after[axis]);
    if (padding > window.kernel[axis] / 2) {
      reject("padding ({}) must be at most half of kernel_size ({})", padding, window.kernel[axis]);
    }
    if (padding > 0 && window.dilation[axis] > input.shape[axis + 2]) {
      reject("dilation ({}) steps over the whole input {}", window.dilation[axis], to_string(input.shape));
    }
  }
  Attributes attributes = window.attributes();
  attributes["kernel"] = numbers(window.kernel);
  const Shape output =
      window.output_shape(input.shape, input.shape[1], node.attribute("ceil_mode").boolean());
  return {window, input.resized(output), attributes};
}

TensorIds max_pool(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  const Pooling pooling = read_pooling(node, lowering.type(x), true);
  if (!lowering.needs_gradient(x))
    return {lowering.emit("max_pool", {x}, pooling.output, pooling.attributes)};

  const DType small = element_count(pooling.window.kernel) <= UINT8_MAX ? DType::uint8 : DType::int32;
  const TensorIds found =
      lowering.emit_all("max_pool", {x}, {pooling.output, pooling.output.as(small)}, pooling.attributes);
  lowering.differentiate(found[0], x, [=, &lowering](TensorId dy) {
    return lowering.emit("max_pool_grad", {dy, found[1]}, lowering.dense(x), pooling.attributes);
  });
  return {found[0]};
}

TensorIds avg_pool(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  Pooling pooling = read_pooling(node, lowering.type(x), false);
  const bool padded = pooling.attributes.contains("padding") || pooling.attributes.contains("padding_after");
  if (!node.attribute("count_include_pad").boolean() && padded) pooling.attributes["exclude_padding"] = {1};
  const TensorId y = lowering.emit("avg_pool", {x}, pooling.output, pooling.attributes);
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit("avg_pool_grad", {dy}, lowering.dense(x), pooling.attributes);
  });
  return {y};
}

TensorIds global_avg_pool(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  Shape kept = lowering.shape(inputs[0]);
  std::fill_n(kept.rbegin(), spatial_rank(node, kept), 1);
  return {reduce(lowering, "mean", inputs[0], kept)};
}

}  // namespace

std::vector<Operator> pool_operators() {
  return {
      {"max_pool",
       max_pool,
       {{"kernel_size"}, {"stride", ""}, kPadding, {"dilation", "1"}, flag("ceil_mode", false)}},
      {"avg_pool",
       avg_pool,
       {{"kernel_size"},
        {"stride", ""},
        kPadding,
        flag("ceil_mode", false),
        flag("count_include_pad", true)}},
      {"global_avg_pool", global_avg_pool},
  };
}

}  // namespace opcost
