#include "tests/support/operators.hpp"

#include <algorithm>
#include <numeric>
#include <random>

#include <fmt/format.h>

namespace opcost::test {
namespace {

std::string pick(const Names& choices, const Draw& draw) { return choices[draw(0, std::ssize(choices) - 1)]; }

Shape image(int64_t channels, int64_t least_side, int64_t size, const Draw& draw) {
  Shape shape = {draw(2, 3), channels};
  const int64_t axes = draw(1, 3);
  for (int64_t axis = 0; axis < axes; ++axis) shape.push_back(least_side + draw(0, size / axes));
  return shape;
}

Names windowed(int64_t size, const Draw& draw) {
  const int64_t kernel = draw(1, 3);
  const int64_t dilation = draw(1, 2);
  const int64_t groups = draw(1, 3);
  const int64_t stride = draw(1, 3);
  const std::string input =
      "input: " + to_string(image(groups * draw(1, size), kernel * dilation + 1, size, draw));
  const std::string window =
      fmt::format("{}, kernel_size: {}, stride: {}, padding: {}", input, kernel, stride, draw(0, kernel / 2));
  const std::string filters = fmt::format("{}, dilation: {}, groups: {}, out_channels: {}", window, dilation,
                                          groups, groups * draw(1, size));
  return {
      fmt::format("conv, {}, bias: {}", filters, draw(0, 1)),
      fmt::format(
          "conv, input: [2, 3, 6, 5], out_channels: 4, kernel_size: {}, stride: {}, padding: [[0, 1], [2, "
          "1]]",
          kernel, stride),
      fmt::format("conv_transpose, {}, output_padding: {}", filters, draw(0, stride - 1)),
      fmt::format("fused_conv_stats, {}", filters),
      fmt::format("max_pool, {}, dilation: {}, ceil_mode: {}", window, dilation, draw(0, 1)),
      fmt::format("avg_pool, {}, ceil_mode: {}, count_include_pad: {}", window, draw(0, 1), draw(0, 1)),
      fmt::format("group_norm, {}, num_groups: {}, affine: {}", input, groups, draw(0, 1)),
      fmt::format("instance_norm, {}, affine: {}", input, draw(0, 1)),
      fmt::format("adaptive_avg_pool, {}, output_size: {}", input, draw(1, 5)),
      fmt::format(
          "resize, {}, {}", input,
          pick({"size: 5", "scale_factor: 2", "size: 3, mode: linear", "scale_factor: 1.5, mode: linear",
                "scale_factor: 2, mode: linear, align_corners: true", "size: 7, mode: cubic"},
               draw)),
      fmt::format("pad, {}, {}", input,
                  pick({"padding: [[2, 1]], value: 3", "padding: 2", "padding: 1, mode: reflect",
                        "padding: [[0, 3]], mode: replicate"},
                       draw)),
      fmt::format("lrn, {}, size: {}, alpha: 0.5", input, draw(1, 5)),
      "global_avg_pool, " + input,
      "batch_norm, " + input,
  };
}

Names along_an_axis(int64_t size, const Draw& draw) {
  const Shape shape = image(draw(2, size), 2, size, draw);
  const std::string input = "input: " + to_string(shape);
  const int64_t axis = draw(0, std::ssize(shape) - 1);
  const std::string along = fmt::format("{}, dim: {}", input, axis);
  const int64_t cut = draw(1, shape[axis] - 1);
  Shape piece = shape;
  piece[axis] = cut;
  Shape targets = shape;
  targets.erase(targets.begin() + axis);
  Shape other = shape;
  for (int64_t& length : other) length = draw(0, 1) == 0 ? 1 : length;
  Shape order(shape.size());
  std::ranges::iota(order, 0);
  std::swap(order[axis], order.back());

  Names all = {
      fmt::format("layer_norm, {}, elementwise_affine: {}, bias: {}", input, draw(0, 1), draw(0, 1)),
      fmt::format("rms_norm, {}, normalized_shape: {}", input,
                  to_string(Shape(shape.begin() + axis, shape.end()))),
      fmt::format("linear, {}, out_features: {}, bias: {}", input, draw(1, size), draw(0, 1)),
      fmt::format("embedding, input: {}, num_embeddings: {}, embedding_dim: {}", to_string(targets),
                  pick({"5", "600"}, draw), draw(1, size)),
      fmt::format("cross_entropy, inputs: [{}, {}], dim: {}", to_string(shape), to_string(targets), axis),
      fmt::format("slice, {}, start: {}, step: {}", along, cut, draw(1, 2)),
      fmt::format("split, {}, sizes: [{}, {}]", along, cut, shape[axis] - cut),
      fmt::format("concat, inputs: [{}, {}], dim: {}", to_string(shape), to_string(piece), axis),
      fmt::format("transpose, {}, perm: {}", input, to_string(order)),
      fmt::format("reshape, {}, shape: [-1, {}]", input, shape.back()),
      fmt::format("expand, input: {}, shape: {}", to_string(other), to_string(shape)),
      fmt::format("parameter, shape: {}", to_string(shape)),
      fmt::format("cast, {}, to: {}", input, pick({"fp32", "fp16", "bf16"}, draw)),
      fmt::format("constant, shape: {}{}", to_string(shape), pick({"", ", value: 2"}, draw)),
      fmt::format("index_select, inputs: [{}, [{}, 2]], dim: {}", to_string(shape), draw(1, size), axis),
      fmt::format("where, inputs: [{}, {}, {}]", to_string(other), to_string(shape),
                  to_string(draw(0, 1) == 0 ? shape : other)),
      fmt::format("clamp, {}, {}", input, pick({"min: -0.3", "max: 0.4", "min: -0.3, max: 0.4"}, draw)),
      fmt::format("dropout, {}, p: 0.3", input),
      fmt::format("gelu, {}, approximate: {}", input, pick({"none", "tanh"}, draw)),
      fmt::format("pow, {}, exponent: {}", input, draw(1, 4)),
  };
  for (const char* op : {"softmax", "log_softmax", "flip"}) all.push_back(fmt::format("{}, {}", op, along));
  for (const char* op : {"maximum", "minimum", "prelu", "equal", "not_equal", "less", "less_equal"})
    all.push_back(fmt::format("{}, inputs: [{}, {}]", op, to_string(shape), to_string(other)));
  for (const char* op : {"sum", "mean", "max", "min"})
    all.push_back(fmt::format("{}, {}, keepdim: {}", op, along, draw(0, 1)));
  for (const char* op : {"add", "sub", "mul", "div"}) {
    Names operands = {to_string(shape), to_string(Shape(other.begin() + draw(0, 1), other.end()))};
    if (draw(0, 1) == 0) std::swap(operands[0], operands[1]);
    all.push_back(fmt::format("{}, inputs: [{}]{}", op, fmt::join(operands, ", "),
                              draw(0, 2) == 0 ? ", other: 1.5" : ""));
  }
  for (const char* op :
       {"flatten",     "relu",      "relu6",    "leaky_relu", "elu",      "sigmoid", "tanh", "silu",
        "hardsigmoid", "hardswish", "softplus", "mish",       "exp",      "log",     "sqrt", "abs",
        "neg",         "erf",       "sin",      "cos",        "softsign", "floor"}) {
    all.push_back(fmt::format("{}, {}", op, input));
  }
  return all;
}

Names over_sequences(int64_t size, const Draw& draw) {
  const int64_t batch = draw(1, 3);
  const int64_t steps = draw(1, size);
  const int64_t keys = draw(0, 1) == 0 ? steps : draw(1, size);
  const int64_t heads = draw(1, 2);
  const int64_t width = draw(0, 2) == 0 ? 2 * draw(1, 3) : 8 * draw(1, 1 + size / 8);
  const std::string kv = to_string({batch, heads, keys, width});
  Names all = {
      fmt::format("attention, inputs: [{}, {}, {}{}], is_causal: {}",
                  to_string({batch, heads * draw(1, 2), steps, width}), kv, kv,
                  draw(0, 2) == 0 ? ", " + to_string({batch, 1, 1, keys}) : "", draw(0, 1)),
      "rotary_embedding, input: " + kv,
      fmt::format("matmul, inputs: [{}, {}]", kv,
                  pick({to_string({width, steps}), to_string({heads, width, steps}),
                        to_string({batch, heads, width, 1})},
                       draw)),
  };
  for (const std::string op : {"rnn", "lstm", "gru"}) {
    const int64_t hidden = draw(2, size);
    const int64_t layers = draw(1, 2);
    const int64_t directions = draw(1, 2);
    const int64_t projection = op == "lstm" && draw(0, 2) == 0 ? draw(1, hidden - 1) : 0;
    const bool skips = draw(0, 3) == 0;
    const bool batch_first = draw(0, 1) == 0;
    Names inputs = {to_string(
        {batch_first ? batch : steps, batch_first ? steps : batch, skips ? hidden : draw(1, size)})};
    if (draw(0, 1) == 0)
      inputs.push_back(to_string({layers * directions, batch, projection > 0 ? projection : hidden}));
    if (inputs.size() > 1 && op == "lstm") inputs.push_back(to_string({layers * directions, batch, hidden}));
    Shape lengths(batch, steps);
    if (draw(0, 1) == 0) std::ranges::generate(lengths, [&] { return draw(1, steps); });
    all.push_back(fmt::format(
        "{}, inputs: [{}], hidden_size: {}, num_layers: {}, bidirectional: {}, bias: {}, batch_first: "
        "{}, input_mode: {}, lengths: {}",
        op, fmt::join(inputs, ", "), hidden, layers, directions - 1, draw(0, 3) > 0, batch_first,
        skips ? "skip" : "linear", to_string(lengths)));
    if (op == "rnn") all.back() += ", nonlinearity: " + pick({"tanh", "relu"}, draw);
    if (op == "lstm") all.back() += fmt::format(", proj_size: {}", projection);
  }
  return all;
}

}  // namespace

Draw seeded(uint32_t seed) {
  return [random = std::mt19937(seed)](int64_t least, int64_t most) mutable {
    return least + static_cast<int64_t>(random()) % (most - least + 1);
  };
}

Names odd_operators(int64_t size, const Draw& draw) {
  Names all;
  for (const Names& family : {windowed(size, draw), along_an_axis(size, draw), over_sequences(size, draw)}) {
    for (const std::string& fields : family) all.push_back("op: " + fields);
  }
  return all;
}

}  // namespace opcost::test
