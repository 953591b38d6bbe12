#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorIds conv(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape input = lowering.type(inputs[0]).shape;
  const Window window = read_window(node, input, true);
  const int64_t channels = node.attribute("out_channels").integer(1);
  const int64_t groups = node.attribute("groups").integer(1);
  if (input[1] % groups != 0 || channels % groups != 0) {
    reject("groups ({}) must divide the input's channels ({}) and out_channels ({})", groups, input[1],
           channels);
  }
  Attributes attributes = lowering.with_precision(window.attributes());
  if (groups > 1) attributes["groups"] = {static_cast<double>(groups)};
  const auto packed = [&](const Shape& shape) {
    return TensorType::packed(lowering.dtype(), shape, lowering.layout());
  };

  Shape filter = {channels, input[1] / groups};
  filter.insert(filter.end(), window.kernel.begin(), window.kernel.end());
  const Range range = initial_range(element_count(filter) / channels);
  const TensorId x = arrange(lowering, inputs[0], lowering.layout());
  const TensorId w = lowering.parameter("weight", packed(filter), range);
  const TensorId y = lowering.emit("conv", {x, w}, packed(window.output_shape(input, channels)), attributes);
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit("conv_dgrad", {dy, w}, lowering.type(x), attributes);
  });
  lowering.differentiate(y, w, [=, &lowering](TensorId dy) {
    return lowering.emit("conv_wgrad", {dy, x}, lowering.type(w), attributes);
  });
  if (!node.attribute("bias").boolean()) return {y};
  return {
      add(lowering, y, along_channels(lowering, lowering.parameter("bias", packed({channels}), range), y))};
}

}  // namespace

std::vector<Operator> convolution_operators() {
  return {{"conv",
           conv,
           {{"out_channels"},
            {"kernel_size"},
            {"stride", "1"},
            kPadding,
            {"dilation", "1"},
            {"groups", "1"},
            flag("bias", true)},
           true}};
}

}  // namespace opcost
