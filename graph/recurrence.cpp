#include "graph/recurrence.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

namespace opcost {
namespace {

/// Above this many multiply-adds, test data repeats along the batch, so that the reference has few rows to
/// do.
constexpr double kMostDistinctWork = 2e8;

int64_t size_of(const WeightPart& part) { return part.shape.empty() ? 0 : element_count(part.shape); }

}  // namespace

int64_t RecurrentSizes::gates() const {
  if (cell == "lstm") return 4;
  return cell == "gru" ? 3 : 1;
}

std::vector<LayerWeights> RecurrentSizes::weights() const {
  std::vector<LayerWeights> all(layers * directions);
  int64_t end = 0;
  const auto place = [&](WeightPart& part, std::string_view name, int64_t index, const Shape& shape) {
    part = {fmt::format("{}_l{}{}", name, index / directions, index % directions == 0 ? "" : "_reverse"),
            shape, end};
    end += size_of(part);
  };
  const int64_t rows = gates() * hidden;
  for (int64_t i = 0; i < std::ssize(all); ++i) {
    const bool is_first = i < directions;
    if (!is_first || !skips_input)
      place(all[i].input, "weight_ih", i, {rows, is_first ? features : directions * width()});
    place(all[i].recurrent, "weight_hh", i, {rows, width()});
    if (projection > 0) place(all[i].projection, "weight_hr", i, {projection, hidden});
  }
  for (int64_t i = 0; bias && i < std::ssize(all); ++i) {
    place(all[i].input_bias, "bias_ih", i, {rows});
    place(all[i].recurrent_bias, "bias_hh", i, {rows});
  }
  return all;
}

int64_t RecurrentSizes::weight_count() const {
  const LayerWeights last = weights().back();
  int64_t end = 0;
  for (const WeightPart& part : {last.recurrent, last.projection, last.recurrent_bias})
    end = std::max(end, part.offset + size_of(part));
  return end;
}

double RecurrentSizes::multiply_adds() const {
  const int64_t biases = bias ? 2 * gates() * hidden * layers * directions : 0;
  const int64_t positions = lengths.empty() ? steps * batch : std::reduce(lengths.begin(), lengths.end());
  return static_cast<double>(weight_count() - biases) * static_cast<double>(positions);
}

Attributes RecurrentSizes::attributes() const {
  Attributes result;
  const auto put = [&](const char* name, auto value, auto usual) {
    if (value != usual) result[name] = {static_cast<double>(value)};
  };
  put("hidden", hidden, 0);
  put("projection", projection, 0);
  put("layers", layers, 1);
  put("directions", directions, 1);
  put("bias", bias, true);
  put("skips_input", skips_input, false);
  put("dropout", dropout, 0);
  if (!lengths.empty()) result["lengths"].assign(lengths.begin(), lengths.end());
  return result;
}

Recurrence::Recurrence(const Problem& problem, const Primitive& primitive)
    : pass(primitive.info->pass), x(primitive.inputs.at(0)), w(primitive.inputs.at(1)) {
  const auto integer = [&](const char* name, double usual) {
    return static_cast<int64_t>(primitive.number(name, usual));
  };
  const Shape& input = problem.tensors[x].shape;
  static_cast<RecurrentSizes&>(*this) = {primitive.info->op,
                                         input[0],
                                         input[1],
                                         input[2],
                                         integer("hidden", 0),
                                         integer("projection", 0),
                                         integer("layers", 1),
                                         integer("directions", 1),
                                         integer("bias", 1) != 0,
                                         integer("skips_input", 0) != 0,
                                         primitive.number("dropout"),
                                         primitive.integers("lengths", {})};
  const size_t given_states = primitive.number("given_states") == 0 ? 0 : state_count();
  for (size_t i = 2; i < primitive.inputs.size(); ++i) {
    TensorIds& data = states.size() < given_states ? states : gradients;
    (problem.input(primitive, i).dtype == DType::opaque ? opaque : data).push_back(primitive.inputs[i]);
  }
  for (const TensorId output : primitive.outputs)
    (problem.tensors[output].dtype == DType::opaque ? opaque : outputs).push_back(output);
}

Range Recurrence::range_of(const Problem& problem, TensorId input) const {
  // Rounding flips a ReLU that is near zero, and that would swamp its gradient's error. So these stay
  // positive.
  const bool positive = cell == "rnn_relu" && pass != Pass::forward;
  const auto fan_in = static_cast<double>(std::max(features, directions * hidden));
  if (input == w)
    return positive ? Range{-1 / fan_in, 2 / fan_in} : Range{-1 / std::sqrt(fan_in), 1 / std::sqrt(fan_in)};
  Range range{positive && !std::ranges::contains(gradients, input) ? 0.5 : -1, 1};
  if (multiply_adds() > kMostDistinctWork && batch > 1) {
    range.row_stride = problem.tensors[input].strides[1];
    range.rows = batch;
  }
  return range;
}

}  // namespace opcost
