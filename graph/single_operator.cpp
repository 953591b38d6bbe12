#include "graph/single_operator.hpp"

#include "graph/error.hpp"
#include "graph/operator.hpp"

namespace opcost {

std::vector<Program> SingleOperator::programs() const {
  std::vector<Program> all = lower_each_layout(
      model, {.inputs = pass != Pass::backward_weights, .parameters = pass != Pass::backward_data});
  for (Program& program : all) {
    std::erase_if(program.steps, [&](const Step& step) {
      return pass && (step.pass == Pass::forward) != (pass == Pass::forward);
    });
  }
  return all;
}

SingleOperator read_single_operator(const Value& description, const Overrides& defaults,
                                    std::optional<Pass> pass) {
  const Value* name = description.find("op");
  if (name == nullptr) reject("'op' is missing");
  const Operator& op = operator_named(*name);
  const Fields fields(description,
                      node_keys(op, {"input", "inputs", "dtype", "pass", "layout", "mode", "cache"}));

  if (fields.find("pass") != nullptr) pass = fields.choice<Pass>("pass");
  SingleOperator single{.pass = pass, .cache = fields.choice<Cache>("cache")};
  Model& model = single.model;
  model.name = op.name;
  model.stated_precision =
      fields.find("dtype") == nullptr ? defaults.precision : fields.choice<Precision>("dtype");
  model.layout = fields.find("layout") == nullptr ? defaults.layout : fields.choice<Layout>("layout");
  const bool forward = single.pass == Pass::forward;
  model.mode =
      fields.choice<Mode>("mode").value_or(defaults.mode.value_or(forward ? Mode::infer : Mode::train));
  if (pass && !forward && model.mode == Mode::infer) reject("mode infer has no {} pass", name_of(*pass));

  const Value* several = fields.find("inputs");
  if (several != nullptr && fields.find("input") != nullptr) reject("give either 'input' or 'inputs'");
  const std::vector<Value> shapes = several == nullptr ? std::vector{fields.at("input")} : several->items();
  const Sizes no_names;
  Node node = read_node(op, fields, no_names, shapes.size());
  node.name = op.name;
  for (const Value& shape : shapes) {
    node.inputs.push_back({model.nodes.size()});
    model.nodes.push_back(
        {.name = fmt::format("input_{}", model.nodes.size()), .shape = no_names.numbers(shape).shape()});
  }
  model.outputs = {{op.name, {model.nodes.size()}}};
  model.nodes.push_back(std::move(node));
  return single;
}

}  // namespace opcost
