#include "graph/problem.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "graph/attention.hpp"
#include "graph/recurrence.hpp"
#include "graph/window.hpp"

namespace opcost {
namespace {

/// How many terms make one output element, and for a product how many multiply-adds there are in all.
struct Work {
  int64_t terms = 1;
  double multiply_adds = 0;
};

Work work_of(const Problem& problem, const Primitive& primitive) {
  if (primitive.kind() == Kind::pointwise) return {};
  const TensorType& input = problem.input(primitive);
  const TensorType& output = problem.output(primitive);
  const auto outputs = static_cast<double>(output.elements());
  if (is_conv(primitive.kind())) {
    const ConvTensors conv = conv_tensors(primitive);
    const TensorType& w = problem.tensors[conv.w];
    const int64_t fan_in = w.elements() / w.shape[0];
    const double total =
        static_cast<double>(problem.tensors[conv.y].elements()) * static_cast<double>(fan_in);
    return {std::max<int64_t>(1, static_cast<int64_t>(total / outputs)), total};
  }
  if (primitive.kind() == Kind::matmul)
    return {input.shape.back(), outputs * static_cast<double>(input.shape.back())};
  if (primitive.kind() == Kind::attention) {
    const Attention attention(problem, primitive);
    return {std::max(attention.queries, attention.keys) * input.shape.back(), attention.multiply_adds};
  }
  if (primitive.kind() == Kind::recurrent) {
    const Recurrence recurrence(problem, primitive);
    return {recurrence.hidden * recurrence.steps, recurrence.multiply_adds()};
  }
  if (primitive.kind() == Kind::scatter) return {input.shape[0]};
  if (is_pool(primitive.kind())) return {element_count(window_of(problem, primitive).kernel)};
  if (is_reduction(primitive.kind())) return {input.elements() / output.elements()};
  return {};
}

/// How many rows or classes the integers that a primitive reads choose from.
int64_t choices_of(const Problem& problem, const Primitive& primitive) {
  if (primitive.kind() == Kind::lookup) return problem.input(primitive).shape[0];
  if (primitive.kind() == Kind::scatter) return problem.output(primitive).shape[0];
  const TensorType& scores = primitive.is("one_hot") ? problem.output(primitive) : problem.input(primitive);
  return scores.shape.at(static_cast<size_t>(primitive.number("axis")));
}

}  // namespace

TensorId Problem::add(TensorType type, Role role) {
  tensors.push_back(std::move(type));
  roles.push_back(role);
  return tensors.size() - 1;
}

TensorIds Problem::with_role(Role role) const {
  TensorIds found;
  for (TensorId tensor = 0; tensor < roles.size(); ++tensor) {
    if (roles[tensor] == role) found.push_back(tensor);
  }
  return found;
}

const Primitive& Problem::lead() const {
  const auto found = std::ranges::find_if(
      primitives, [](const Primitive& primitive) { return primitive.kind() != Kind::pointwise; });
  return found == primitives.end() ? primitives.front() : *found;
}

std::optional<TensorId> Problem::accumulator() const {
  return primitives.back().is("add_into") ? std::optional(primitives.back().inputs[1]) : std::nullopt;
}

const Primitive* Problem::producer(TensorId tensor) const {
  const auto found = std::ranges::find_if(primitives, [&](const Primitive& primitive) {
    return std::ranges::contains(primitive.outputs, tensor);
  });
  return found == primitives.end() ? nullptr : &*found;
}

const TensorType& Problem::input(const Primitive& primitive, size_t index) const {
  return tensors.at(primitive.inputs.at(index));
}

const TensorType& Problem::output(const Primitive& primitive, size_t index) const {
  return tensors.at(primitive.outputs.at(index));
}

double Problem::flops() const {
  double total = 0;
  for (const Primitive& primitive : primitives) total += 2 * work_of(*this, primitive).multiply_adds;
  return total;
}

int64_t Problem::bytes() const {
  // Of a table, only the rows that are looked up.
  const Primitive& first = primitives[0];
  int64_t total =
      first.kind() == Kind::lookup ? std::min<int64_t>(0, output(first).bytes() - input(first).bytes()) : 0;
  for (TensorId tensor = 0; tensor < tensors.size(); ++tensor) {
    if (roles[tensor] != Role::internal && tensors[tensor].dtype != DType::opaque)
      total += tensors[tensor].bytes();
  }
  return total;
}

int64_t Problem::reduction_length() const {
  const Problem plain = decompose(*this);
  int64_t longest = 1;
  for (const Primitive& primitive : plain.primitives)
    longest = std::max(longest, work_of(plain, primitive).terms);
  return longest;
}

bool Problem::allows_tf32() const {
  return std::ranges::any_of(primitives,
                             [](const Primitive& primitive) { return primitive.number("tf32") != 0; });
}

bool Problem::is_tied() const { return std::ranges::contains(tensors, DType::opaque, &TensorType::dtype); }

std::string Problem::dtype_name() const {
  const auto floating = std::ranges::find_if(tensors, is_floating, &TensorType::dtype);
  return allows_tf32() ? "tf32" : name_of((floating == tensors.end() ? tensors.at(0) : *floating).dtype);
}

Range Problem::range_of(TensorId input) const {
  for (const Primitive& primitive : primitives) {
    const size_t index = std::ranges::find(primitive.inputs, input) - primitive.inputs.begin();
    if (index == primitive.inputs.size()) continue;
    if (primitive.kind() == Kind::recurrent) return Recurrence(*this, primitive).range_of(*this, input);
    if (primitive.kind() == Kind::attention) {
      const Attention attention(*this, primitive);
      const double uniform = std::log(static_cast<double>(attention.keys));
      if (input == attention.log_sums) return {uniform, uniform + 1};
    }
    const std::vector<Range>& ranges = primitive.info->inputs;
    const Range range = ranges.at(std::min(index, ranges.size() - 1));
    return range.low < range.high ? range : Range{0, static_cast<double>(choices_of(*this, primitive))};
  }
  return {};
}

void join_axes(Problem& problem) {
  const bool joinable = std::ranges::all_of(problem.primitives, [](const Primitive& primitive) {
    return primitive.kind() == Kind::pointwise || primitive.kind() == Kind::first ||
           is_reduction(primitive.kind());
  });
  if (!joinable) return;

  // The last of the largest tensors leads, so that a copy's writes are in order.
  const TensorType& lead =
      *std::ranges::max_element(problem.tensors | std::views::reverse, {}, &TensorType::elements);
  std::vector<TensorType> joined;
  joined.reserve(problem.tensors.size());
  for (const TensorType& tensor : problem.tensors) joined.push_back({tensor.dtype, {}, {}});
  for (const size_t axis : lead.axis_order()) {
    if (lead.shape[axis] == 1) continue;
    bool continues = !joined[0].shape.empty();
    for (size_t i = 0; continues && i < joined.size(); ++i) {
      continues = joined[i].strides.back() == problem.tensors[i].strides[axis] * lead.shape[axis];
    }
    for (size_t i = 0; i < joined.size(); ++i) {
      if (!continues) {
        joined[i].shape.push_back(1);
        joined[i].strides.push_back(0);
      }
      joined[i].shape.back() *= problem.tensors[i].shape[axis];
      joined[i].strides.back() = problem.tensors[i].strides[axis];
    }
  }
  if (joined[0].shape.empty()) {
    for (TensorType& tensor : joined) tensor = TensorType::packed(tensor.dtype, {1});
  }
  problem.tensors = std::move(joined);
}

}  // namespace opcost
