// Pointwise operators and reductions.

#include <cmath>

#include "graph/onnx/call.hpp"

namespace opcost::onnx {
namespace {

using O = const Operands&;

/// Those that opcost has under another spelling, for any number of inputs from left to right.
const std::map<std::string_view, std::string_view> kChained = {{"Add", "add"},
                                                               {"Sum", "add"},
                                                               {"Sub", "sub"},
                                                               {"Mul", "mul"},
                                                               {"Div", "div"},
                                                               {"Max", "maximum"},
                                                               {"Min", "minimum"},
                                                               {"And", "minimum"},
                                                               {"Or", "maximum"},
                                                               {"Xor", "not_equal"},
                                                               {"Equal", "equal"},
                                                               {"Less", "less"},
                                                               {"LessOrEqual", "less_equal"},
                                                               {"PRelu", "prelu"}};

/// Those that only constants may go through.
const std::map<std::string_view, double (*)(O)> kFolded = {
    {"Round", [](O o) { return std::nearbyint(o.a); }},
    {"Sign", [](O o) { return o.a == 0 ? 0 : std::copysign(1, o.a); }},
    {"Tan", [](O o) { return std::tan(o.a); }},
};

Terms chained(Call& call) {
  const Terms inputs = call.inputs();
  Term* result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i)
    result = apply(call.draft, kChained.at(call.type()), {result, inputs[i]});
  return {result};
}

/// Those whose name differs from opcost's only in its capitals.
Terms unary(Call& call) { return {apply(call.draft, opcost::fold(call.type()), {call.input()})}; }

Terms folded(Call& call) {
  return {fold(call.draft, call.input()->type, {call.input()}, kFolded.at(call.type()))};
}

Terms greater(Call& call) {
  return {
      apply(call.draft, call.type() == "Greater" ? "less" : "less_equal", {call.input(1), call.input(0)})};
}

Term* negated(Draft& draft, Term* x) { return apply(draft, "mul", x, -1); }

Terms pow(Call& call) {
  Term* x = call.input();
  const std::optional<double> exponent = call.draft.number(call.input(1));
  if (exponent) return {expand(call.draft, power(call.draft, x, *exponent), call.input(1)->shape)};
  if (!are_constant({x, call.input(1)})) throw Unsupported{"with a tensor as its exponent"};
  return {fold(call.draft, x->type, {x, call.input(1)}, [](O o) { return std::pow(o.a, o.b); })};
}

Terms mod(Call& call) {
  const auto remainder = [](O o) {
    const double rest = std::fmod(o.a, o.b);
    return o.value == 0 && rest * o.b < 0 ? rest + o.b : rest;
  };
  return {
      fold(call.draft, call.input()->type, {call.input(), call.input(1)}, remainder, call.number("fmod", 0))};
}

Term* clamp(Draft& draft, Term* x, double low, double high) {
  if (x->constant != nullptr) return apply(draft, "minimum", apply(draft, "maximum", x, low), high);
  if (low == 0 && high == 6) return apply(draft, "relu6", {x});
  Names bounds;
  if (low > -3e38) bounds.push_back("min: " + float_text(low));
  if (high < 3e38) bounds.push_back("max: " + float_text(high));
  return bounds.empty() ? x : draft.add("clamp", {x}, fmt::to_string(fmt::join(bounds, ", ")));
}

Terms clip(Call& call) {
  Term* x = call.input();
  const auto is_number = [&](size_t index) {
    return call.find(index) == nullptr || call.draft.number(call.find(index));
  };
  if (is_number(1) && is_number(2))
    return {clamp(call.draft, x, call.number("min", -HUGE_VAL, 1), call.number("max", HUGE_VAL, 2))};
  if (call.find(1) != nullptr) x = apply(call.draft, "maximum", {x, call.find(1)});
  return {call.find(2) == nullptr ? x : apply(call.draft, "minimum", {x, call.find(2)})};
}

Terms hard_sigmoid(Call& call) {
  Draft& draft = call.draft;
  const double alpha = call.number("alpha", 0.2);
  const double beta = call.number("beta", 0.5);
  if (std::abs(alpha * 6 - 1) < 1e-5 && beta == 0.5) return {apply(draft, "hardsigmoid", {call.input()})};
  return {clamp(draft, apply(draft, "add", apply(draft, "mul", call.input(), alpha), beta), 0, 1)};
}

Term* elu(Draft& draft, Term* x, double alpha) {
  return draft.add("elu", {x}, "alpha: " + float_text(alpha));
}

Terms selu(Call& call) {
  return {apply(call.draft, "mul", elu(call.draft, call.input(), call.number("alpha", 1.67326319)),
                call.number("gamma", 1.05070102))};
}

Terms celu(Call& call) {
  const double alpha = call.number("alpha", 1);
  return {apply(call.draft, "mul", elu(call.draft, apply(call.draft, "div", call.input(), alpha), 1), alpha)};
}

Terms swish(Call& call) {
  Term* gate =
      apply(call.draft, "sigmoid", {apply(call.draft, "mul", call.input(), call.number("alpha", 1))});
  return {apply(call.draft, "mul", {call.input(), gate})};
}

Terms gelu(Call& call) {
  return {call.draft.add("gelu", {call.input()},
                         call.word("approximate", "none") == "tanh" ? "approximate: tanh" : "")};
}

Terms leaky_relu(Call& call) {
  return {call.draft.add("leaky_relu", {call.input()},
                         "negative_slope: " + float_text(call.number("alpha", 0.01)))};
}

Terms cast_to(Call& call) {
  call.ignore({"saturate", "round_mode"});
  const Element type =
      call.type() == "Cast" ? static_cast<Element>(call.integer("to", {})) : call.input(1)->type;
  return {cast(call.draft, call.input(), type)};
}

/// The model's mode decides whether it drops anything, as it does for a module in PyTorch.
Terms dropout(Call& call) {
  call.ignore({"seed"});
  Term* y = call.input();
  if (call.find(1) != nullptr && !call.draft.number(call.find(1))) {
    call.lack("whose ratio is not a constant");
  } else {
    y = call.draft.add("dropout", {y}, "p: " + float_text(call.number("ratio", 0.5, 1)));
  }
  return {y, call.stand_in(1, Element::boolean, y->shape, "with its mask as an output")};
}

Terms reduction(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  Axes axes = call.axes("axes", 1, x->rank()).value_or(Axes{});
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = all_axes(x->rank());
  std::ranges::sort(axes);
  static const std::map<std::string_view, std::string_view> others = {
      {"ReduceMean", "mean"}, {"ReduceMax", "max"}, {"ReduceMin", "min"}, {"ReduceProd", "product"}};
  const auto other = others.find(call.type());
  if (call.type() == "ReduceL1") x = apply(draft, "abs", {x});
  if (call.type() == "ReduceL2" || call.type() == "ReduceSumSquare") x = power(draft, x, 2);
  x = reduce(draft, other == others.end() ? "sum" : other->second, x, axes);
  if (call.type() == "ReduceL2") x = apply(draft, "sqrt", {x});
  if (call.flag("keepdims", true)) return {x};
  Shape shape = x->shape;
  for (size_t i = axes.size(); i-- > 0;) shape = with_axis_replaced(shape, axes[i], {});
  return {reshape(draft, x, shape)};
}

/// opcost has no scan. For the short axes of masks and positions, a product takes about as long.
Term* sums_by_product(Draft& draft, Term* x, size_t axis, bool reverse, bool exclusive) {
  constexpr int64_t kLongest = 4096;
  const int64_t size = x->shape[axis];
  if (size > kLongest) throw Unsupported{fmt::format("over more than {} elements", kLongest)};
  draft.notes.insert("CumSum is costed as a product with a triangular matrix.");
  const double gap = exclusive ? 1 : 0;
  Term* ones = cast(draft, triangle(draft, {size, size}, reverse ? -gap : gap, !reverse), x->type);
  x = swap_axes(draft, x, axis, x->rank() - 1);
  Term* sums = draft.add("matmul", {reshape(draft, x, {x->elements() / size, size}), ones});
  return swap_axes(draft, reshape(draft, sums, x->shape), axis, x->rank() - 1);
}

Terms cumulative_sum(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  const size_t axis = to_axis(call.integer("axis", {}, 1), x->rank());
  const bool reverse = call.flag("reverse");
  if (x->constant == nullptr) return {sums_by_product(draft, x, axis, reverse, call.flag("exclusive"))};
  const auto turned = [&](Term* term) {
    return reverse ? slice(draft, term, axis, x->shape[axis] - 1, x->shape[axis], -1) : term;
  };
  Term* sums = turned(
      derive(draft, x->type, x->shape, x->shape, {turned(x)}, [axis](const Tables& tables, Shape point) {
        const double own = tables[0]->at(point);
        return point[axis]-- == 0 ? own : own + tables[1]->at(point);
      }));
  return {call.flag("exclusive") ? apply(draft, "sub", {sums, x}) : sums};
}

}  // namespace

std::vector<Translation> arithmetic_translations() {
  std::vector<Translation> all = {
      {"Greater", greater},
      {"GreaterOrEqual", greater},
      {"Not", [](Call& call) -> Terms { return {apply(call.draft, "equal", call.input(), 0)}; }},
      {"IsNaN",
       [](Call& call) -> Terms { return {apply(call.draft, "not_equal", {call.input(), call.input()})}; }},
      {"Where",
       [](Call& call) -> Terms {
         return {apply(call.draft, "where", {call.input(), call.input(1), call.input(2)})};
       }},
      {"Neg", [](Call& call) -> Terms { return {negated(call.draft, call.input())}; }},
      {"Ceil",
       [](Call& call) -> Terms {
         return {negated(call.draft, apply(call.draft, "floor", {negated(call.draft, call.input())}))};
       }},
      {"Reciprocal", [](Call& call) -> Terms { return {power(call.draft, call.input(), -1)}; }},
      {"Elu", [](Call& call) -> Terms { return {elu(call.draft, call.input(), call.number("alpha", 1))}; }},
      {"Pow", pow},
      {"Mod", mod},
      {"Clip", clip},
      {"HardSigmoid", hard_sigmoid},
      {"Selu", selu},
      {"Celu", celu},
      {"Swish", swish},
      {"Gelu", gelu},
      {"LeakyRelu", leaky_relu},
      {"Cast", cast_to},
      {"CastLike", cast_to},
      {"Dropout", dropout},
      {"CumSum", cumulative_sum},
  };
  for (const auto& entry : kChained) all.push_back({entry.first, chained});
  for (const auto& entry : kFolded) all.push_back({entry.first, folded});
  for (const char* type : {"Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Softsign", "Mish", "Exp",
                           "Log", "Sqrt", "Abs", "Erf", "Sin", "Cos", "Floor"})
    all.push_back({type, unary});
  for (const char* type : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1",
                           "ReduceL2", "ReduceSumSquare"})
    all.push_back({type, reduction});
  return all;
}

}  // namespace opcost::onnx
