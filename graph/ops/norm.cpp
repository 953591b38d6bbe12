#include <algorithm>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorIds batch_norm(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  const TensorType type = lowering.dense(x);
  require_rank(node, type.shape, 2, kMaxRank, "batch and channels");
  Attributes attributes = {{"eps", {node.attribute("eps").real(0, 1)}}};
  const double momentum = node.attribute("momentum").real(0, 1);

  // Parameters and statistics stay in fp32, as in mixed-precision training.
  const TensorType vector = TensorType::packed(DType::fp32, {type.shape[1]});
  const auto state = [&](const char* name, Range range) {
    return along_channels(lowering, lowering.source(name, vector, Source::Use::state, range), x);
  };
  const TensorId scale = along_channels(lowering, lowering.parameter("weight", vector, {0.5, 1}), x);
  const TensorId bias = along_channels(lowering, lowering.parameter("bias", vector, {-0.25, 0.25}), x);
  const TensorIds operands = {x, scale, bias, state("running_mean", {-0.25, 0.25}),
                              state("running_var", {0.75, 1.25})};
  if (!lowering.training()) return {lowering.emit("batch_norm_infer", operands, type, attributes)};

  if (type.elements() == type.shape[1]) {
    reject("in training, batch_norm needs more than one value a channel, but its input is {}",
           to_string(type.shape));
  }
  attributes["momentum"] = {momentum};
  const TensorType each = lowering.type(scale);
  const TensorIds outputs =
      lowering.emit_all("batch_norm", operands, {type, each, each, each, each}, attributes);
  lowering.result("running_mean", lowering.view(outputs[3], vector));
  lowering.result("running_var", lowering.view(outputs[4], vector));
  lowering.differentiate({outputs[0]}, {x, scale, bias}, [=, &lowering](const MaybeIds& dy) {
    lowering.enter_pass(Pass::backward);
    const TensorIds gradients =
        lowering.emit_all("batch_norm_grad", {*dy[0], x, scale, outputs[1], outputs[2]}, {type, each, each});
    return MaybeIds(gradients.begin(), gradients.end());
  });
  return {outputs[0]};
}

/// Normalizes `x` over its axes from `first` on. `affine` has up to a scale and a bias, at the rank of `x`.
TensorId normalize(Lowering& lowering, const Node& node, const std::string& primitive, TensorId x,
                   size_t first, const TensorIds& affine) {
  const TensorType type = lowering.dense(x);
  Attributes attributes = {{"eps", {node.attribute("eps").real(0, 1)}}};
  Shape kept = type.shape;
  for (size_t axis = first; axis < kept.size(); ++axis) {
    attributes["axis"].push_back(static_cast<double>(axis));
    kept[axis] = 1;
  }
  TensorIds operands = affine;
  operands.insert(operands.begin(), x);
  std::vector<TensorType> types = {type};
  if (lowering.any_needs_gradient(operands))
    types.resize(primitive == "rms_norm" ? 2 : 3, type.resized(kept).as(DType::fp32));
  const TensorIds outputs = lowering.emit_all(primitive, operands, types, attributes);

  const auto saved = [=](TensorId dy) {
    TensorIds all = {dy, x};
    all.insert(all.end(), outputs.begin() + 1, outputs.end());
    return all;
  };
  lowering.differentiate(outputs[0], x, [=, &lowering](TensorId dy) {
    TensorIds all = saved(dy);
    if (!affine.empty()) all.push_back(affine[0]);
    return lowering.emit(primitive + "_dgrad", all, type);
  });
  lowering.differentiate({outputs[0]}, affine, [=, &lowering](const MaybeIds& dy) {
    const TensorIds gradients = lowering.emit_all(primitive + "_wgrad", saved(*dy[0]),
                                                  std::vector(affine.size(), lowering.type(affine[0])));
    return MaybeIds(gradients.begin(), gradients.end());
  });
  return outputs[0];
}

/// The first `count` of a scale and a bias, seen in the shape `placed`.
TensorIds affine_parameters(Lowering& lowering, DType dtype, size_t count, const Shape& shape,
                            const Shape& placed) {
  TensorIds parameters;
  for (const auto& [name, range] :
       {std::pair("weight", Range{0.5, 1}), std::pair("bias", Range{-0.25, 0.25})}) {
    if (parameters.size() == count) break;
    parameters.push_back(
        reshape(lowering, lowering.parameter(name, TensorType::packed(dtype, shape), range), placed));
  }
  return parameters;
}

/// layer_norm and rms_norm.
TensorIds trailing_norm(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType type = lowering.type(inputs[0]);
  require_rank(node, type.shape, 1, kMaxRank, "features on its last axis");
  Shape shape = {type.shape.back()};
  if (node.has("normalized_shape")) {
    const Value& given = node.attribute("normalized_shape");
    shape = read_sizes(given, given.one_or_many().size());
    if (shape.empty() || shape.size() > type.rank() ||
        !std::equal(shape.rbegin(), shape.rend(), type.shape.rbegin())) {
      reject("normalized_shape {} is not the end of the input {}", to_string(shape), to_string(type.shape));
    }
  }
  const size_t first = type.rank() - shape.size();
  Shape placed = shape;
  placed.insert(placed.begin(), first, 1);
  const size_t count = node.op->name == "layer_norm" && node.attribute("bias").boolean() ? 2 : 1;
  const TensorIds affine = affine_parameters(
      lowering, type.dtype, node.attribute("elementwise_affine").boolean() ? count : 0, shape, placed);
  return {normalize(lowering, node, node.op->name, inputs[0], first, affine)};
}

/// group_norm, and instance_norm as a group for each channel.
TensorIds group_norm(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType type = lowering.type(inputs[0]);
  const bool grouped = node.op->name == "group_norm";
  require_rank(node, type.shape, grouped ? 2 : 3, kMaxRank - 1,
               grouped ? "batch and channels" : "batch, channels and spatial axes");
  const int64_t channels = type.shape[1];
  const int64_t groups = grouped ? node.attribute("num_groups").integer(1) : channels;
  if (channels % groups != 0)
    reject("num_groups ({}) must divide the input's channels ({})", groups, channels);
  const Shape split = with_axis_replaced(type.shape, 1, {groups, channels / groups});
  Shape placed = {1, groups, channels / groups};
  placed.resize(split.size(), 1);
  const TensorIds affine =
      affine_parameters(lowering, type.dtype, node.attribute("affine").boolean() ? 2 : 0, {channels}, placed);
  return {reshape(lowering,
                  normalize(lowering, node, "group_norm", reshape(lowering, inputs[0], split), 2, affine),
                  type.shape)};
}

TensorIds softmax_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  return {softmax(lowering, node.op->name, inputs[0],
                  read_axis(node.attribute("dim"), lowering.rank(inputs[0])))};
}

}  // namespace

TensorId softmax(Lowering& lowering, const std::string& function, TensorId x, size_t axis, bool causal) {
  const Attributes attributes = {{"axis", {static_cast<double>(axis)}}};
  Attributes masked = attributes;
  if (causal) masked["causal"] = {1};
  const TensorId y = lowering.emit(function, {x}, lowering.dense(x), masked);
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return lowering.emit(function + "_grad", {dy, y}, lowering.dense(x), attributes);
  });
  return y;
}

std::vector<Operator> norm_operators() {
  return {
      {"batch_norm", batch_norm, {{"eps", "1e-5"}, {"momentum", "0.1"}}, true},
      {"layer_norm",
       trailing_norm,
       {{"normalized_shape", ""}, {"eps", "1e-5"}, flag("elementwise_affine", true), flag("bias", true)},
       true},
      {"rms_norm",
       trailing_norm,
       {{"normalized_shape", ""}, {"eps", "1e-6"}, flag("elementwise_affine", true)},
       true},
      {"group_norm", group_norm, {{"num_groups"}, {"eps", "1e-5"}, flag("affine", true)}, true},
      {"instance_norm", group_norm, {{"eps", "1e-5"}, flag("affine", false)}, true},
      {"softmax", softmax_node, {{"dim"}}},
      {"log_softmax", softmax_node, {{"dim"}}},
  };
}

}  // namespace opcost
