#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// What the convolution operators have in common.
struct Convolution {
  Convolution(Lowering& into, const Node& node, TensorId input, bool transposed)
      : lowering(into),
        x(arrange(into, input, into.layout())),
        window(read_window(node, into.shape(x), true)),
        channels(node.attribute("out_channels").integer(1)),
        attributes(into.with_precision(x, window.attributes())) {
    const int64_t incoming = lowering.shape(x)[1];
    const int64_t groups = node.attribute("groups").integer(1);
    if (incoming % groups != 0 || channels % groups != 0) {
      reject("groups ({}) must divide the input's channels ({}) and out_channels ({})", groups, incoming,
             channels);
    }
    if (groups > 1) attributes["groups"] = numbers({groups});
    filter = transposed ? Shape{incoming, channels / groups} : Shape{channels, incoming / groups};
    filter.append_range(window.kernel);
  }

  [[nodiscard]] TensorType packed(const Shape& shape) const {
    return TensorType::packed(lowering.dtype(x), shape, lowering.layout());
  }
  [[nodiscard]] TensorType output() const { return packed(window.output_shape(lowering.shape(x), channels)); }
  [[nodiscard]] TensorId parameter(const char* name, const Shape& shape) const {
    return lowering.parameter(name, packed(shape), initial_range(element_count(filter) / filter[0]));
  }
  [[nodiscard]] TensorId emit(std::string_view primitive, const TensorIds& inputs, TensorId like) const {
    return lowering.emit(primitive, inputs, lowering.type(like), attributes);
  }
  [[nodiscard]] TensorIds with_bias(const Node& node, TensorId y) const {
    if (!node.attribute("bias").boolean()) return {y};
    return {combine(lowering, "add", y, along_channels(lowering, parameter("bias", {channels}), y))};
  }

  Lowering& lowering;
  TensorId x;
  Window window;
  int64_t channels;
  Attributes attributes;
  Shape filter;
};

/// Few engines take padding that differs before and after, so the plain form pads the difference beforehand.
void pad_apart(Convolution& c) {
  Shape shape = c.lowering.shape(c.x);
  Shape start(shape.size());
  for (size_t axis = 0; axis < c.window.rank(); ++axis) {
    const int64_t both = std::min(c.window.before[axis], c.window.after[axis]);
    start[axis + 2] = both - c.window.before[axis];
    shape[axis + 2] += std::abs(c.window.before[axis] - c.window.after[axis]);
    c.window.before[axis] = c.window.after[axis] = both;
  }
  c.x = arrange(c.lowering, resample(c.lowering, "pad", c.x, shape, {{"start", numbers(start)}}),
                c.lowering.layout());
  std::erase_if(c.attributes, [](const auto& entry) { return entry.first.starts_with("padding"); });
  c.attributes.merge(c.window.attributes());
}

TensorIds conv(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  Convolution c(lowering, node, inputs[0], false);
  if (c.window.before != c.window.after && !lowering.fuses()) pad_apart(c);
  const TensorId w = c.parameter("weight", c.filter);
  const TensorId y = lowering.emit("conv", {c.x, w}, c.output(), c.attributes);
  if (!lowering.training()) return c.with_bias(node, y);
  lowering.differentiate(y, c.x, [=](TensorId dy) { return c.emit("conv_dgrad", {dy, w}, c.x); });
  lowering.differentiate(y, w, [=](TensorId dy) { return c.emit("conv_wgrad", {dy, c.x}, w); });
  return c.with_bias(node, y);
}

/// The data gradient of the convolution that goes the other way.
TensorIds conv_transpose(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  if (fold(node.attribute("padding").text) == "same") reject("conv_transpose takes its padding as numbers");
  const Convolution c(lowering, node, inputs[0], true);
  const Window& window = c.window;
  const Shape extra = read_sizes(node.attribute("output_padding"), window.rank(), 0);
  Shape shape = lowering.shape(c.x);
  shape[1] = c.channels;
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (extra[axis] >= window.stride[axis])
      reject("output_padding ({}) must be less than stride ({})", extra[axis], window.stride[axis]);
    element_count({shape[axis + 2], window.stride[axis]});
    shape[axis + 2] = (shape[axis + 2] - 1) * window.stride[axis] + window.extent(axis) -
                      window.before[axis] - window.after[axis] + extra[axis];
  }
  const TensorId w = c.parameter("weight", c.filter);
  const TensorId y = lowering.emit("conv_dgrad", {c.x, w}, c.packed(shape), c.attributes);
  lowering.differentiate(y, c.x, [=](TensorId dy) { return c.emit("conv", {dy, w}, c.x); });
  lowering.differentiate(y, w, [=](TensorId dy) { return c.emit("conv_wgrad", {c.x, dy}, w); });
  return c.with_bias(node, y);
}

/// conv(relu(x * scale + bias)), and each output channel's sum and sum of squares.
TensorIds fused_conv_stats(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Convolution c(lowering, node, inputs[0], false);
  const TensorId x = c.x;
  const TensorType input = lowering.type(x);
  const TensorId w = c.parameter("weight", c.filter);
  const TensorId gain =
      along_channels(lowering, lowering.parameter("scale", c.packed({input.shape[1]}), {0.5, 1}), x);
  const TensorId bias = along_channels(lowering, c.parameter("bias", {input.shape[1]}), x);
  Shape kept(input.rank(), 1);
  kept[1] = c.channels;
  const TensorType per_channel = TensorType::packed(DType::fp32, kept);

  const TensorIds outputs = {lowering.tensor(c.output()), lowering.tensor(per_channel),
                             lowering.tensor(per_channel)};
  const TensorId y = outputs[0];
  const TensorIds between = {lowering.tensor(input), lowering.tensor(input), lowering.tensor(input)};
  const std::vector<Primitive> parts = {{&primitive_named("mul"), {x, gain}, {between[0]}, {}},
                                        {&primitive_named("add"), {between[0], bias}, {between[1]}, {}},
                                        {&primitive_named("relu"), {between[1]}, {between[2]}, {}},
                                        {&primitive_named("conv"), {between[2], w}, {y}, c.attributes},
                                        {&primitive_named("statistics"), {y}, {outputs[1], outputs[2]}, {}}};
  if (lowering.fuses()) {
    lowering.emit(parts, {y});
  } else {
    lowering.emit({parts[0], parts[1], parts[2]});
    lowering.emit({parts[3]});
    lowering.emit({parts[4]});
  }

  lowering.differentiate(outputs, {x, w, gain, bias}, [=, &lowering](const MaybeIds& known) {
    lowering.enter_pass(Pass::backward);
    TensorId dy = or_zeros(lowering, known[0], y);
    if (known[1]) dy = lowering.emit("add", {dy, *known[1]}, c.output());
    if (known[2])
      dy = lowering.emit(
          "mul_add", {y, lowering.emit("scale", {*known[2]}, per_channel, {{"value", {2}}}), dy}, c.output());
    const TensorId scaled = lowering.tensor(input.as(DType::fp32));
    const TensorId active = lowering.tensor(input);
    lowering.emit({{&primitive_named("mul_add"), {x, gain, bias}, {scaled}, {}},
                   {&primitive_named("relu"), {scaled}, {active}, {}}});
    const TensorId before_relu =
        lowering.emit("relu_grad", {c.emit("conv_dgrad", {dy, w}, x), active}, input);
    MaybeIds gradients(4);
    lowering.enter_pass(Pass::backward_data);
    if (lowering.needs_gradient(x)) gradients[0] = gradient_step(lowering, x, "mul", {before_relu, gain});
    lowering.enter_pass(Pass::backward_weights);
    if (lowering.needs_gradient(w)) gradients[1] = c.emit("conv_wgrad", {dy, active}, w);
    if (lowering.needs_gradient(gain)) gradients[2] = gradient_step(lowering, gain, "mul", {before_relu, x});
    if (lowering.needs_gradient(bias)) gradients[3] = gradient_step(lowering, bias, "copy", {before_relu});
    return gradients;
  });
  return {y, reshape(lowering, outputs[1], {c.channels}), reshape(lowering, outputs[2], {c.channels})};
}

}  // namespace

std::vector<Operator> convolution_operators() {
  const auto with = [](std::vector<AttributeSpec> more) {
    more.insert(
        more.begin(),
        {{"out_channels"}, {"kernel_size"}, {"stride", "1"}, kPadding, {"dilation", "1"}, {"groups", "1"}});
    return more;
  };
  return {
      {"conv", conv, with({flag("bias", true)}), true},
      {"conv_transpose", conv_transpose, with({{"output_padding", "0"}, flag("bias", true)}), true},
      {"fused_conv_stats", fused_conv_stats, with({}), true, 1, 1, {"output", "sum", "sum_of_squares"}},
  };
}

}  // namespace opcost
