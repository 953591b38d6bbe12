#include "graph/lowering.hpp"

#include <algorithm>
#include <cmath>
#include <span>

#include "graph/error.hpp"
#include "graph/operator.hpp"

namespace opcost {
namespace {

/// A list in braces would copy it.
template <class Item>
std::vector<Item> only(Item item) {
  std::vector<Item> items;
  items.push_back(std::move(item));
  return items;
}

/// So that no sum of bytes or of parameters overflows, even with alternatives and an optimizer's state.
void limit_total_bytes(const Program& program) {
  int64_t bytes = 0;
  for (TensorId id = 0; id < program.tensors.size(); ++id) {
    if (program.tensors[id].storage == id) bytes += program.tensors[id].type.bytes();
    if (bytes > int64_t{1} << 56) reject("the model's tensors together are over the limit of 2^56 bytes");
  }
}

int64_t saved_bytes(const Program& program) {
  std::vector<bool> from_forward(program.tensors.size());
  for (const Step& step : program.steps) {
    if (step.pass != Pass::forward) continue;
    for (const TensorId tensor : step.arguments) from_forward[program.tensors[tensor].storage] = true;
  }
  for (const Source& source : program.sources) {
    if (source.use != Source::Use::input) from_forward[program.tensors[source.tensor].storage] = false;
  }
  int64_t bytes = 0;
  for (const Step& step : program.steps) {
    if (step.pass == Pass::forward) continue;
    for (const TensorId tensor : step.arguments) {
      const TensorId storage = program.tensors[tensor].storage;
      if (from_forward[storage]) bytes += program.tensors[storage].type.bytes();
      from_forward[storage] = false;
    }
  }
  return bytes;
}

}  // namespace

Lowering::Lowering(const Model& model, Strategy strategy, Gradients gradients)
    : model_(model), gradients_(gradients), batch_axes_(model.nodes.size()) {
  program_.strategy = std::move(strategy);
  program_.trains = training();
  program_.node_parameters.resize(model.nodes.size());
  // Most nodes have a few tensors.
  program_.tensors.reserve(4 * model.nodes.size());
  flows_.reserve(4 * model.nodes.size());
  program_.node_outputs.reserve(model.nodes.size());
}

bool Lowering::fuses() {
  program_.can_fuse = true;
  return program_.strategy.fused;
}

Layout Lowering::layout() {
  program_.has_layout = true;
  const Strategy& strategy = program_.strategy;
  return strategy.node_layouts.empty() ? strategy.layout : strategy.node_layouts[node_];
}

DType Lowering::dtype() const {
  const Precision precision = model_.precision();
  return precision == Precision::tf32 ? DType::fp32 : parse_enum<DType>("type", name_of(precision));
}

TensorType Lowering::given_type(const Shape& shape) {
  return TensorType::packed(dtype(), shape, shape.size() >= 4 ? layout() : Layout::nchw);
}

Attributes Lowering::with_precision(TensorId x, Attributes attributes) const {
  if (model_.precision() == Precision::tf32 && dtype(x) == DType::fp32) attributes["tf32"] = {1};
  return attributes;
}

std::optional<size_t> Lowering::batch_axis(size_t input) const {
  const Edge edge = model_.nodes[node_].inputs.at(input);
  return edge.output == 0 ? batch_axes_[edge.node] : std::nullopt;
}

TensorId Lowering::tensor(TensorType type) {
  flows_.emplace_back();
  return program_.add_tensor(std::move(type));
}

TensorId Lowering::view(TensorId base, TensorType type, int64_t offset) {
  flows_.push_back({.is_parameter = flows_[base].is_parameter});
  return program_.add_view(base, std::move(type), offset);
}

TensorId Lowering::add_source(std::string name, TensorId tensor, Source::Use use, Range range) {
  origins_[tensor].source = program_.sources.size();
  program_.sources.push_back({std::move(name), tensor, use, range, node_});
  return tensor;
}

TensorId Lowering::source(const std::string& name, const TensorType& type, Source::Use use, Range range) {
  return add_source(model_.nodes[node_].name + "." + name, tensor(type), use, range);
}

void Lowering::limit_indices(TensorId indices, int64_t count) {
  // They may have been cut out of inputs, joined from several, or worked out from them.
  for (TensorIds pending = {indices}; !pending.empty();) {
    const TensorId origin = program_.tensors[pending.back()].storage;
    pending.pop_back();
    Origin& known = origins_[origin];
    if (known.limit <= count) continue;
    known.limit = count;
    if (known.step) pending.append_range(program_.steps[*known.step].arguments);
    if (!known.source || is_floating(dtype(origin))) continue;
    Source& source = program_.sources[*known.source];
    if (source.use != Source::Use::fixed) source.range = {0, static_cast<double>(count)};
  }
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
      reject("the shared '{}' is {}{}, but this node needs {}{}", full_name, name_of(shared.dtype),
             to_string(shared.shape), name_of(type.dtype), to_string(type.shape));
    }
    return known->second;
  }
  const TensorId id = parameters_[full_name] = tensor(type);
  add_parameter(owner, name, id, range);
  return id;
}

void Lowering::adopt_parameter(const std::string& name, TensorId tensor, Range range) {
  if (model_.nodes[node_].weight_owner) reject("{} cannot share its weights", model_.nodes[node_].op->name);
  add_parameter(node_, name, tensor, range);
}

void Lowering::add_parameter(size_t owner, const std::string& name, TensorId tensor, Range range) {
  const Node& node = model_.nodes[owner];
  add_source(node.name + "." + name, tensor, Source::Use::parameter, range);
  if (node.trainable) program_.node_parameters[owner] += elements(tensor);
  flows_[tensor] = {.needed = node.trainable && training() && gradients_.parameters, .is_parameter = true};
}

void Lowering::emit(std::vector<Primitive> primitives, const TensorIds& kept) {
  const Primitive& first = primitives[0];
  if (gradients_.accumulate && primitives.size() == 1 &&
      (is_conv(first.kind()) || first.kind() == Kind::matmul))
    products_[first.outputs[0]] = first;
  Step& step = program_.steps.emplace_back(program_.make_step(std::move(primitives), kept));
  origins_[step.arguments.back()].step = program_.steps.size() - 1;
  step.node = node_;
  step.pass = pass_;
}

TensorIds Lowering::emit_all(std::string_view primitive, TensorIds inputs, std::vector<TensorType> outputs,
                             Attributes attributes) {
  TensorIds ids;
  for (TensorType& output : outputs) ids.push_back(tensor(std::move(output)));
  emit(only(Primitive{&primitive_named(primitive), std::move(inputs), ids, std::move(attributes)}));
  return ids;
}

TensorId Lowering::emit(std::string_view primitive, TensorIds inputs, TensorType output,
                        Attributes attributes) {
  return emit_all(primitive, std::move(inputs), only(std::move(output)), std::move(attributes)).front();
}

void Lowering::lower_input(const Node& node) {
  const std::optional<Layout> fixed = node.layout ? node.layout : program_.strategy.input_layout;
  TensorType given = fixed ? TensorType::packed(dtype(), node.shape, *fixed) : given_type(node.shape);
  given.dtype = node.dtype.value_or(given.dtype);
  // Integers that choose nothing are most likely a mask, which must not hide everything.
  const Range range = is_floating(given.dtype) ? Range{} : Range{1, 1};
  const TensorId input = add_source(node.name, tensor(given), Source::Use::input, range);
  flows_[input].needed = training() && is_floating(given.dtype) && (gradients_.inputs || node.requires_grad);
  batch_axes_[node_] = node.batch_axis;
  program_.node_outputs.push_back({input});
}

TensorId Lowering::converted(TensorId tensor, size_t input) {
  const auto wanted = program_.strategy.conversions.find({node_, input});
  if (wanted == program_.strategy.conversions.end()) return tensor;
  const auto [known, is_new] = in_other_layout_.try_emplace(tensor);
  if (is_new) {
    known->second = emit("copy", {tensor}, wanted->second);
    differentiate(known->second, tensor, [](TensorId dy) { return dy; });
  }
  return known->second;
}

void Lowering::lower_node(const Node& node) {
  const Operator& op = *node.op;
  TensorIds inputs;
  for (const Edge& edge : node.inputs) {
    const TensorId input = program_.node_outputs[edge.node][edge.output];
    const DType given = dtype(input);
    std::string wanted;
    if (op.index_input == inputs.size()) {
      if (given != DType::int64 && given != DType::int32) wanted = "int64";
    } else if (!inputs.empty() && given != dtype(inputs[0])) {
      wanted = name_of(dtype(inputs[0]));
    } else if (is_floating(given)
                   ? model_.nodes[edge.node].op == nullptr && given != dtype() && op.name != "cast"
                   : !op.any_dtype) {
      // An input of another floating type must be cast, or the model would not be of the type that reports
      // name.
      wanted = name_of(dtype());
    }
    if (!wanted.empty())
      reject("{} needs {} data, but '{}' is {}", op.name, wanted, model_.nodes[edge.node].name,
             name_of(given));
    inputs.push_back(converted(input, inputs.size()));
  }
  const TensorId first = program_.node_outputs.emplace_back(op.lower(*this, node, inputs)).at(0);

  // The batch stays where it is as long as no size up to it changes.
  const std::optional<size_t> axis = inputs.empty() || op.moves_axes ? std::nullopt : batch_axis(0);
  if (!axis || *axis >= std::min(rank(first), rank(inputs[0]))) return;
  const auto leading = [&](TensorId id) {
    return std::span(program_.tensors[id].type.shape).first(*axis + 1);
  };
  if (std::ranges::equal(leading(first), leading(inputs[0]))) batch_axes_[node_] = axis;
}

Program Lowering::run() && {
  for (node_ = 0; node_ < model_.nodes.size(); ++node_) {
    const Node& node = model_.nodes[node_];
    located({model_.file, node.line, node.name},
            [&] { node.op == nullptr ? lower_input(node) : lower_node(node); });
  }
  for (const Output& output : model_.outputs) {
    program_.results.push_back({output.name, program_.node_outputs[output.edge.node][output.edge.output]});
  }
  run_backward();
  located({model_.file}, [&] { limit_total_bytes(program_); });
  program_.saved_bytes = saved_bytes(program_);
  return std::move(program_);
}

Program lower(const Model& model, Strategy strategy, Gradients gradients) {
  return Lowering(model, std::move(strategy), gradients).run();
}

std::vector<Program> lower_each_way(const Model& model, Gradients gradients,
                                    std::optional<Layout> input_layout) {
  require_costed(model);
  std::vector<Program> programs;
  for (const Layout layout :
       model.layout ? std::vector{*model.layout} : std::vector{Layout::nchw, Layout::nhwc}) {
    if (programs.emplace_back(lower(model, {layout, true, input_layout}, gradients)).can_fuse)
      programs.push_back(lower(model, {layout, false, input_layout}, gradients));
    if (!programs.back().has_layout) break;
  }
  return programs;
}

}  // namespace opcost
