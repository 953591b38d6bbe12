#include <algorithm>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// The functions whose gradient follows from their output.
const Names kFromOutput = {"relu", "relu6", "sigmoid", "tanh", "exp", "sqrt"};

/// The function of the operator's name, with its one attribute, if any, as the function's value.
TensorIds activation(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  Attributes attributes;
  if (!node.attributes.empty()) attributes["value"] = {read_float(node.attributes[0])};
  return {activate(lowering, node.op->name, inputs[0], attributes)};
}

TensorIds gelu(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  return {activate(lowering, read_word(node, "approximate") == "tanh" ? "gelu_tanh" : "gelu", inputs[0])};
}

TensorIds negate(Lowering& lowering, const Node& /*node*/, const TensorIds& inputs) {
  return {scale(lowering, inputs[0], -1)};
}

/// Over its inputs from left to right, and then the number `other`.
TensorIds arithmetic(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const std::string& name = node.op->name;
  if (inputs.size() < 2 && !node.has("other"))
    reject("{} takes at least 2 inputs, but has 1; `other` gives a number as the second", name);
  TensorId result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i) result = combine(lowering, name, result, inputs[i]);
  if (!node.has("other")) return {result};
  const double other = read_float(node.attribute("other"));
  if (name == "add" || name == "sub") return {shift(lowering, result, name == "add" ? other : -other)};
  if (name == "div" && other == 0) reject("'other' divides by zero");
  return {scale(lowering, result, name == "mul" ? other : 1 / other)};
}

TensorIds dropout_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  return {dropout(lowering, inputs[0], node.attribute("p").real(0, 1))};
}

}  // namespace

TensorId activate(Lowering& lowering, const std::string& function, TensorId x, const Attributes& attributes) {
  const TensorId y = lowering.emit(function, {x}, lowering.dense(x), attributes);
  const TensorId kept = std::ranges::count(kFromOutput, function) > 0 ? y : x;
  lowering.differentiate(y, x, [=, &lowering](TensorId dy) {
    return gradient_step(lowering, x, function + "_grad", {dy, kept}, attributes);
  });
  return y;
}

TensorId scale(Lowering& lowering, TensorId x, double factor) {
  const auto apply = [=, &lowering](TensorId from) {
    return lowering.emit("scale", {from}, lowering.dense(x), {{"value", {factor}}});
  };
  const TensorId y = apply(x);
  lowering.differentiate(y, x, apply);
  return y;
}

TensorId shift(Lowering& lowering, TensorId x, double amount) {
  const TensorId y = lowering.emit("shift", {x}, lowering.dense(x), {{"value", {amount}}});
  lowering.differentiate(y, x, [](TensorId dy) { return dy; });
  return y;
}

TensorId gradient_step(Lowering& lowering, TensorId target, std::string_view function,
                       const TensorIds& inputs, const Attributes& attributes) {
  const TensorType full = lowering.dense(inputs[0]);
  const TensorType wanted = lowering.dense(target);
  if (function == "copy")
    return full.shape == wanted.shape ? inputs[0] : lowering.emit("sum", inputs, wanted);
  if (full.shape == wanted.shape) return lowering.emit(function, inputs, wanted, attributes);
  const TensorId terms = lowering.tensor(full.as(DType::fp32));
  const TensorId sum = lowering.tensor(wanted);
  lowering.emit({{&primitive_named(function), inputs, {terms}, attributes},
                 {&primitive_named("sum"), {terms}, {sum}, {}}});
  return sum;
}

TensorId or_zeros(Lowering& lowering, std::optional<TensorId> gradient, TensorId tensor) {
  return gradient ? *gradient : lowering.emit("zeros", {}, lowering.dense(tensor));
}

TensorId combine(Lowering& lowering, const std::string& function, TensorId a, TensorId b) {
  const Shape shape = broadcast(lowering.shape(a), lowering.shape(b));
  a = at_rank(lowering, a, shape.size());
  b = at_rank(lowering, b, shape.size());
  // The larger sets the layout. It also comes first where it may, so that a + b and b + a are one problem.
  const TensorId larger = lowering.type(b).elements() > lowering.type(a).elements() ? b : a;
  if (larger == b && (function == "add" || function == "mul")) std::swap(a, b);
  const TensorId y = lowering.emit(function, {a, b}, lowering.type(larger).resized(shape));

  const bool multiplies = function == "mul" || function == "div";
  lowering.differentiate(y, a, [=, &lowering](TensorId dy) {
    return multiplies ? gradient_step(lowering, a, function, {dy, b})
                      : gradient_step(lowering, a, "copy", {dy});
  });
  lowering.differentiate(y, b, [=, &lowering](TensorId dy) {
    if (function == "add") return gradient_step(lowering, b, "copy", {dy});
    if (function == "sub") return gradient_step(lowering, b, "scale", {dy}, {{"value", {-1}}});
    return function == "mul" ? gradient_step(lowering, b, "mul", {dy, a})
                             : gradient_step(lowering, b, "div_grad", {dy, y, b});
  });
  return y;
}

TensorId dropout(Lowering& lowering, TensorId x, double probability) {
  if (!lowering.training() || probability == 0) return x;
  // The backward pass draws the same mask again from the seed, so none is stored.
  const TensorType type = lowering.dense(x);
  const TensorId seed = lowering.source("seed", TensorType::packed(DType::int32, Shape(type.rank(), 1)),
                                        Source::Use::seed, primitive_named("dropout").inputs[1]);
  const auto mask = [=, &lowering](TensorId from) {
    return lowering.emit("dropout", {from, seed}, type, {{"value", {probability}}});
  };
  const TensorId y = mask(x);
  lowering.differentiate(y, x, mask);
  return y;
}

std::vector<Operator> pointwise_operators() {
  std::vector<Operator> all = {
      {"leaky_relu", activation, {{"negative_slope", "0.01"}}},
      {"elu", activation, {{"alpha", "1"}}},
      {"pow", activation, {{"exponent"}}},
      {"gelu", gelu, {{"approximate", "none", {"none", "tanh"}}}},
      {"neg", negate},
      {"dropout", dropout_node, {{"p", "0.5"}}},
  };
  for (const char* name : {"relu", "relu6", "sigmoid", "tanh", "silu", "hardsigmoid", "hardswish", "softplus",
                           "mish", "exp", "log", "sqrt", "abs"}) {
    all.push_back({name, activation});
  }
  for (const char* name : {"add", "sub", "mul", "div"})
    all.push_back({name, arithmetic, {{"other", ""}}, false, 1, kMaxNodes});
  return all;
}

}  // namespace opcost
