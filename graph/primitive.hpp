#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/tensor.hpp"

namespace opcost {

using TensorId = size_t;
using TensorIds = std::vector<TensorId>;

/// `backward` is all of the backward pass, or one piece of work that gives data and weight gradients at once.
enum class Pass { forward, backward_data, backward_weights, backward };
template <>
inline const Names kNames<Pass> = {"forward", "backward_data", "backward_weights", "backward"};

/// The kinds of work that operators lower to. Within a primitive all tensors have the same rank.
enum class Kind {
  conv,           ///< x, w -> y
  conv_dgrad,     ///< dy, w -> dx
  conv_wgrad,     ///< dy, x -> dw
  matmul,         ///< a, b -> c
  max_pool,       ///< x -> y [, position of the maximum in its window]
  max_pool_grad,  ///< dy, position -> dx
  avg_pool,       ///< x -> y
  avg_pool_grad,  ///< dy -> dx
  norm,           ///< x, scale, bias, running mean, running variance -> y, mean, 1/deviation, both updated
  norm_infer,     ///< x, scale, bias, mean, variance -> y
  norm_grad,      ///< dy, x, scale, mean, 1/deviation -> dx, dscale, dbias
  softmax,        ///< x -> y
  softmax_grad,   ///< dy, y -> dx
  sum,            ///< Reductions are over the axes where the output has size 1.
  mean,
  max,
  first,  ///< The element at position 0 of those axes.
  pointwise,
};

/// What a pointwise function sees: up to three inputs, its `value` attribute and the output's offset.
struct Operands {
  double a = 0;
  double b = 0;
  double c = 0;
  double value = 0;
  int64_t offset = 0;
};

struct PrimitiveInfo {
  std::string_view name;
  Kind kind;
  std::string_view op;  ///< With `pass`, what the database files it under.
  Pass pass;
  std::vector<Range> inputs;  ///< For each input, test values that are valid and reach every branch.
  double (*reference)(const Operands&) = nullptr;  ///< Pointwise only.
  std::string_view cuda;                           ///< The same as a CUDA expression over floats.
};

const PrimitiveInfo& primitive_named(std::string_view name);

using Attributes = std::map<std::string, std::vector<double>, std::less<>>;

struct Primitive {
  const PrimitiveInfo* info = nullptr;
  TensorIds inputs;
  TensorIds outputs;
  Attributes attributes;

  [[nodiscard]] Kind kind() const { return info->kind; }
  [[nodiscard]] double number(std::string_view name, double fallback = 0) const;
  /// The attribute's values, or `fallback` where it is left out.
  [[nodiscard]] Shape integers(std::string_view name, const Shape& fallback) const;
};

bool is_conv(Kind kind);
bool is_pool(Kind kind);
bool is_reduction(Kind kind);

}  // namespace opcost
