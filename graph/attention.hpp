#pragma once

#include <optional>

#include "graph/problem.hpp"

namespace opcost {

/// The parts of a fused attention primitive. Tensors are [batch, heads, positions, features].
///
///     attention       q, k, v [, mask] [, seed] -> o [, log_sums]
///     attention_grad  q, k, v [, mask] [, seed], o, do, log_sums -> dq, dk, dv
struct Attention {
  Attention(const Problem& problem, const Primitive& primitive)
      : backward(primitive.info->pass != Pass::forward),
        causal(primitive.number("causal") != 0),
        scale(primitive.number("scale")),
        dropout(primitive.number("dropout")),
        q(primitive.inputs.at(0)),
        k(primitive.inputs.at(1)),
        v(primitive.inputs.at(2)),
        o(backward ? primitive.inputs.rbegin()[2] : primitive.outputs[0]),
        queries(problem.tensors[q].shape[2]),
        keys(problem.tensors[k].shape[2]),
        group(problem.tensors[q].shape[1] / problem.tensors[k].shape[1]) {
    for (size_t i = 3; i < primitive.inputs.size() - (backward ? 3 : 0); ++i) {
      (is_floating(problem.input(primitive, i).dtype) ? mask : seed) = primitive.inputs[i];
    }
    if (backward) o_gradient = primitive.inputs.rbegin()[1];
    if (backward || primitive.outputs.size() > 1)
      log_sums = (backward ? primitive.inputs : primitive.outputs).back();
    // The backward pass works out the scores again, and then four products.
    const auto scores = static_cast<double>(problem.tensors[q].elements()) * static_cast<double>(keys);
    const auto values = static_cast<double>(problem.tensors[o].elements()) * static_cast<double>(keys);
    multiply_adds = backward ? 3 * scores + 2 * values : scores + values;
  }

  bool backward;
  bool causal;
  double scale;
  double dropout;
  TensorId q, k, v, o;
  std::optional<TensorId> mask, seed, o_gradient;
  std::optional<TensorId> log_sums;  ///< For each query, the logarithm of its softmax's denominator.
  int64_t queries;
  int64_t keys;
  int64_t group;  ///< The query heads that share one key and value head.
  double multiply_adds = 0;
};

}  // namespace opcost
