#include "graph/onnx/draft.hpp"

#include <algorithm>

#include "graph/error.hpp"
#include "graph/program.hpp"

namespace opcost::onnx {
namespace {

constexpr int64_t kMostFoldedElements = 1 << 26;

/// Kernels compute in floats. Whole numbers keep 24 bits that way, and truth values are 0 and 1.
DType arithmetic_type(Element type) { return is_whole(type) ? DType::fp32 : kModelType; }

DType storage_of(Element type) {
  if (is_whole(type)) return type == Element::int32 ? DType::int32 : DType::int64;
  return type == Element::uint8 || type == Element::boolean ? DType::uint8 : kModelType;
}

DType common_type(const Operator& op, const Terms& operands) {
  if (operands.empty()) return kModelType;
  std::optional<DType> shared;
  bool differ = false;
  for (const Term* operand : operands) {
    if (operand->constant != nullptr) continue;
    differ |= shared && shared != operand->storage;
    shared = operand->storage;
  }
  return op.any_dtype && shared && !differ ? *shared : arithmetic_type(operands.back()->type);
}

Node read_attributes(const Operator& op, const std::string& attributes, size_t input_count) {
  const Value map =
      attributes.empty() ? Value::group(Value::Form::map, {}) : parse_yaml("{" + attributes + "}");
  return read_node(op, Fields(map, names_in(op.attributes)), Sizes(), input_count);
}

bool is_read(const DraftNode& node) {
  return std::ranges::any_of(node.outputs, [](const Term* output) { return output->readers > 0; });
}

}  // namespace

const Operator& operator_called(std::string_view name) {
  return *std::ranges::find(operators(), name, &Operator::name);
}

Term* latest(Term* term) {
  while (term->replacement != nullptr) term = term->replacement;
  return term;
}

std::string type_attribute(std::string_view key, DType storage) {
  return storage == kModelType ? "" : fmt::format("{}: {}", key, name_of(storage));
}

std::string float_text(double value) {
  if (std::isnan(value)) throw Unsupported{"with a constant that is not a number"};
  return fmt::to_string(static_cast<float>(std::clamp(value, -3e38, 3e38)));
}

bool Term::is(std::string_view op) const {
  return node != nullptr && node->form != nullptr && node->form->node.op->name == op && node->gap.empty() &&
         node->outputs[0] == this;
}

Term* Term::input(size_t index) const { return node->inputs[index] = latest(node->inputs[index]); }

const Value& Term::attribute(std::string_view name) const { return node->form->node.attribute(name); }

Draft::Draft(const std::filesystem::path& path) : file(path), evaluator(file, kMostFoldedElements) {}

Term* Draft::add_output(DraftNode& node, Element type, const Shape& shape, DType storage) {
  return node.outputs.emplace_back(
      &terms_.emplace_back(Term{.type = type, .shape = shape, .node = &node, .storage = storage}));
}

Term* Draft::add_input(std::string_view name, Element type, const Shape& shape) {
  return add_output(nodes.emplace_back(DraftNode{.name = name, .is_port = true}), type, shape,
                    storage_of(type));
}

Term* Draft::add_constant(const Shape& shape, Constant constant) {
  count_of(shape);
  for (const Constant* source : constant.sources) {
    constant.has_values &= source->has_values;
    constant.depth = std::max(constant.depth, source->depth + 1);
  }
  return &terms_.emplace_back(Term{constant.type, shape, &constants_.emplace_back(std::move(constant))});
}

const Form& Draft::form_of(const Operator& op, const Terms& inputs, const std::string& attributes,
                           DType operand_type) {
  std::string key = op.name + attributes + name_of(operand_type);
  for (const Term* input : inputs) {
    key += static_cast<char>(input->rank());
    key.append(reinterpret_cast<const char*>(input->shape.data()), input->rank() * sizeof(int64_t));
  }
  if (const auto known = forms_.find(key); known != forms_.end()) return known->second;

  Form form{read_attributes(op, attributes, inputs.size()), attributes, operand_type};
  Model model{.stated_precision = Precision::bf16, .mode = Mode::infer};
  Node node = form.node;
  for (const Term* input : inputs) {
    const DType dtype = op.index_input == node.inputs.size() ? DType::int64 : operand_type;
    model.nodes.push_back({.shape = input->shape, .dtype = dtype});
    node.inputs.push_back({model.nodes.size() - 1});
  }
  model.nodes.push_back(std::move(node));
  if (operand_type == DType::fp32) model.stated_precision = Precision::fp32;
  const Program program = lower(model, {});
  for (const TensorId output : program.node_outputs.back())
    form.outputs.push_back(program.tensors[output].type);
  if (op.name == "cast" && attributes.empty()) form.outputs[0].dtype = kModelType;
  for (const Source& source : program.sources) {
    if (source.is_weight())
      form.weight_shapes[source.name.substr(1)] = program.tensors[source.tensor].type.shape;
  }
  return forms_[key] = std::move(form);
}

Term* Draft::stored_as(Term* term, DType storage) {
  return term->constant != nullptr || term->storage == storage
             ? term
             : add("cast", {term}, type_attribute("to", storage));
}

Term* Draft::add(std::string_view op_name, Terms inputs, const std::string& attributes, Weights weights) {
  const Operator& op = operator_called(op_name);
  const Terms operands(inputs.begin(),
                       inputs.begin() + static_cast<ptrdiff_t>(op.index_input.value_or(inputs.size())));
  const Element type = operands.empty() ? Element::fp32 : operands.back()->type;
  const DType operand_type = common_type(op, operands);
  if ((type == Element::uint8 && !op.any_dtype) || (!is_real(type) && op.has_weight))
    gaps.insert("on " + element_name(type));
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]->elements() == 0) throw Unsupported{"on an empty tensor"};
    const DType index_type = inputs[i]->storage == DType::int32 ? DType::int32 : DType::int64;
    inputs[i] = stored_as(inputs[i], i < operands.size() ? operand_type : index_type);
  }

  const Form& form = form_of(op, inputs, attributes, operand_type);
  for (const auto& [name, weight] : weights) {
    const Shape& wanted = form.weight_shapes.at(name);
    if (weight->constant == nullptr) throw Unsupported{"with weights that are not constants"};
    if (weight->shape != wanted)
      reject("its {} is {}, but its input needs {}", name, to_string(weight->shape), to_string(wanted));
    if (!is_real(weight->type) && !operands.empty())
      notes.insert(fmt::format("Weights of {} are costed in the model's type.", element_name(weight->type)));
  }
  if (nodes.size() >= 4 * kMaxNodes) reject("the model is over the limit of {} nodes", kMaxNodes);
  for (Term* input : inputs) ++input->readers;
  DraftNode& node =
      nodes.emplace_back(DraftNode{node_name, &form, std::move(inputs), {}, std::move(weights)});
  for (const TensorType& output : form.outputs) add_output(node, type, output.shape, output.dtype);
  return node.outputs[0];
}

Term* Draft::alias(Term* term) { return add("reshape", {term}, "shape: " + to_string(term->shape)); }

std::optional<double> Draft::number(const Term* term) {
  if (term->constant == nullptr || count_of(term->constant->core) != 1) return std::nullopt;
  const Table* table = evaluator.find(*term->constant);
  return table == nullptr ? std::nullopt : std::optional(table->values[0]);
}

bool Draft::is_all(const Term* term, double value) {
  const Table* table = term->constant == nullptr ? nullptr : evaluator.find(*term->constant);
  return table != nullptr && std::ranges::count(table->values, value) == std::ssize(table->values);
}

void discard(Term* term) {
  for (Terms pending = {term}; !pending.empty();) {
    DraftNode* node = pending.back()->node;
    pending.pop_back();
    if (node == nullptr || node->form == nullptr || !node->is_live || is_read(*node)) continue;
    node->is_live = false;
    for (Term* input : node->inputs) --pending.emplace_back(latest(input))->readers;
  }
}

void Draft::prune() {
  for (const auto& output : outputs) ++output.second->readers;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    if (!is_read(*node)) discard(node->outputs[0]);
  }
}

void replace(Term* old, Term* fresh) {
  if (old == fresh) return;
  fresh->readers += std::exchange(old->readers, 0);
  old->replacement = fresh;
  discard(old);
}

}  // namespace opcost::onnx
