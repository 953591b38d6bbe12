// Matrix products and norms.

#include <algorithm>

#include "graph/onnx/call.hpp"

namespace opcost::onnx {
namespace {

/// Of two tensors with at least two axes each.
Term* product(Draft& draft, Term* a, Term* b) {
  if (are_constant({a, b}) && a->shape.back() == 1 && b->shape[b->rank() - 2] == 1)
    return apply(draft, "mul", {a, b});
  if (b->constant != nullptr && b->rank() == 2) return linear(draft, a, transpose(draft, b, {1, 0}), nullptr);
  if (!is_real(a->type)) draft.gaps.insert("on " + element_name(a->type));
  return draft.add("matmul", {a, b});
}

Terms matmul(Call& call) {
  Draft& draft = call.draft;
  Term* a = call.input();
  Term* b = call.input(1);
  if (a->rank() == 0 || b->rank() == 0) reject("MatMul cannot take a single number");
  Term* y = product(draft, a->rank() == 1 ? reshape(draft, a, {1, a->shape[0]}) : a,
                    b->rank() == 1 ? reshape(draft, b, {b->shape[0], 1}) : b);
  Shape shape = y->shape;
  if (a->rank() == 1) shape.erase(shape.end() - 2);
  if (b->rank() == 1) shape.pop_back();
  return {reshape(draft, y, shape)};
}

Terms gemm(Call& call) {
  Draft& draft = call.draft;
  const auto matrix = [&](size_t index, std::string_view turned) {
    return transpose(draft, call.input(index), call.flag(turned) ? Axes{1, 0} : Axes{0, 1});
  };
  Term* a = matrix(0, "transA");
  Term* y = apply(draft, "mul", product(draft, a, matrix(1, "transB")), call.number("alpha", 1));
  const double beta = call.number("beta", 1);
  if (call.find(2) == nullptr || beta == 0) return {y};
  return {apply(draft, "add", {y, beta == 1 ? call.find(2) : apply(draft, "mul", call.find(2), beta)})};
}

/// A tensor of an Einsum, with a letter for each axis.
struct Labelled {
  Term* term;
  std::string letters;

  [[nodiscard]] bool has(char letter) const { return letters.contains(letter); }
  [[nodiscard]] Shape sizes(std::string_view some) const {
    Shape shape;
    for (const char letter : some) shape.push_back(term->shape[letters.find(letter)]);
    return shape;
  }
  /// With its axes in this order, and summed over any others.
  [[nodiscard]] Term* arranged(Draft& draft, std::string_view order) const {
    Axes axes;
    Axes summed;
    for (const char letter : order) axes.push_back(letters.find(letter));
    for (size_t axis = 0; axis < letters.size(); ++axis) {
      if (!order.contains(letters[axis])) summed.push_back(axes.emplace_back(axis));
    }
    return reshape(draft, transpose(draft, reduce(draft, "sum", term, summed), axes), sizes(order));
  }
};

/// Puts digits in the place of "...", the same ones for axes that line up at its end.
std::string spelled_out(std::string letters, size_t rank) {
  if (const size_t dots = letters.find("..."); dots != std::string::npos) {
    const size_t count = std::min(kMaxRank, rank + 3 - std::min(rank + 3, letters.size()));
    letters.replace(dots, 3, std::string("01234567").substr(kMaxRank - count));
  }
  if (letters.size() != rank) reject("'{}' does not name {} axes", letters, rank);
  if (std::set(letters.begin(), letters.end()).size() < rank) throw Unsupported{"over a diagonal"};
  return letters;
}

Labelled contract(Draft& draft, const Labelled& a, const Labelled& b, std::string_view result) {
  std::string batch;
  std::string rows;
  std::string inner;
  std::string columns;
  for (const char letter : result) {
    if (a.has(letter) && b.has(letter)) {
      batch += letter;
    } else {
      (a.has(letter) ? rows : columns) += letter;
    }
  }
  std::ranges::copy_if(a.letters, std::back_inserter(inner),
                       [&](char letter) { return b.has(letter) && !result.contains(letter); });
  const auto matrices = [&](const Labelled& x, const std::string& down, const std::string& across) {
    Shape shape = x.sizes(batch);
    shape.insert(shape.end(), {count_of(x.sizes(down)), count_of(x.sizes(across))});
    return reshape(draft, x.arranged(draft, batch + down + across), shape);
  };
  Term* left = matrices(a, rows, inner);
  Term* y = product(draft, left, matrices(b, inner, columns));
  const Shape shape = with_axis_replaced(y->shape, y->rank() - 1, b.sizes(columns));
  return {reshape(draft, y, with_axis_replaced(shape, batch.size(), a.sizes(rows))), batch + rows + columns};
}

Terms einsum(Call& call) {
  std::string equation(call.word("equation", ""));
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const Terms inputs = call.inputs();
  if (arrow == std::string::npos || inputs.size() > 2)
    throw Unsupported{"without '->' or of over two tensors"};
  const Names parts = split(equation.substr(0, arrow), ',');
  if (parts.size() != inputs.size()) reject("'{}' does not name {} inputs", equation, inputs.size());
  const Labelled a{inputs.front(), spelled_out(parts.front(), inputs.front()->rank())};
  const Labelled b{inputs.back(), spelled_out(parts.back(), inputs.back()->rank())};
  std::string result = equation.substr(arrow + 2);
  const auto unnamed = [](const Labelled& x) {
    return std::ranges::count_if(x.letters, [](char letter) { return letter < 'A'; });
  };
  result = spelled_out(result,
                       result.size() + (result.contains("...") ? std::max(unnamed(a), unnamed(b)) - 3 : 0));
  if (!std::ranges::all_of(result, [&](char letter) { return a.has(letter) || b.has(letter); }))
    reject("'{}' gives an axis that no input has", equation);
  return {(inputs.size() == 1 ? a : contract(call.draft, a, b, result)).arranged(call.draft, result)};
}

double epsilon(Call& call) { return call.number("epsilon", 1e-5); }

/// A batch norm of a constant by its own statistics, which is how some models standardize their weights.
Term* standardized(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  const size_t channel = to_axis(1, x->rank());
  Axes others = all_axes(x->rank());
  std::erase(others, channel);
  Term* mean = reduce(draft, "mean", x, others);
  Term* centred = apply(draft, "sub", {x, mean});
  Term* variance =
      apply(draft, "add", reduce(draft, "mean", power(draft, centred, 2), others), epsilon(call));
  Term* gain =
      apply(draft, "mul", {power(draft, variance, -0.5), reshape(draft, call.input(1), mean->shape)});
  return apply(draft, "add",
               {apply(draft, "mul", {centred, gain}), reshape(draft, call.input(2), mean->shape)});
}

/// The model's mode decides which statistics it uses, as it does for a module in PyTorch.
Terms batch_norm(Call& call) {
  if (!call.flag("spatial", true)) throw Unsupported{"with statistics for each position"};
  const std::string attributes =
      fmt::format("eps: {}, momentum: {:.6g}", float_text(epsilon(call)), 1 - call.number("momentum", 0.9));
  const Weights weights = {{"weight", call.input(1)},
                           {"bias", call.input(2)},
                           {"running_mean", call.input(3)},
                           {"running_var", call.input(4)}};
  const bool trains = call.flag("training_mode") || call.output_count() > 1;
  Terms outputs = {trains && call.input()->constant != nullptr
                       ? standardized(call)
                       : call.draft.add("batch_norm", {call.input()}, attributes, weights)};
  while (outputs.size() < call.output_count())
    outputs.push_back(call.stand_in(outputs.size(), outputs[0]->type, call.input(1)->shape,
                                    "with its statistics as outputs"));
  return outputs;
}

Terms layer_norm(Call& call) {
  call.ignore({"stash_type"});
  const size_t first = call.axis(-1);
  Term* y = trailing_norm(call.draft, call.type() == "LayerNormalization" ? "layer_norm" : "rms_norm",
                          call.input(), first, epsilon(call), call.input(1), call.find(2));
  Shape kept = y->shape;
  std::fill(kept.begin() + static_cast<ptrdiff_t>(first), kept.end(), 1);
  const auto statistic = [&](size_t output) {
    return call.stand_in(output, y->type, kept, "with its statistics as outputs");
  };
  return {y, statistic(1), statistic(2)};
}

Terms group_norm(Call& call) {
  Draft& draft = call.draft;
  call.ignore({"stash_type"});
  Term* x = call.input();
  const int64_t channels = x->shape[to_axis(1, x->rank())];
  // Before opset 21, GroupNormalization had one scale and bias for each group.
  const auto for_each_channel = [&](Term* vector) {
    const int64_t count = std::max<int64_t>(1, vector->elements());
    if (count == channels) return vector;
    return reshape(draft, expand(draft, reshape(draft, vector, {count, 1}), {count, channels / count}),
                   {channels});
  };
  const bool is_grouped = call.type() == "GroupNormalization";
  const std::string groups =
      is_grouped ? fmt::format("num_groups: {}, ", call.integer("num_groups", {})) : "";
  return {
      draft.add(is_grouped ? "group_norm" : "instance_norm", {x},
                groups + "affine: true, eps: " + float_text(epsilon(call)),
                {{"weight", for_each_channel(call.input(1))}, {"bias", for_each_channel(call.input(2))}})};
}

Terms lrn(Call& call) {
  const int64_t size = call.integer("size", {});
  if (size % 2 == 0) call.lack("of an even size");
  return {call.draft.add(
      "lrn", {call.input()},
      fmt::format("size: {}, alpha: {}, beta: {}, k: {}", size, float_text(call.number("alpha", 1e-4)),
                  float_text(call.number("beta", 0.75)), float_text(call.number("bias", 1))))};
}

Terms lp_norm(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  const bool squares = call.integer("p", 2) == 2;
  Term* sum = reduce(draft, "sum", squares ? power(draft, x, 2) : apply(draft, "abs", {x}), {call.axis(-1)});
  return {apply(draft, "div", {x, power(draft, sum, squares ? 0.5 : 1)})};
}

Terms softmax(Call& call) {
  Draft& draft = call.draft;
  Term* x = call.input();
  // Before opset 13 it ran over all axes from this one on.
  const bool joins = call.opset() < 13;
  const auto axis = static_cast<ptrdiff_t>(call.axis(joins ? 1 : -1));
  Shape shape = x->shape;
  if (joins) {
    shape.resize(axis);
    shape.push_back(count_of({x->shape.begin() + axis, x->shape.end()}));
  }
  Term* y = draft.add(call.type() == "Softmax" ? "softmax" : "log_softmax", {reshape(draft, x, shape)},
                      fmt::format("dim: {}", axis));
  return {reshape(draft, y, x->shape)};
}

}  // namespace

Term* linear(Draft& draft, Term* x, Term* weight, Term* bias) {
  Weights weights = {{"weight", weight}};
  if (bias != nullptr) weights.emplace_back("bias", bias);
  return draft.add("linear", {x},
                   fmt::format("out_features: {}, bias: {}", weight->shape[0], bias != nullptr), weights);
}

Term* trailing_norm(Draft& draft, std::string_view op, Term* x, size_t first, double eps, Term* scale,
                    Term* bias) {
  const Shape shape(x->shape.begin() + static_cast<ptrdiff_t>(first), x->shape.end());
  const auto fits = [&](const Term* term) {
    if (term == nullptr || term->constant == nullptr || term->rank() > x->rank()) return false;
    return term->elements() == count_of(shape) &&
           broadcast(term->shape, shape) == broadcast(Shape(term->rank(), 1), shape);
  };
  Weights weights;
  if (fits(scale)) weights.emplace_back("weight", reshape(draft, std::exchange(scale, nullptr), shape));
  if (op == "layer_norm" && !weights.empty() && fits(bias))
    weights.emplace_back("bias", reshape(draft, std::exchange(bias, nullptr), shape));
  std::string attributes = fmt::format("normalized_shape: {}, eps: {}, elementwise_affine: {}",
                                       to_string(shape), float_text(eps), !weights.empty());
  if (op == "layer_norm" && weights.size() == 1) attributes += ", bias: false";
  Term* y = draft.add(op, {x}, attributes, weights);
  if (scale != nullptr) y = apply(draft, "mul", {y, scale});
  return bias == nullptr ? y : apply(draft, "add", {y, bias});
}

std::vector<Translation> layer_translations() {
  return {
      {"MatMul", matmul, {1}},
      {"Gemm", gemm, {1, 2}},
      {"Einsum", einsum},
      {"BatchNormalization", batch_norm, {1, 2, 3, 4}},
      {"LayerNormalization", layer_norm, {1, 2}},
      {"RMSNormalization", layer_norm, {1}},
      {"GroupNormalization", group_norm, {1, 2}},
      {"InstanceNormalization", group_norm, {1, 2}},
      {"LpNormalization", lp_norm},
      {"LRN", lrn},
      {"Softmax", softmax},
      {"LogSoftmax", softmax},
  };
}

}  // namespace opcost::onnx
