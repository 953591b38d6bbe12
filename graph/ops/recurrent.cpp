#include <algorithm>

#include "graph/ops/common.hpp"
#include "graph/recurrence.hpp"

namespace opcost {
namespace {

constexpr int64_t kMostLayers = 1024;
constexpr int64_t kMostUnits = 1 << 20;

Shape read_lengths(const Node& node, int64_t steps, int64_t batch) {
  Shape lengths;
  if (!node.has("lengths")) return lengths;
  for (const Value& length : node.attribute("lengths").one_or_many())
    lengths.push_back(length.integer(1, steps));
  if (std::ssize(lengths) != batch)
    reject("'lengths' has {} values, but the batch has {} sequences", lengths.size(), batch);
  return lengths == Shape(batch, steps) ? Shape{} : lengths;
}

RecurrentSizes read_recurrent_sizes(const Node& node, const Shape& input, bool training) {
  const std::string& name = node.op->name;
  RecurrentSizes sizes{name == "rnn" ? "rnn_" + read_word(node, "nonlinearity") : name, input[0], input[1],
                       input[2]};
  sizes.hidden = node.attribute("hidden_size").integer(1, kMostUnits);
  sizes.projection = name == "lstm" ? node.attribute("proj_size").integer(0, sizes.hidden - 1) : 0;
  sizes.layers = node.attribute("num_layers").integer(1, kMostLayers);
  sizes.directions = node.attribute("bidirectional").boolean() ? 2 : 1;
  sizes.bias = node.attribute("bias").boolean();
  sizes.skips_input = read_word(node, "input_mode") == "skip";
  const double dropout = node.attribute("dropout").real(0, 1);
  sizes.dropout = training && sizes.layers > 1 ? dropout : 0;
  sizes.lengths = read_lengths(node, sizes.steps, sizes.batch);
  if (sizes.skips_input && sizes.features != sizes.hidden) {
    reject("input_mode skip needs as many input features ({}) as hidden_size ({})", sizes.features,
           sizes.hidden);
  }
  return sizes;
}

/// Room for what cuDNN keeps for the backward pass, whose size only cuDNN knows. A plan that needs more is
/// refused.
TensorType reserve_for(const RecurrentSizes& sizes, DType dtype) {
  const int64_t per_unit = (sizes.cell == "gru" ? 6 : sizes.gates() + 1) + (sizes.projection > 0 ? 2 : 1) +
                           (sizes.dropout > 0 ? 2 : 0);
  const int64_t bytes = element_count({sizes.steps + 1, sizes.batch, sizes.layers * sizes.directions,
                                       sizes.hidden, per_unit, size_of(dtype)});
  return TensorType::packed(DType::opaque, {bytes + (sizes.layers << 16)});
}

TensorId opaque(Lowering& lowering, TensorId tensor) {
  return lowering.view(tensor, TensorType::packed(DType::opaque, {lowering.type(tensor).bytes()}));
}

/// In PyTorch's order.
std::vector<WeightPart> weight_parts(const RecurrentSizes& sizes) {
  std::vector<WeightPart> parts;
  for (const LayerWeights& layer : sizes.weights()) {
    parts.insert(parts.end(),
                 {layer.input, layer.recurrent, layer.input_bias, layer.recurrent_bias, layer.projection});
  }
  std::erase_if(parts, [](const WeightPart& part) { return part.shape.empty(); });
  return parts;
}

TensorId part_of(Lowering& lowering, TensorId block, const WeightPart& part) {
  return lowering.view(block, TensorType::packed(lowering.dtype(block), part.shape), part.offset);
}

/// `operands` are x, the block of weights and any given states; `outputs` end with the reserve.
MaybeIds recur_backward(Lowering& lowering, const RecurrentSizes& sizes, const Attributes& attributes,
                        TensorIds operands, const TensorIds& outputs, const MaybeIds& known,
                        bool needs_weights) {
  std::vector<TensorType> types;
  for (const TensorId operand : operands) types.push_back(lowering.type(operand));
  const TensorType weights = types[1];
  types.erase(types.begin() + 1);
  const bool from_states = known != MaybeIds{known[0], {}} && known != MaybeIds{known[0], {}, {}};
  for (size_t i = 0; i < (from_states ? known.size() : 1); ++i)
    operands.push_back(or_zeros(lowering, known[i], outputs[i]));
  operands.insert(operands.end(), {opaque(lowering, outputs[0]), outputs.back()});

  // cuDNN's weight gradient reads what its data gradient leaves in the reserve, so that always runs first.
  const TensorIds data = lowering.emit_all(sizes.cell + "_dgrad", operands, types, attributes);
  MaybeIds gradients(data.begin(), data.end());
  if (!needs_weights) return gradients;
  lowering.enter_pass(Pass::backward_weights);
  operands.push_back(opaque(lowering, data[0]));
  const TensorId block = lowering.emit(sizes.cell + "_wgrad", operands, weights, attributes);
  for (const WeightPart& part : weight_parts(sizes)) gradients.emplace_back(part_of(lowering, block, part));
  return gradients;
}

TensorIds recurrent(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const bool batch_first = node.attribute("batch_first").boolean();
  require_rank(node, lowering.shape(inputs[0]), 3, 3,
               batch_first ? "batch, steps and features" : "steps, batch and features");
  if (lowering.batch_axis(0) == (batch_first ? 1 : 0)) {
    reject("the size named `batch` is on the time axis of the input {}; set batch_first: {}",
           to_string(lowering.shape(inputs[0])), !batch_first);
  }
  const TensorId x =
      arrange(lowering, batch_first ? swap_axes(lowering, inputs[0], 0, 1) : inputs[0], Layout::nchw);
  const RecurrentSizes sizes = read_recurrent_sizes(node, lowering.shape(x), lowering.training());
  const auto packed = [&](const Shape& shape) { return TensorType::packed(lowering.dtype(x), shape); };
  std::vector<TensorType> types = {packed({sizes.steps, sizes.batch, sizes.directions * sizes.width()}),
                                   packed({sizes.layers * sizes.directions, sizes.batch, sizes.width()}),
                                   packed({sizes.layers * sizes.directions, sizes.batch, sizes.hidden})};
  types.resize(1 + sizes.state_count());

  Attributes attributes = lowering.with_precision(x, sizes.attributes());
  TensorIds sources = {x};
  if (inputs.size() > 1) attributes["given_states"] = {1};
  if (inputs.size() > 1 && inputs.size() != types.size())
    reject("lstm takes both initial states, h and c, or neither");
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (lowering.shape(inputs[i]) != types[i].shape) {
      reject("an initial state is {}, but must be {}", to_string(lowering.shape(inputs[i])),
             to_string(types[i].shape));
    }
    sources.push_back(arrange(lowering, inputs[i], Layout::nchw));
  }
  TensorIds operands = sources;
  operands.insert(operands.begin() + 1, lowering.tensor(packed({sizes.weight_count()})));
  for (const WeightPart& part : weight_parts(sizes)) {
    lowering.adopt_parameter(part.name, sources.emplace_back(part_of(lowering, operands[1], part)),
                             initial_range(sizes.hidden));
  }

  if (lowering.any_needs_gradient(sources) || sizes.dropout > 0)
    types.push_back(reserve_for(sizes, types[0].dtype));
  const TensorIds outputs = lowering.emit_all(sizes.cell, operands, types, attributes);
  TensorIds results(outputs.begin(), outputs.begin() + 1 + static_cast<ptrdiff_t>(sizes.state_count()));
  lowering.differentiate(results, sources, [=, &lowering](const MaybeIds& known) {
    return recur_backward(lowering, sizes, attributes, operands, outputs, known,
                          lowering.needs_gradient(sources.back()));
  });
  if (batch_first) results[0] = swap_axes(lowering, results[0], 0, 1);
  return results;
}

}  // namespace

std::vector<Operator> recurrent_operators() {
  const auto with = [](std::vector<AttributeSpec> more) {
    more.insert(more.begin(), {{"hidden_size"},
                               {"num_layers", "1"},
                               flag("bias", true),
                               flag("batch_first", false),
                               {"dropout", "0"},
                               flag("bidirectional", false),
                               {"input_mode", "linear", {"linear", "skip"}},
                               {"lengths", ""}});
    return more;
  };
  return {
      {"rnn", recurrent, with({{"nonlinearity", "tanh", {"tanh", "relu"}}}), true, 1, 2, {"output", "h_n"}},
      {"lstm", recurrent, with({{"proj_size", "0"}}), true, 1, 3, {"output", "h_n", "c_n"}},
      {"gru", recurrent, with({}), true, 1, 2, {"output", "h_n"}},
  };
}

}  // namespace opcost
