// Attention's reference. It leaves out dropout, whose mask only cuDNN knows.

#include "graph/attention.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/reference/reference.hpp"

namespace opcost {
namespace {

double row_product(const std::vector<double>& a, int64_t a_row, const std::vector<double>& b, int64_t b_row,
                   int64_t width) {
  return std::inner_product(&a[a_row * width], &a[a_row * width] + width, &b[b_row * width], 0.0);
}

}  // namespace

Reference::Values Reference::head_rows(TensorId tensor, int64_t batch, int64_t head, Run rows) {
  return values(tensor, {{batch}, {head}, rows, {.count = problem_.tensors[tensor].shape[3]}});
}

/// Row-major over queries and keys, one of which is a single position.
Reference::Values Reference::scores(const Attention& attention, int64_t batch, int64_t head, Run queries,
                                    Run keys) {
  const int64_t width = problem_.tensors[attention.q].shape[3];
  const Values q = head_rows(attention.q, batch, head, queries);
  const Values k = head_rows(attention.k, batch, head / attention.group, keys);
  Values result = attention.mask ? spread(*attention.mask, {{batch}, {head}, queries, keys})
                                 : Values(queries.count * keys.count);
  for (int64_t i = 0; i < queries.count; ++i) {
    for (int64_t j = 0; j < keys.count; ++j) {
      const bool hidden = attention.causal && keys.start + j > queries.start + i;
      result[i * keys.count + j] += hidden ? -HUGE_VAL : attention.scale * row_product(q, i, k, j, width);
    }
  }
  return result;
}

double Reference::attend(const Primitive& primitive, TensorId output, const Shape& point) {
  const Attention attention(problem_, primitive);
  const Run keys{.count = attention.keys};
  Values weights = scores(attention, point[0], point[1], {point[2]}, keys);
  const double largest = std::ranges::max(weights);
  for (double& weight : weights) weight = std::exp(weight - largest);
  const double total = std::reduce(weights.begin(), weights.end());
  if (output != attention.o) return largest + std::log(total);
  const Values v = values(attention.v, {{point[0]}, {point[1] / attention.group}, keys, {point[3]}});
  return std::inner_product(weights.begin(), weights.end(), v.begin(), 0.0) / total;
}

double Reference::attend_backward(const Primitive& primitive, TensorId output, const Shape& point) {
  const Attention attention(problem_, primitive);
  const bool for_query = output == primitive.outputs[0];
  const Run queries = for_query ? Run{point[2]} : Run{.count = attention.queries};
  const Run keys = for_query ? Run{.count = attention.keys} : Run{point[2]};
  const int64_t heads = for_query ? 1 : attention.group;
  const int64_t batch = point[0];
  const int64_t width = problem_.tensors[attention.v].shape[3];
  double sum = 0;
  for (int64_t head = point[1] * heads; head < (point[1] + 1) * heads; ++head) {
    const Values logits = scores(attention, batch, head, queries, keys);
    const Values log_sums = head_rows(*attention.log_sums, batch, head, queries);
    const Values o = head_rows(attention.o, batch, head, queries);
    const Values d_o = head_rows(*attention.o_gradient, batch, head, queries);
    const Values v = head_rows(attention.v, batch, head / attention.group, keys);
    const bool for_value = output == primitive.outputs[2];
    const Values other =
        for_query
            ? values(attention.k, {{batch}, {head / attention.group}, keys, {point[3]}})
            : values(for_value ? *attention.o_gradient : attention.q, {{batch}, {head}, queries, {point[3]}});
    for (int64_t n = 0; n < std::ssize(logits); ++n) {
      const int64_t i = for_query ? 0 : n;
      const double slope =
          row_product(d_o, i, v, for_query ? n : 0, width) - row_product(d_o, i, o, i, width);
      sum += std::exp(logits[n] - log_sums[i]) * other[n] * (for_value ? 1 : attention.scale * slope);
    }
  }
  return sum;
}

}  // namespace opcost
