#include "graph/single_operator.hpp"

#include <algorithm>

#include "graph/error.hpp"
#include "graph/operator.hpp"

namespace opcost {
namespace {

bool belongs(Pass step, Pass wanted) {
  if (step == Pass::forward || wanted == Pass::forward) return step == wanted;
  return step == wanted || step == Pass::backward || wanted == Pass::backward;
}

/// Takes `mode: train` or `mode: infer` out of the map. Any other mode is left to an operator that has one.
std::optional<Mode> take_mode(Value& map, const Operator& op) {
  const bool has_own = std::ranges::contains(op.attributes, "mode", &AttributeSpec::name);
  const auto found = std::ranges::find_if(*map.children, [&](const Value& entry) {
    return fold(entry.key) == "mode" && (!has_own || std::ranges::contains(kNames<Mode>, fold(entry.text)));
  });
  if (found == map.children->end()) return std::nullopt;
  const Mode mode = found->choice<Mode>();
  std::vector<Value> others = map.entries();
  others.erase(others.begin() + (found - map.children->begin()));
  map = Value::group(Value::Form::map, std::move(others));
  return mode;
}

/// The keys that the description of an operator may have.
const Names& keys_for(const Operator& op) {
  static const std::vector<Names> all = [] {
    std::vector<Names> keys;
    for (const Operator& each : operators())
      keys.push_back(node_keys(
          each, {"input", "inputs", "dtype", "pass", "layout", "mode", "cache", "accumulate", "name"}));
    return keys;
  }();
  return all[&op - operators().data()];
}

std::vector<Value> input_shapes(const Fields& fields, const Operator& op) {
  const Value* several = fields.find("inputs");
  if (several != nullptr && fields.find("input") != nullptr) reject("give either 'input' or 'inputs'");
  if (several != nullptr) return several->items();
  return op.most_inputs == 0 && fields.find("input") == nullptr ? std::vector<Value>{}
                                                                : std::vector{fields.at("input")};
}

}  // namespace

std::vector<Program> SingleOperator::programs() const {
  std::vector<Program> all =
      lower_each_way(model, {pass != Pass::backward_weights, pass != Pass::backward_data, accumulate});
  for (Program& program : all)
    std::erase_if(program.steps, [&](const Step& step) { return pass && !belongs(step.pass, *pass); });
  return all;
}

SingleOperator read_single_operator(const Value& description, const Overrides& defaults,
                                    std::optional<Pass> pass) {
  const Value* name = description.find("op");
  if (name == nullptr) reject("'op' is missing");
  const Operator& op = operator_named(*name);
  Value rest = description;
  const std::optional<Mode> mode = take_mode(rest, op);
  const Fields fields(rest, keys_for(op));

  if (fields.find("pass") != nullptr) pass = fields.choice<Pass>("pass");
  if (pass == Pass::update) reject("a single operator has no update pass: --optimizer adds one to a model");
  SingleOperator single{.pass = pass, .cache = fields.choice<Cache>("cache")};
  single.accumulate = fields.find("accumulate") != nullptr && fields.at("accumulate").boolean();
  Model& model = single.model;
  model.name = op.name;
  model.stated_precision =
      fields.find("dtype") == nullptr ? defaults.precision : fields.choice<Precision>("dtype");
  model.layout = fields.find("layout") == nullptr ? defaults.layout : fields.choice<Layout>("layout");
  const bool forward = single.pass == Pass::forward;
  model.mode = mode.value_or(defaults.mode.value_or(forward ? Mode::infer : Mode::train));
  if (pass && !forward && model.mode == Mode::infer) reject("mode infer has no {} pass", name_of(*pass));

  const std::vector<Value> shapes = input_shapes(fields, op);
  const Sizes no_names;
  Node node = read_node(op, fields, no_names, shapes.size());
  node.name = op.name;
  model.nodes.reserve(shapes.size() + 1);
  for (size_t i = 0; i < shapes.size(); ++i) {
    node.inputs.push_back({i});
    model.nodes.push_back({.name = fmt::format("input_{}", i),
                           .shape = no_names.numbers(shapes[i]).shape(),
                           .dtype = op.index_input == i ? std::optional(DType::int64) : std::nullopt});
  }
  model.outputs = node.main_outputs(model.nodes.size());
  model.nodes.push_back(std::move(node));
  return single;
}

}  // namespace opcost
