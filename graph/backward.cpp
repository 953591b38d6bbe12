// The half of Lowering that derives the backward pass.

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/error.hpp"
#include "graph/lowering.hpp"

namespace opcost {

bool Lowering::any_needs_gradient(const TensorIds& tensors) const {
  return std::ranges::any_of(tensors, [&](TensorId tensor) { return needs_gradient(tensor); });
}

void Lowering::differentiate(TensorId output, TensorId input, std::function<TensorId(TensorId)> rule) {
  if (!needs_gradient(input)) return;
  differentiate(TensorIds{output}, TensorIds{input},
                [rule = std::move(rule)](const MaybeIds& dy) { return MaybeIds{rule(*dy[0])}; });
}

void Lowering::differentiate(const TensorIds& outputs, const TensorIds& inputs,
                             std::function<MaybeIds(const MaybeIds&)> rule) {
  if (!any_needs_gradient(inputs)) return;
  for (const TensorId output : outputs) flows_[output].needed = is_floating(dtype(output));
  rules_.push_back({node_, outputs, inputs, std::move(rule)});
}

/// A convolution or matrix product that made the gradient is put off until now, and adds it in itself.
TensorId Lowering::add_to_given(TensorId given, TensorId gradient) {
  const TensorId made = program_.tensors[gradient].storage;
  if (!products_.contains(made) || type(gradient) != type(given) || elements(made) != elements(given)) {
    return emit("add", {given, gradient}, type(given));
  }
  std::erase_if(program_.steps, [&](const Step& step) { return step.arguments.back() == made; });
  const TensorIds before_and_after = {view(given, type(made)), view(given, type(made))};
  program_.tensors[made].type.dtype = DType::fp32;
  emit({products_.at(made),
        {&primitive_named("add_into"), {made, before_and_after[0]}, {before_and_after[1]}, {}}});
  return given;
}

void Lowering::accumulate(TensorId tensor, TensorId gradient) {
  if (!needs_gradient(tensor)) return;
  // A gradient's axes always lie in memory as its tensor's do, which every rule relies on.
  if (const auto earlier = flows_[tensor].gradient) {
    const bool given = std::exchange(flows_[tensor].starts_given, false);
    gradient = given ? add_to_given(*earlier, gradient) : emit("add", {*earlier, gradient}, dense(tensor));
  } else if (type(gradient) != dense(tensor)) {
    gradient = emit("copy", {gradient}, dense(tensor));
  }
  flows_[tensor].gradient = gradient;
}

void Lowering::run_backward() {
  pass_ = Pass::backward_data;
  for (const Source& source : gradients_.accumulate ? program_.sources : std::vector<Source>{}) {
    if (!needs_gradient(source.tensor)) continue;
    const TensorId given = add_source(source.name + ".earlier_grad", tensor(dense(source.tensor)),
                                      Source::Use::output_gradient, {});
    flows_[source.tensor].gradient = given;
    flows_[source.tensor].starts_given = true;
  }
  for (const Output& output : model_.outputs) {
    node_ = output.edge.node;
    const TensorId y = program_.node_outputs[node_][output.edge.output];
    if (!needs_gradient(y)) continue;
    // About the size that a mean loss gives, so that fp16 gradients stay in range.
    const double bound = 1 / std::sqrt(static_cast<double>(elements(y)));
    accumulate(y, add_source(output.name + ".grad", tensor(dense(y)), Source::Use::output_gradient,
                             {-bound, bound}));
  }
  const auto pass_of = [&](TensorId input) {
    return flows_[input].is_parameter ? Pass::backward_weights : Pass::backward_data;
  };
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    MaybeIds known;
    for (const TensorId output : rule->outputs) known.push_back(flows_[output].gradient);
    if (known == MaybeIds(known.size())) continue;
    node_ = rule->node;
    pass_ = pass_of(rule->inputs[0]);
    const Node& node = model_.nodes[node_];
    const MaybeIds given = located({model_.file, node.line, node.name}, [&] { return rule->apply(known); });
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i]) continue;
      if (rule->inputs.size() > 1) pass_ = pass_of(rule->inputs[i]);
      accumulate(rule->inputs[i], *given[i]);
    }
  }
  for (Source& source : program_.sources) {
    source.gradient = flows_[source.tensor].gradient;
    if (source.gradient) program_.results.push_back({source.name + ".grad", *source.gradient});
  }
}

}  // namespace opcost
