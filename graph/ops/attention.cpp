#include <algorithm>
#include <cmath>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

struct Settings {
  double scale;
  double dropout;
  bool causal;
};

/// `inputs` are q, k, v and perhaps a mask of four axes.
TensorId attend_plainly(Lowering& lowering, const TensorIds& inputs, const Settings& settings) {
  const Shape q = lowering.shape(inputs[0]);
  const Shape v = lowering.shape(inputs[2]);
  // The query heads that share a key head are stacked as one long sequence.
  const auto stacked = [&](TensorId x) {
    return reshape(lowering, x, {q[0], v[1], q[1] / v[1] * q[2], lowering.shape(x)[3]});
  };
  const TensorId queries = stacked(scale(lowering, inputs[0], settings.scale));
  TensorId scores = reshape(lowering, matmul(lowering, queries, swap_axes(lowering, inputs[1], 2, 3)),
                            {q[0], q[1], q[2], v[2]});
  if (inputs.size() == 4) scores = combine(lowering, "add", scores, inputs[3]);
  const TensorId weights =
      dropout(lowering, softmax(lowering, "softmax", scores, 3, settings.causal), settings.dropout);
  return reshape(lowering, matmul(lowering, stacked(weights), inputs[2]), {q[0], q[1], q[2], v[3]});
}

TensorId attend_fused(Lowering& lowering, TensorIds inputs, const Settings& settings) {
  for (TensorId& input : inputs) {
    if (lowering.type(input).strides[3] > 1) input = arrange(lowering, input, Layout::nchw);
  }
  const TensorIds qkv(inputs.begin(), inputs.begin() + 3);
  Attributes attributes = lowering.with_precision(qkv[0], {{"scale", {settings.scale}}});
  if (settings.causal) attributes["causal"] = {1};
  if (settings.dropout > 0) {
    attributes["dropout"] = {settings.dropout};
    inputs.push_back(lowering.source("seed", TensorType::packed(DType::int64, {1, 1, 1, 1}),
                                     Source::Use::seed, {0, 1 << 20}));
  }
  // In the order of q's axes, so that joining the heads afterwards needs no copy where splitting them needed
  // none.
  Shape shape = lowering.shape(qkv[0]);
  shape[3] = lowering.shape(qkv[2])[3];
  std::vector<TensorType> types = {lowering.type(qkv[0]).resized(shape)};
  if (lowering.any_needs_gradient(qkv))
    types.push_back(TensorType::packed(DType::fp32, {shape[0], shape[1], shape[2], 1}));
  const TensorIds outputs = lowering.emit_all("attention", inputs, types, attributes);
  lowering.differentiate({outputs[0]}, qkv, [=, &lowering](const MaybeIds& dy) {
    TensorIds operands = inputs;
    operands.insert(operands.end(), {outputs[0], *dy[0], outputs[1]});
    const TensorIds gradients = lowering.emit_all(
        "attention_grad", operands, {lowering.dense(qkv[0]), lowering.dense(qkv[1]), lowering.dense(qkv[2])},
        attributes);
    return MaybeIds(gradients.begin(), gradients.end());
  });
  return outputs[0];
}

TensorIds attention(Lowering& lowering, const Node& node, const TensorIds& given) {
  TensorIds inputs = given;
  for (size_t i = 0; i < 3; ++i)
    require_rank(node, lowering.shape(inputs[i]), 4, 4, "batch, heads, positions and features");
  const Shape q = lowering.shape(inputs[0]);
  const Shape k = lowering.shape(inputs[1]);
  const Shape v = lowering.shape(inputs[2]);
  if (q[0] != k[0] || q[3] != k[3] || q[1] % k[1] != 0 || !std::equal(k.begin(), k.end() - 1, v.begin())) {
    reject("queries {}, keys {} and values {} do not match", to_string(q), to_string(k), to_string(v));
  }
  const bool masked = inputs.size() == 4;
  if (masked) {
    const Shape scores = {q[0], q[1], q[2], k[2]};
    if (broadcast(scores, lowering.shape(inputs[3])) != scores) {
      reject("the mask {} does not fit the scores {}", to_string(lowering.shape(inputs[3])),
             to_string(scores));
    }
    inputs[3] = at_rank(lowering, inputs[3], 4);
  }
  const double dropout = node.attribute("dropout").real(0, 1);
  const Settings settings{
      node.has("scale") ? node.attribute("scale").real(0, 1e6) : 1 / std::sqrt(static_cast<double>(q[3])),
      lowering.training() ? dropout : 0, node.attribute("is_causal").boolean()};
  // What the fused kernels are known to need: in fp32 there is only ours, for the forward pass. Where there
  // is still none, the plain form wins.
  const bool forward_only = !lowering.any_needs_gradient(inputs) && settings.dropout == 0;
  const bool fusable = (lowering.dtype(inputs[0]) != DType::fp32 || forward_only) && q[3] % 8 == 0 &&
                       v[3] % 8 == 0 && !(masked && lowering.needs_gradient(inputs[3]));
  return {fusable && lowering.fuses() ? attend_fused(lowering, inputs, settings)
                                      : attend_plainly(lowering, inputs, settings)};
}

/// Turns each pair of features i and i + half, as Llama does.
TensorIds rotary_embedding(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const Shape shape = lowering.shape(inputs[0]);
  require_rank(node, shape, 2, kMaxRank - 1, "positions and features on its last two axes");
  if (shape.back() % 2 != 0)
    reject("rotary_embedding needs an even number of features, but has {}", shape.back());
  Shape halves = shape;
  halves.back() = 2;
  halves.push_back(shape.back() / 2);
  const TensorId x = reshape(lowering, inputs[0], halves);
  const double base = node.attribute("base").real(1, 1e12);
  const TensorId y = lowering.emit("rotary_embedding", {x}, lowering.dense(x), {{"base", {base}}});
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit("rotary_embedding", {dy}, lowering.dense(x),
                         {{"base", {base}}, {"direction", {-1}}});
  });
  return {reshape(lowering, y, shape)};
}

}  // namespace

std::vector<Operator> attention_operators() {
  return {
      {"attention", attention, {flag("is_causal", false), {"dropout", "0"}, {"scale", ""}}, false, 3, 4},
      {"rotary_embedding", rotary_embedding, {{"base", "10000"}}},
  };
}

}  // namespace opcost
