// Recurrent layers and attention.

#include <algorithm>
#include <cmath>

#include "graph/onnx/call.hpp"

namespace opcost::onnx {
namespace {

struct Cell {
  std::string_view op;
  std::vector<double> gate_order;  ///< Where ONNX keeps each of PyTorch's gates.
  Names activations;
};

const std::map<std::string_view, Cell> kCells = {
    {"RNN", {"rnn", {0}, {"tanh"}}},
    {"LSTM", {"lstm", {0, 2, 3, 1}, {"sigmoid", "tanh", "tanh"}}},
    {"GRU", {"gru", {1, 0, 2}, {"sigmoid", "tanh"}}}};

void require_rank(const Call& call, size_t index, size_t least, size_t most) {
  const Shape& shape = call.input(index)->shape;
  if (shape.size() < least || shape.size() > most || count_of(shape) == 0)
    reject("input {} of {} cannot be {}", index, call.type(), to_string(shape));
}

Weights recurrent_weights(const Call& call, const Cell& cell, int64_t directions, int64_t hidden) {
  Draft& draft = call.draft;
  const int64_t gates = std::ssize(cell.gate_order);
  Weights weights;
  const auto add = [&](std::string_view name, Term* all, Shape shape) {
    if (all->constant == nullptr) throw Unsupported{"with weights that are not constants"};
    shape.insert(shape.begin(), gates * hidden);
    all = reshape(draft, frozen(draft, all), {directions, gates, count_of(shape) / gates});
    all = gather(draft, all, listed(draft, Element::int64, cell.gate_order), 1);
    for (int64_t direction = 0; direction < directions; ++direction) {
      weights.emplace_back(fmt::format("{}_l0{}", name, direction == 0 ? "" : "_reverse"),
                           reshape(draft, slice(draft, all, 0, direction, 1), shape));
    }
  };
  add("weight_ih", call.input(1), {call.input(1)->shape[2]});
  add("weight_hh", call.input(2), {hidden});
  if (call.find(3) == nullptr) return weights;
  Term* biases = reshape(draft, call.find(3), {directions, 2, gates * hidden});
  add("bias_ih", slice(draft, biases, 1, 0, 1), {});
  add("bias_hh", slice(draft, biases, 1, 1, 1), {});
  return weights;
}

/// The attributes that say which variant of the cell it is. cuDNN has few of ONNX's.
std::string read_variant(Call& call, const Cell& cell) {
  Names activations;
  if (const Attribute* given = call.attribute("activations")) {
    for (const std::string_view word : given->words) activations.push_back(opcost::fold(word));
  }
  const bool is_relu = cell.op == "rnn" && !activations.empty() && activations[0] == "relu";
  for (size_t i = 0; i < activations.size(); ++i) {
    if (activations[i] != (is_relu ? "relu" : cell.activations[i % cell.activations.size()]))
      call.lack("with other activations than cuDNN's");
  }
  call.ignore({"activation_alpha", "activation_beta"});
  if (call.flag("input_forget")) call.lack("with input_forget");
  if (call.find(7) != nullptr) call.lack("with peepholes");
  if (cell.op == "gru" && !call.flag("linear_before_reset")) call.lack("without linear_before_reset");
  std::string attributes = is_relu ? ", nonlinearity: relu" : "";
  if (call.find(4) != nullptr && call.find(4)->constant == nullptr) {
    call.lack("whose sequence lengths are an input");
  } else if (const auto lengths = call.integers("sequence_lens", 4)) {
    attributes += ", lengths: " + to_string(*lengths);
    if (call.word("direction", "") == "reverse") call.lack("in reverse with sequence lengths");
  }
  return attributes;
}

Terms recurrent(Call& call) {
  Draft& draft = call.draft;
  const Cell& cell = kCells.at(call.type());
  for (size_t index = 0; index < 3; ++index) require_rank(call, index, 3, 3);
  const bool batch_first = call.flag("layout");
  const std::string_view direction = call.word("direction", "forward");
  const int64_t directions = direction == "bidirectional" ? 2 : 1;
  const int64_t hidden = call.input(2)->shape[2];
  call.ignore({"hidden_size"});
  const auto batch_second = [&](Term* term) { return batch_first ? swap_axes(draft, term, 0, 1) : term; };
  const auto in_order = [&](Term* term) {
    return direction == "reverse" ? slice(draft, term, 0, term->shape[0] - 1, term->shape[0], -1) : term;
  };

  Terms inputs = {in_order(batch_second(call.input()))};
  const Shape state = {directions, inputs[0]->shape[1], hidden};
  bool starts_at_zero = true;
  for (size_t index = 5; index < (cell.op == "lstm" ? 7UZ : 6UZ); ++index) {
    inputs.push_back(call.find(index) == nullptr ? filled(draft, inputs[0]->type, state, 0)
                                                 : batch_second(call.find(index)));
    starts_at_zero &= draft.is_all(inputs.back(), 0);
  }
  if (starts_at_zero) inputs.resize(1);
  const std::string attributes =
      fmt::format("hidden_size: {}, bidirectional: {}, bias: {}{}", hidden, directions == 2,
                  call.find(3) != nullptr, read_variant(call, cell));
  Terms outputs = draft.add(cell.op, inputs, attributes, recurrent_weights(call, cell, directions, hidden))
                      ->node->outputs;
  outputs[0] = reshape(draft, in_order(outputs[0]), {outputs[0]->shape[0], state[1], directions, hidden});
  outputs[0] = transpose(draft, outputs[0], batch_first ? Axes{1, 0, 2, 3} : Axes{0, 2, 1, 3});
  std::transform(outputs.begin() + 1, outputs.end(), outputs.begin() + 1, batch_second);
  return outputs;
}

/// [batch, heads, positions, features], from that or from a tensor with the heads side by side.
Term* to_heads(Call& call, size_t index, std::string_view count) {
  require_rank(call, index, 3, 4);
  call.ignore({count});
  Term* x = call.input(index);
  if (x->rank() == 4) return x;
  const int64_t heads = element_count({call.integer(count, {})});
  return swap_axes(call.draft,
                   reshape(call.draft, x, with_axis_replaced(x->shape, 2, {heads, x->shape[2] / heads})), 1,
                   2);
}

/// Back to the rank of the first input.
Term* from_heads(const Call& call, Term* y) {
  if (call.input()->rank() == 4) return y;
  return reshape(call.draft, swap_axes(call.draft, y, 1, 2),
                 {y->shape[0], y->shape[2], y->shape[1] * y->shape[3]});
}

Terms attention_node(Call& call) {
  Draft& draft = call.draft;
  AttentionCall parts{to_heads(call, 0, "q_num_heads"), to_heads(call, 1, "kv_num_heads"),
                      to_heads(call, 2, "kv_num_heads"), call.find(3)};
  const int64_t fresh = parts.k->shape[2];
  if (call.find(4) != nullptr) {
    if (call.input(4)->rank() != 4 || call.input(5)->rank() != 4)
      reject("its past keys and values need four axes");
    parts.k = concat(draft, {call.input(4), parts.k}, 2);
    parts.v = concat(draft, {call.input(5), parts.v}, 2);
  }
  if (parts.mask != nullptr && parts.mask->type == Element::boolean)
    parts.mask = additive_mask(draft, parts.mask, true);
  parts.scale = call.number("scale", 1 / std::sqrt(static_cast<double>(parts.q->shape[3])));
  parts.is_causal = call.flag("is_causal");
  call.ignore({"softmax_precision", "qk_matmul_output_mode"});
  if (call.number("softcap", 0) != 0) call.lack("with softcap");
  if (call.find(6) != nullptr) call.lack("with nonpad_kv_seqlen");
  if (const int64_t past = parts.k->shape[2] - fresh; parts.is_causal && past > 0) {
    // The queries come after the past keys, where opcost's own causal mask starts both at 0.
    Term* mask = additive_mask(
        draft, triangle(draft, {parts.q->shape[2], parts.k->shape[2]}, static_cast<double>(past), false),
        true);
    parts.mask = parts.mask == nullptr ? mask : apply(draft, "add", {parts.mask, mask});
    parts.is_causal = false;
  }
  Term* y = attention(draft, parts);
  return {from_heads(call, y), parts.k, parts.v,
          call.stand_in(3, y->type, with_axis_replaced(y->shape, 3, {parts.k->shape[2]}),
                        "with its scores as an output")};
}

Terms rotary_embedding(Call& call) {
  Draft& draft = call.draft;
  Term* x = to_heads(call, 0, "num_heads");
  const int64_t width = x->shape[3];
  const int64_t asked = call.integer("rotary_embedding_dim", 0);
  const int64_t half = (asked == 0 ? width : asked) / 2;
  if (half < 1 || 2 * half > width) reject("it cannot turn {} of {} features", 2 * half, width);
  const auto angles = [&](size_t index) {
    Term* table =
        call.input(index)->constant == nullptr ? call.input(index) : frozen(draft, call.input(index));
    if (call.find(3) != nullptr) table = gather(draft, table, call.find(3), 0);
    return reshape(draft, table, {table->elements() / (x->shape[2] * half), 1, x->shape[2], half});
  };
  const bool interleaved = call.flag("interleaved");
  Term* a = slice(draft, x, 3, 0, half, interleaved ? 2 : 1);
  Term* b = slice(draft, x, 3, interleaved ? 1 : half, half, interleaved ? 2 : 1);
  Term* cos = angles(1);
  Term* sin = angles(2);
  Terms turned = {apply(draft, "sub", {apply(draft, "mul", {a, cos}), apply(draft, "mul", {b, sin})}),
                  apply(draft, "add", {apply(draft, "mul", {a, sin}), apply(draft, "mul", {b, cos})})};
  if (interleaved) {
    for (Term*& part : turned) part = reshape(draft, part, with_axis_replaced(part->shape, 3, {half, 1}));
    turned = {reshape(draft, concat(draft, turned, 4), with_axis_replaced(x->shape, 3, {2 * half}))};
  }
  turned.push_back(slice(draft, x, 3, 2 * half, width - 2 * half));
  return {from_heads(call, concat(draft, turned, 3))};
}

/// Drops a constant mask that hides nothing or only the future.
void simplify_mask(Draft& draft, AttentionCall& call) {
  const Table* table = draft.evaluator.find(*call.mask->constant);
  if (table == nullptr) {
    draft.notes.insert(
        "A constant attention mask is missing or too large to look at, and is costed as a general one.");
    call.mask = core_of(draft, call.mask);
    return;
  }
  const size_t rank = table->shape.size();
  bool is_open = true;
  bool only_hides = true;
  bool is_causal =
      rank >= 2 && table->shape[rank - 2] == call.q->shape[2] && table->shape[rank - 1] == call.k->shape[2];
  Shape point(rank);
  for (const double value : table->values) {
    is_open &= value == 0;
    only_hides &= value == 0 || value <= kMaskedScore;
    is_causal = is_causal && only_hides && (value == 0) == (point[rank - 1] <= point[rank - 2]);
    advance(point, table->shape);
  }
  call.is_causal |= is_causal && !is_open;
  call.mask =
      is_open || is_causal ? nullptr : core_of(draft, only_hides ? frozen(draft, call.mask) : call.mask);
}

}  // namespace

Term* additive_mask(Draft& draft, Term* condition, bool kept) {
  return apply(draft, "where",
               {condition, filled(draft, Element::fp32, {}, kept ? 0 : -HUGE_VAL),
                filled(draft, Element::fp32, {}, kept ? -HUGE_VAL : 0)});
}

Term* attention(Draft& draft, AttentionCall call) {
  if (call.mask != nullptr && call.mask->constant != nullptr) simplify_mask(draft, call);
  Terms inputs = {call.q, call.k, call.v};
  if (call.mask != nullptr) inputs.push_back(call.mask);
  std::string attributes =
      fmt::format("is_causal: {}, dropout: {}", call.is_causal, float_text(call.dropout));
  // The usual scale reaches the file rounded, perhaps as two square roots in half precision.
  if (std::abs(call.scale * std::sqrt(static_cast<double>(call.q->shape[3])) - 1) > 1e-3)
    attributes += ", scale: " + float_text(call.scale);
  return draft.add("attention", inputs, attributes);
}

std::vector<Translation> sequence_translations() {
  return {
      {"RNN", recurrent, {1, 2, 3}}, {"LSTM", recurrent, {1, 2, 3}},        {"GRU", recurrent, {1, 2, 3}},
      {"Attention", attention_node}, {"RotaryEmbedding", rotary_embedding},
  };
}

}  // namespace opcost::onnx
