#include "graph/ops/common.hpp"

namespace opcost {
namespace {

TensorIds batch_norm(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorId x = inputs[0];
  const TensorType type = lowering.type(x);
  if (type.rank() < 2)
    reject("batch_norm needs an input of batch and channels, but has {}", to_string(type.shape));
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
  const auto per_channel = [&lowering, scale] { return lowering.tensor(lowering.type(scale)); };
  const TensorIds outputs = {lowering.tensor(type), per_channel(), per_channel(), per_channel(),
                             per_channel()};
  lowering.emit({{&primitive_named("batch_norm"), operands, outputs, attributes}});
  lowering.result("running_mean", lowering.view(outputs[3], vector));
  lowering.result("running_var", lowering.view(outputs[4], vector));
  lowering.differentiate(outputs[0], {x, scale, bias}, [=, &lowering](TensorId dy) {
    TensorIds gradients = {lowering.tensor(type), per_channel(), per_channel()};
    lowering.emit(
        {{&primitive_named("batch_norm_grad"), {dy, x, scale, outputs[1], outputs[2]}, gradients, {}}});
    return gradients;
  });
  return {outputs[0]};
}

TensorIds softmax(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType type = lowering.type(inputs[0]);
  const Attributes attributes = {{"axis", {static_cast<double>(read_axis(node, "dim", type.rank()))}}};
  const TensorId y = lowering.emit("softmax", inputs, type, attributes);
  lowering.differentiate(y, inputs[0], [=, &lowering](TensorId dy) {
    return lowering.emit("softmax_grad", {dy, y}, type, attributes);
  });
  return {y};
}

}  // namespace

std::vector<Operator> norm_operators() {
  return {
      {"batch_norm", batch_norm, {{"eps", "1e-5"}, {"momentum", "0.1"}}, true},
      {"softmax", softmax, {{"dim"}}},
  };
}

}  // namespace opcost
