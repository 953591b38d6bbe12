#include "graph/operator.hpp"

#include "graph/error.hpp"

namespace opcost {

AttributeSpec flag(std::string name, bool fallback) {
  return {std::move(name), fallback ? "true" : "false", {"true", "false", "yes", "no", "on", "off"}};
}

const std::vector<Operator>& operators() {
  static const std::vector<Operator> all = [] {
    std::vector<Operator> table;
    for (const auto& family :
         {convolution_operators(), matrix_operators(), pool_operators(), norm_operators(),
          pointwise_operators(), reduction_operators(), shape_operators(), resample_operators(),
          attention_operators(), recurrent_operators()}) {
      table.append_range(family);
    }
    return table;
  }();
  return all;
}

const Operator& operator_named(const Value& name) {
  static const Names names = names_in(operators());
  return operators()[choose("operator", name.word(), names, name.line)];
}

Names node_keys(const Operator& op, const Names& others) {
  Names keys = names_in(op.attributes);
  if (op.has_weight) keys.emplace_back("trainable");
  keys.emplace_back("op");
  keys.append_range(others);
  return keys;
}

Node read_node(const Operator& op, const Fields& fields, const Sizes& sizes, size_t input_count) {
  if (input_count < op.least_inputs || input_count > op.most_inputs) {
    const bool too_few = input_count < op.least_inputs;
    const size_t bound = too_few ? op.least_inputs : op.most_inputs;
    const std::string_view hedge = too_few ? "at least " : "at most ";
    reject("{} takes {}{} input{}, but has {}", op.name, op.least_inputs == op.most_inputs ? "" : hedge,
           bound, bound == 1 ? "" : "s", input_count);
  }
  Node node{.op = &op};
  for (const AttributeSpec& spec : op.attributes) {
    const bool given = fields.find(spec.name) != nullptr || !spec.fallback;
    node.attributes.push_back(given ? sizes.numbers(fields.at(spec.name), spec.words)
                                    : Value::scalar(*spec.fallback, spec.name));
  }
  for (const AttributeSpec& spec : op.attributes) {
    if (!node.has(spec.name) && spec.fallback != "") node.attribute(spec.name).expected("given a value");
  }
  if (const Value* trainable = fields.find("trainable"))
    node.trainable = sizes.substitute(*trainable).boolean();
  return node;
}

}  // namespace opcost
