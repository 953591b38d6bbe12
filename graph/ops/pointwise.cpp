#include <algorithm>

#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// The functions whose gradient follows from their output.
const Names kFromOutput = {"relu", "relu6", "sigmoid", "tanh", "exp", "sqrt"};

/// The operands at one rank, and the type of a result for each element. The largest sets its layout.
std::pair<TensorIds, TensorType> broadcast_operands(Lowering& lowering, TensorIds operands) {
  Shape shape;
  for (const TensorId operand : operands) shape = broadcast(shape, lowering.shape(operand));
  for (TensorId& operand : operands) operand = at_rank(lowering, operand, shape.size());
  const TensorId largest =
      std::ranges::max(operands, {}, [&](TensorId operand) { return lowering.elements(operand); });
  return {std::move(operands), lowering.type(largest).resized(shape)};
}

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

/// A function that has no gradient, or none but zero.
TensorIds step_function(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const auto [operands, type] = broadcast_operands(lowering, inputs);
  return {lowering.emit(node.op->name, operands, type)};
}

/// maximum and minimum. Where the two are equal, one of them gets all of the gradient.
TensorIds extremum(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const auto [operands, type] = broadcast_operands(lowering, inputs);
  const TensorId y = lowering.emit(node.op->name, operands, type);
  for (size_t i = 0; i < 2; ++i) {
    const char* function = (i == 0) == (node.op->name == "maximum") ? "maximum_grad" : "minimum_grad";
    lowering.differentiate(y, operands[i], [=, &lowering, both = operands](TensorId dy) {
      return gradient_step(lowering, both[i], function, {dy, both[0], both[1]});
    });
  }
  return {y};
}

TensorIds where(Lowering& lowering, const Node& /*node*/, const TensorIds& inputs) {
  const auto [operands, type] = broadcast_operands(lowering, inputs);
  const TensorId y = lowering.emit("where", operands, type);
  for (size_t i = 1; i < 3; ++i) {
    lowering.differentiate(y, operands[i], [=, &lowering, all = operands](TensorId dy) {
      return gradient_step(lowering, all[i], "where_grad", {dy, all[0]}, {{"value", {i == 1 ? 1.0 : 0}}});
    });
  }
  return {y};
}

TensorIds prelu(Lowering& lowering, const Node& /*node*/, const TensorIds& inputs) {
  const auto [operands, type] = broadcast_operands(lowering, inputs);
  const TensorId x = operands[0];
  const TensorId slope = operands[1];
  const TensorId y = lowering.emit("prelu", operands, type);
  lowering.differentiate(
      y, x, [=, &lowering](TensorId dy) { return gradient_step(lowering, x, "prelu_grad", {dy, x, slope}); });
  lowering.differentiate(y, slope, [=, &lowering](TensorId dy) {
    return gradient_step(lowering, slope, "prelu_slope_grad", {dy, x});
  });
  return {y};
}

TensorIds clamp(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const auto bound = [&](const char* side) {
    return Attributes{{"value", {read_float(node.attribute(side))}}};
  };
  const TensorId x = inputs[0];
  if (!node.has("min") && !node.has("max")) reject("clamp needs 'min', 'max' or both");
  if (!node.has("max")) return {activate(lowering, "clamp_min", x, bound("min"))};
  if (!node.has("min")) return {activate(lowering, "clamp_max", x, bound("max"))};

  const auto both = [=, &lowering, low = bound("min"), high = bound("max")](const std::string& suffix,
                                                                            TensorIds operands) {
    const TensorId between = lowering.tensor(lowering.dense(x).as(DType::fp32));
    const Primitive first{&primitive_named("clamp_min" + suffix), operands, {between}, low};
    operands[0] = between;
    const TensorId result = lowering.tensor(lowering.dense(x));
    lowering.emit({first, {&primitive_named("clamp_max" + suffix), operands, {result}, high}});
    return result;
  };
  const TensorId y = both("", {x});
  lowering.differentiate(y, x, [=](TensorId dy) { return both("_grad", {dy, x}); });
  return {y};
}

TensorIds dropout_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  return {dropout(lowering, inputs[0], node.attribute("p").real(0, 1))};
}

}  // namespace

TensorId activate(Lowering& lowering, const std::string& function, TensorId x, const Attributes& attributes) {
  const TensorId y = lowering.emit(function, {x}, lowering.dense(x), attributes);
  const TensorId kept = std::ranges::contains(kFromOutput, function) ? y : x;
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
  const auto [operands, type] = broadcast_operands(lowering, {a, b});
  a = operands[0];
  b = operands[1];
  // The larger comes first where it may, so that a + b and b + a are one problem.
  if (lowering.elements(b) > lowering.elements(a) && (function == "add" || function == "mul"))
    std::swap(a, b);
  const TensorId y = lowering.emit(function, {a, b}, type);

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
      {"clamp", clamp, {{"min", ""}, {"max", ""}}},
      {"floor", step_function},
      {"prelu", prelu, {}, false, 2, 2},
      {"where", where, {}, false, 3, 3},
      {"dropout", dropout_node, {{"p", "0.5"}}},
  };
  for (const char* name : {"relu", "relu6", "sigmoid", "tanh", "silu", "hardsigmoid", "hardswish", "softplus",
                           "mish", "exp", "log", "sqrt", "abs", "erf", "sin", "cos", "softsign"}) {
    all.push_back({name, activation});
  }
  for (const char* name : {"maximum", "minimum"}) all.push_back({name, extremum, {}, false, 2, 2});
  for (const char* name : {"equal", "not_equal", "less", "less_equal"})
    all.push_back({name, step_function, {}, false, 2, 2});
  for (const char* name : {"add", "sub", "mul", "div"})
    all.push_back({name, arithmetic, {{"other", ""}}, false, 1, kMaxNodes});
  return all;
}

}  // namespace opcost
