#include "graph/lowering.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "graph/error.hpp"
#include "graph/operator.hpp"

namespace opcost {
namespace {

int64_t saved_bytes(const Program& program) {
  std::set<TensorId> from_forward;
  for (const Step& step : program.steps) {
    if (step.pass != Pass::forward) continue;
    for (const TensorId tensor : step.arguments) from_forward.insert(program.tensors[tensor].storage);
  }
  for (const Source& source : program.sources) {
    if (source.use != Source::Use::input) from_forward.erase(source.tensor);
  }
  int64_t bytes = 0;
  for (const Step& step : program.steps) {
    if (step.pass == Pass::forward) continue;
    for (const TensorId tensor : step.arguments) {
      const TensorId storage = program.tensors[tensor].storage;
      if (from_forward.erase(storage) > 0) bytes += program.tensors[storage].type.bytes();
    }
  }
  return bytes;
}

}  // namespace

Lowering::Lowering(const Model& model, Layout layout, Gradients gradients)
    : model_(model), gradients_(gradients) {
  program_.layout = layout;
  program_.node_parameters.resize(model.nodes.size());
}

DType Lowering::dtype() const {
  if (model_.precision() == Precision::fp16) return DType::fp16;
  return model_.precision() == Precision::bf16 ? DType::bf16 : DType::fp32;
}

Attributes Lowering::with_precision(Attributes attributes) const {
  if (model_.precision() == Precision::tf32) attributes["tf32"] = {1};
  return attributes;
}

TensorId Lowering::tensor(TensorType type) {
  const TensorId id = program_.tensors.size();
  program_.tensors.push_back({std::move(type), id});
  flows_.emplace_back();
  return id;
}

TensorId Lowering::view(TensorId base, TensorType type) {
  const TensorId id = tensor(std::move(type));
  program_.tensors[id].storage = program_.tensors[base].storage;
  flows_[id].is_parameter = flows_[base].is_parameter;
  return id;
}

TensorId Lowering::add_source(std::string name, TensorType type, Source::Use use, Range range) {
  const TensorId id = tensor(std::move(type));
  program_.sources.push_back({std::move(name), id, use, range});
  return id;
}

TensorId Lowering::source(const std::string& name, const TensorType& type, Source::Use use, Range range) {
  return add_source(model_.nodes[node_].name + "." + name, type, use, range);
}

void Lowering::result(const std::string& name, TensorId tensor) {
  program_.results.push_back({model_.nodes[node_].name + "." + name, tensor});
}

TensorId Lowering::parameter(const std::string& name, const TensorType& type, Range range) {
  const size_t owner = name == "weight" ? model_.nodes[node_].weight_owner.value_or(node_) : node_;
  const std::string full_name = model_.nodes[owner].name + "." + name;
  if (const auto known = parameters_.find(full_name); known != parameters_.end()) {
    const TensorType shared = this->type(known->second);
    if (shared != type) {
      reject("the shared '{}' is {}, but this node needs {}", full_name, to_string(shared.shape),
             to_string(type.shape));
    }
    return known->second;
  }
  const TensorId id = parameters_[full_name] = add_source(full_name, type, Source::Use::parameter, range);
  const bool trainable = model_.nodes[owner].trainable;
  if (trainable) program_.node_parameters[owner] += type.elements();
  flows_[id] = {.needed = trainable && training() && gradients_.parameters, .is_parameter = true};
  return id;
}

void Lowering::emit(const std::vector<Primitive>& primitives) {
  Problem problem{.primitives = primitives};
  TensorIds arguments;
  const auto renumber = [&](TensorId& tensor, Role role) {
    const TensorId local = std::ranges::find(arguments, tensor) - arguments.begin();
    if (local == arguments.size()) {
      arguments.push_back(tensor);
      problem.add(type(tensor), role);
    } else if (problem.roles[local] == Role::output) {
      problem.roles[local] = Role::internal;
    }
    tensor = local;
  };
  for (Primitive& primitive : problem.primitives) {
    for (TensorId& input : primitive.inputs) renumber(input, Role::input);
    for (TensorId& output : primitive.outputs) renumber(output, Role::output);
  }
  join_axes(problem);
  const auto [number, is_new] = problem_numbers_.try_emplace(to_key(problem), program_.problems.size());
  if (is_new) program_.problems.push_back({number->first, std::move(problem)});
  program_.steps.push_back({node_, pass_, number->second, std::move(arguments)});
}

TensorId Lowering::emit(std::string_view primitive, TensorIds inputs, TensorType output,
                        Attributes attributes) {
  const TensorId id = tensor(std::move(output));
  emit({{&primitive_named(primitive), std::move(inputs), {id}, std::move(attributes)}});
  return id;
}

void Lowering::differentiate(TensorId output, TensorId input, std::function<TensorId(TensorId)> rule) {
  differentiate(output, TensorIds{input},
                [rule = std::move(rule)](TensorId dy) { return TensorIds{rule(dy)}; });
}

void Lowering::differentiate(TensorId output, const TensorIds& inputs,
                             std::function<TensorIds(TensorId)> rule) {
  if (std::ranges::none_of(inputs, [&](TensorId input) { return needs_gradient(input); })) return;
  flows_[output].needed = true;
  rules_.push_back({node_, output, inputs, std::move(rule)});
}

void Lowering::accumulate(TensorId tensor, TensorId gradient) {
  if (!needs_gradient(tensor)) return;
  // A gradient always lies in memory as its tensor does, which every rule relies on.
  if (const auto earlier = flows_[tensor].gradient) {
    gradient = emit("add", {*earlier, gradient}, type(tensor));
  } else if (type(gradient) != type(tensor)) {
    gradient = emit("copy", {gradient}, type(tensor));
  }
  flows_[tensor].gradient = gradient;
}

void Lowering::lower_node(const Node& node) {
  if (node.op == nullptr) {
    const Layout arrangement = node.shape.size() >= 4 ? layout() : Layout::nchw;
    const TensorType input_type = TensorType::packed(node.dtype.value_or(dtype()), node.shape, arrangement);
    const TensorId input = add_source(node.name, input_type, Source::Use::input, {});
    flows_[input].needed = training() && gradients_.inputs;
    program_.node_outputs.push_back({input});
    return;
  }
  TensorIds inputs;
  for (const Edge& edge : node.inputs) {
    inputs.push_back(program_.node_outputs[edge.node][edge.output]);
    if (const DType given = type(inputs.back()).dtype; given != dtype()) {
      reject("{} needs {} data, but '{}' is {}", node.op->name, name_of(dtype()),
             model_.nodes[edge.node].name, name_of(given));
    }
  }
  program_.node_outputs.push_back(node.op->lower(*this, node, inputs));
}

void Lowering::run_backward() {
  pass_ = Pass::backward_data;
  for (const Output& output : model_.outputs) {
    node_ = output.edge.node;
    const TensorId tensor = program_.node_outputs[node_][output.edge.output];
    if (!needs_gradient(tensor)) continue;
    // About the size that a mean loss gives, so that fp16 gradients stay in range.
    const double bound = 1 / std::sqrt(static_cast<double>(type(tensor).elements()));
    accumulate(tensor, add_source(output.name + ".grad", type(tensor), Source::Use::output_gradient,
                                  {-bound, bound}));
  }
  for (auto rule = rules_.rbegin(); rule != rules_.rend(); ++rule) {
    const auto gradient = flows_[rule->output].gradient;
    if (!gradient) continue;
    node_ = rule->node;
    pass_ = flows_[rule->inputs[0]].is_parameter ? Pass::backward_weights : Pass::backward_data;
    if (rule->inputs.size() > 1) pass_ = Pass::backward;
    const TensorIds given = rule->apply(*gradient);
    for (size_t i = 0; i < given.size(); ++i) accumulate(rule->inputs[i], given[i]);
  }
  for (const Source& source : program_.sources) {
    if (const auto gradient = flows_[source.tensor].gradient)
      program_.results.push_back({source.name + ".grad", *gradient});
  }
}

Program Lowering::run() && {
  for (node_ = 0; node_ < model_.nodes.size(); ++node_) {
    const Node& node = model_.nodes[node_];
    located({model_.file, node.line, node.name}, [&] { lower_node(node); });
  }
  for (const Output& output : model_.outputs) {
    program_.results.push_back({output.name, program_.node_outputs[output.edge.node][output.edge.output]});
  }
  run_backward();
  program_.saved_bytes = saved_bytes(program_);
  return std::move(program_);
}

Program lower(const Model& model, Layout layout, Gradients gradients) {
  return Lowering(model, layout, gradients).run();
}

std::vector<Program> lower_each_layout(const Model& model, Gradients gradients) {
  std::vector<Program> programs;
  for (const Layout layout :
       model.layout ? std::vector{*model.layout} : std::vector{Layout::nchw, Layout::nhwc}) {
    programs.push_back(lower(model, layout, gradients));
  }
  return programs;
}

}  // namespace opcost
