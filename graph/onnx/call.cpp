#include "graph/onnx/call.hpp"

#include <algorithm>

namespace opcost::onnx {
namespace {

/// Far more than any list of sizes or axes has.
constexpr int64_t kMostListed = 1 << 16;

}  // namespace

size_t to_axis(int64_t axis, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  if (axis < -axes || axis >= axes) reject("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + axes : axis;
}

const Translation* find_translation(std::string_view type) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Translation> all;
    for (const auto& family : {arithmetic_translations(), index_translations(), layer_translations(),
                               sequence_translations(), shape_translations(), window_translations()}) {
      for (const Translation& translation : family) all.emplace(translation.type, translation);
    }
    return all;
  }();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

Call::Call(Draft& into, const FileNode& node, Terms inputs, std::vector<const Attribute*> attributes)
    : draft(into),
      node_(node),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      is_read_(attributes_.size()) {}

Term* Call::input(size_t index) const {
  if (find(index) == nullptr) reject("{} lacks its input {}", type(), index);
  return inputs_[index];
}

Terms Call::inputs() const {
  Terms all = {input(0)};
  while (all.size() < inputs_.size()) all.push_back(input(all.size()));
  return all;
}

const Attribute* Call::attribute(std::string_view name) {
  for (size_t i = 0; i < attributes_.size(); ++i) {
    if (node_.attributes[i].name != name) continue;
    is_read_[i] = true;
    return attributes_[i];
  }
  return nullptr;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) attribute(name);
}

Names Call::unread_attributes() const {
  Names names;
  for (size_t i = 0; i < attributes_.size(); ++i) {
    if (!is_read_[i] && attributes_[i] != nullptr) names.emplace_back(node_.attributes[i].name);
  }
  return names;
}

std::string_view Call::word(std::string_view name, std::string_view fallback) {
  const Attribute* found = attribute(name);
  return found == nullptr || found->words.empty() || found->words[0].empty() ? fallback : found->words[0];
}

std::optional<std::vector<double>> Call::numbers(std::string_view name, size_t index) {
  if (const Attribute* found = attribute(name)) return found->numbers;
  const Term* given = find(index);
  if (given == nullptr) return std::nullopt;
  if (given->constant == nullptr)
    throw Unsupported{fmt::format("whose '{}' depends on the values of the model's inputs", name)};
  if (given->elements() > kMostListed) reject("'{}' has over {} values", name, kMostListed);
  return draft.evaluator.require(*given->constant).spread(given->shape);
}

std::optional<Shape> Call::integers(std::string_view name, size_t index) {
  const auto values = numbers(name, index);
  if (!values) return std::nullopt;
  Shape whole(values->size());
  std::ranges::transform(*values, whole.begin(), to_integer);
  return whole;
}

Shape Call::required_integers(std::string_view name, size_t index) {
  std::optional<Shape> values = integers(name, index);
  if (!values) reject("{} lacks '{}'", type(), name);
  return std::move(*values);
}

std::optional<Axes> Call::axes(std::string_view name, size_t index, size_t rank) {
  const std::optional<Shape> given = integers(name, index);
  if (!given) return std::nullopt;
  Axes result;
  for (const int64_t axis : *given) {
    if (std::ranges::contains(result, to_axis(axis, rank))) reject("'{}' names axis {} twice", name, axis);
    result.push_back(to_axis(axis, rank));
  }
  return result;
}

double Call::number(std::string_view name, std::optional<double> fallback, size_t index) {
  const auto values = numbers(name, index);
  if (values ? values->size() != 1 : !fallback) reject("{} needs one number as '{}'", type(), name);
  return values ? values->front() : *fallback;
}

int64_t Call::integer(std::string_view name, std::optional<double> fallback, size_t index) {
  return to_integer(number(name, fallback, index));
}

size_t Call::axis(std::optional<double> fallback) {
  return to_axis(integer("axis", fallback), input()->rank());
}

Term* Call::stand_in(size_t output, Element element, const Shape& shape, std::string_view how) {
  if (!wants(output)) return nullptr;
  Term* term = draft.add("constant", {}, fmt::format("shape: {}, value: 0", to_string(shape)));
  term->type = element;
  term->node->gap = fmt::format("{} {}", type(), how);
  return term;
}

Term* stored_constant(Draft& draft, const StoredTensor& tensor, bool is_learned) {
  const int64_t count = count_of(tensor.shape);
  return draft.add_constant(tensor.shape, {.type = tensor.type,
                                           .core = tensor.shape,
                                           .stored = &tensor,
                                           .is_learned = is_learned && is_real(tensor.type) && count > 1,
                                           .has_values = count == 0 || draft.file.has_data(tensor)});
}

}  // namespace opcost::onnx
