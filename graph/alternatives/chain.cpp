#include "graph/alternatives/chain.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace opcost {
namespace {

bool lie_alike(const TensorType& a, const TensorType& b) { return a.as(b.dtype) == b; }

/// The shape of a vector along the innermost axis of `whole`.
Shape innermost_line(const TensorType& whole) {
  Shape line(whole.rank(), 1);
  if (line.empty()) return line;
  const size_t axis = whole.axis_order().back();
  line[axis] = whole.shape[axis];
  return line;
}

/// An operand of pointwise work over `from`, when the same memory is walked as `to`. It may be of full size,
/// a single number, or a vector along the innermost axis.
std::optional<TensorType> seen_along(const TensorType& type, const TensorType& from, const TensorType& to) {
  if (lie_alike(type, from)) return to.as(type.dtype);
  if (type.elements() == 1) return TensorType::packed(type.dtype, Shape(to.rank(), 1));
  const TensorType line = TensorType::packed(type.dtype, innermost_line(to));
  const bool is_line = type == TensorType::packed(type.dtype, innermost_line(from));
  return is_line && line.elements() == type.elements() ? std::optional(line) : std::nullopt;
}

}  // namespace

Chain::Chain(Program& program, const Uses& uses, size_t first)
    : program_(program),
      uses_(uses),
      steps_{first},
      primitives_(program.primitives_of(program.steps[first])) {}

std::optional<size_t> Chain::next_reader(TensorId tensor) const {
  for (const size_t reader : uses_.readers(tensor)) {
    if (!std::ranges::contains(steps_, reader)) return reader;
  }
  return std::nullopt;
}

std::optional<TensorId> Chain::made_here(TensorId tensor) const {
  for (const Primitive& primitive : primitives_) {
    for (const TensorId output : primitive.outputs) {
      if (program_.tensors[output].storage == program_.tensors[tensor].storage) return output;
    }
  }
  return std::nullopt;
}

/// Has pointwise work over `from` go over the same memory as `to`. False, and no change, for any other work.
bool Chain::reshape(std::vector<Primitive>& primitives, const TensorType& from, const TensorType& to) {
  std::vector<Primitive> reshaped = primitives;
  std::map<TensorId, TensorId> views;
  const auto replace = [&](TensorId& tensor) {
    const auto type = seen_along(program_.tensors[tensor].type, from, to);
    if (type && !views.contains(tensor)) views[tensor] = program_.add_view(tensor, *type);
    if (type) tensor = views[tensor];
    return type.has_value();
  };
  for (Primitive& primitive : reshaped) {
    if (primitive.kind() != Kind::pointwise || !std::ranges::all_of(primitive.inputs, replace) ||
        !std::ranges::all_of(primitive.outputs, replace))
      return false;
  }
  primitives = std::move(reshaped);
  return true;
}

std::optional<TensorType> Chain::view_of(const std::vector<Primitive>& primitives, TensorId link) const {
  const Tensor& made = program_.tensors[link];
  for (const Primitive& primitive : primitives) {
    for (const TensorId input : primitive.inputs) {
      const Tensor& read = program_.tensors[input];
      if (read.storage == made.storage && read.type.elements() == made.type.elements()) return read.type;
    }
  }
  return std::nullopt;
}

bool Chain::extend() {
  const TensorId link = primitives_.back().outputs[0];
  const size_t next = next_reader(link).value_or(Uses::kCaller);
  const auto is_forward = [&](size_t step) { return program_.steps[step].pass == Pass::forward; };
  if (next == Uses::kCaller || is_forward(next) != is_forward(steps_[0])) return false;
  for (const Primitive& primitive : primitives_) {
    for (const TensorId output : primitive.outputs) {
      if (next_reader(output).value_or(next) < next) return false;
    }
  }
  std::vector<Primitive> added = program_.primitives_of(program_.steps[next]);
  // Across a reshape or a transposition, whichever side is pointwise takes the other's view.
  TensorType like = program_.tensors[link].type;
  if (const auto read = view_of(added, link); read && *read != like && !reshape(added, *read, like)) {
    if (!reshape(primitives_, like, *read)) return false;
    like = *read;
  }
  const auto seen_alike = [&](TensorId& tensor) {
    const TensorId given = std::exchange(tensor, made_here(tensor).value_or(tensor));
    return program_.tensors[given].type == program_.tensors[tensor].type;
  };
  for (Primitive& primitive : added) {
    if (!std::ranges::all_of(primitive.inputs, seen_alike) ||
        !std::ranges::all_of(primitive.outputs, seen_alike))
      return false;
    if (primitive.kind() == Kind::pointwise && !lie_alike(program_.tensors[primitive.outputs[0]].type, like))
      return false;
  }
  steps_.push_back(next);
  primitives_.append_range(added);
  return true;
}

TensorIds Chain::kept() const {
  TensorIds found;
  for (const Primitive& primitive : primitives_) {
    for (const TensorId input : primitive.inputs) {
      if (made_here(input) && next_reader(input) && !std::ranges::contains(found, input))
        found.push_back(input);
    }
  }
  return found;
}

}  // namespace opcost
