#include "graph/optimizer.hpp"

#include <set>

namespace opcost {
namespace {

void add_update(Program& program, Optimizer optimizer, const Source& parameter) {
  TensorId weight = parameter.tensor;
  TensorId gradient = parameter.gradient.value_or(weight);
  // A recurrent layer's parameters are parts of one block, and so are their gradients.
  if (program.tensors[weight].storage != weight) {
    weight = program.tensors[weight].storage;
    gradient = program.tensors[gradient].storage;
  }
  const TensorType own = program.tensors[weight].type;
  const TensorType line = TensorType::packed(own.dtype, {own.elements()});
  weight = program.add_view(weight, line);
  const auto add_step = [&](std::vector<Step>& steps, const Primitive& primitive) {
    Step& step = steps.emplace_back(program.make_step({primitive}));
    step.node = parameter.node;
    step.pass = Pass::update;
  };
  const auto state = [&](std::string_view start, const TensorIds& from) {
    const TensorId tensor = program.add_tensor(line.as(DType::fp32));
    add_step(program.setup, {&primitive_named(start), from, {tensor}, {}});
    return tensor;
  };

  const bool has_master = own.dtype != DType::fp32;
  TensorIds updated = {has_master ? state("copy", {weight}) : weight, state("zeros", {})};
  if (optimizer == Optimizer::adam) updated.push_back(state("zeros", {}));
  Primitive update{&primitive_named(name_of(optimizer)), {program.add_view(gradient, line)}};
  update.inputs.append_range(updated);
  if (has_master) updated.push_back(weight);
  for (const TensorId tensor : updated)
    update.outputs.push_back(program.add_view(tensor, program.tensors[tensor].type));
  add_step(program.steps, update);
}

}  // namespace

void add_updates(Program& program, Optimizer optimizer) {
  if (optimizer == Optimizer::none) return;
  std::set<TensorId> done;
  for (const Source& source : program.sources) {
    if (source.use == Source::Use::parameter && source.gradient &&
        done.insert(program.tensors[source.tensor].storage).second)
      add_update(program, optimizer, source);
  }
}

}  // namespace opcost
