#include "graph/onnx/inputs.hpp"

#include <algorithm>

#include "graph/onnx/call.hpp"
#include "graph/overrides.hpp"

namespace opcost::onnx {
namespace {

using Dims = std::map<std::string, int64_t>;

/// Some converters call every open size "?".
bool is_named(const Port::Size& size) { return size.value < 0 && !size.symbol.empty() && size.symbol != "?"; }

void check_names(const std::vector<const Port*>& inputs, const Overrides& overrides) {
  std::set<std::string> symbols;
  Names names;
  for (const Port* input : inputs) {
    names.emplace_back(input->name);
    for (const Port::Size& size : input->sizes.value_or(std::vector<Port::Size>{})) {
      if (is_named(size)) symbols.insert(size.symbol);
    }
  }
  if (symbols.empty() && !overrides.dims.empty())
    reject("--dim: the file names no size, so set a whole shape with --input");
  require_known("--dim", "size", overrides.dims, {symbols.begin(), symbols.end()});
  require_known("--input", "input", overrides.inputs, names);
}

void imply_dims(const Port& input, const Shape& shape, Dims& dims) {
  if (!input.sizes) return;
  if (input.sizes->size() != shape.size())
    reject("--input: '{}' has {} axes, not {}", input.name, input.sizes->size(), shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Port::Size& size = (*input.sizes)[axis];
    if (is_named(size)) imply_dim(dims, size.symbol, shape[axis]);
  }
}

/// Adds to `needed` the options that it lacks.
Shape declared_shape(const Port& input, const Dims& dims, std::set<std::string>& needed) {
  Shape shape;
  Names spelled;
  bool has_unnamed = !input.sizes;
  for (const Port::Size& size : input.sizes.value_or(std::vector<Port::Size>{})) {
    const auto given = is_named(size) ? dims.find(size.symbol) : dims.end();
    shape.push_back(given == dims.end() ? size.value : given->second);
    spelled.push_back(shape.back() < 0 ? "N" : std::to_string(shape.back()));
    has_unnamed |= shape.back() < 0 && !is_named(size);
    if (shape.back() < 0 && is_named(size)) needed.insert(fmt::format("--dim {}=N", size.symbol));
  }
  if (has_unnamed)
    needed.insert(
        fmt::format("--input {}={}", input.name, fmt::join(input.sizes ? spelled : Names{"N", "..."}, ",")));
  return shape;
}

/// None for an input with an open size.
std::optional<size_t> fixed_rank(const Port& input) {
  const auto is_open = [](const Port::Size& size) { return size.value < 0; };
  if (!input.sizes || std::ranges::any_of(*input.sizes, is_open)) return std::nullopt;
  return input.sizes->size();
}

}  // namespace

std::vector<Shape> input_shapes(const std::vector<const Port*>& inputs, const Overrides& overrides,
                                Dims& dims) {
  if (!overrides.dims.empty() || !overrides.inputs.empty()) check_names(inputs, overrides);
  dims = overrides.dims;
  for (const Port* input : inputs) {
    const auto given = overrides.inputs.find(std::string(input->name));
    if (given != overrides.inputs.end()) imply_dims(*input, given->second, dims);
  }
  std::vector<Shape> shapes;
  std::set<std::string> needed;
  for (const Port* input : inputs) {
    if (input->type == Element::undefined) reject("the input '{}' is not a tensor", input->name);
    const auto given = overrides.inputs.find(std::string(input->name));
    shapes.push_back(given == overrides.inputs.end() ? declared_shape(*input, dims, needed) : given->second);
  }
  if (!needed.empty()) reject("the file leaves sizes of its inputs open; add {}", fmt::join(needed, " "));
  return shapes;
}

std::unordered_set<std::string_view> weight_inputs(const Graph& graph,
                                                   const std::vector<const Port*>& inputs) {
  std::unordered_set<std::string_view> weights;
  // Each candidate, also under the names that it has after a transpose.
  std::unordered_map<std::string_view, const Port*> candidates;
  for (const Port* input : inputs) {
    if (input != inputs[0] && is_real(input->type)) candidates[input->name] = input;
  }
  std::unordered_set<std::string_view> likely;
  for (const FileNode& node : graph.nodes) {
    const Translation* translation = find_translation(node.type);
    const bool renames = (node.type == "Transpose" || node.type == "Identity") && !node.outputs.empty();
    for (size_t i = 0; i < node.inputs.size() && translation != nullptr; ++i) {
      const auto found = candidates.find(node.inputs[i]);
      if (found == candidates.end()) continue;
      const Port& input = *found->second;
      const std::optional<size_t> rank = fixed_rank(input);
      const bool is_product = node.type == "MatMul" || node.type == "Gemm";
      const bool suits = !is_product || rank.value_or(kMaxRank) <= 2;
      if (suits && std::ranges::contains(translation->weight_inputs, i)) weights.insert(input.name);
      if (rank == 1 || (rank == 2 && node.type == "Gather")) likely.insert(input.name);
      if (renames) candidates[node.outputs[0]] = &input;
    }
  }
  // Vectors and tables may be either, so they follow the layers' weights.
  if (!weights.empty()) weights.merge(likely);
  return weights;
}

}  // namespace opcost::onnx
