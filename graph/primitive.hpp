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
/// `update` is the optimizer's.
enum class Pass { forward, backward_data, backward_weights, backward, update };
template <>
inline const Names kNames<Pass> = {"forward", "backward_data", "backward_weights", "backward", "update"};

/// The kinds of work that operators lower to. Brackets mark what may be left out.
enum class Kind {
  conv,        ///< x, w -> y
  conv_dgrad,  ///< dy, w -> dx
  conv_wgrad,  ///< dy, x -> dw
  matmul,      ///< a, b -> c, perhaps with a batch axis in front
  attention,   ///< Forward or backward; see Attention.
  recurrent,   ///< Any pass; see Recurrence.
  scatter,     ///< dy, row numbers -> the sum of dy's rows for each number

  // These read their inputs at positions that they work out from the output's.
  max_pool,        ///< x -> y [, position of the maximum in its window]
  max_pool_grad,   ///< dy, position -> dx
  avg_pool,        ///< x -> y
  avg_pool_grad,   ///< dy -> dx
  resample,        ///< A linear map along each axis, or its transpose; see AxisMap.
  space_to_depth,  ///< Moves the phases of a stride to the channels, which it pads; or moves them back.
  concat,
  lookup,  ///< table, row numbers -> those rows

  sum,  ///< Reductions are over the axes where the output has size 1.
  mean,
  log_sum_exp,
  max,
  first,  ///< The element at position 0 of those axes.
  pointwise,
  composite,  ///< Made of the kinds above; decompose.cpp has each one's inputs, outputs and parts.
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
  std::string name;
  Kind kind;
  std::string op;  ///< With `pass`, what the database files it under.
  Pass pass;
  /// For each input, test values that are valid and reach every branch. Further inputs take the last.
  std::vector<Range> inputs;
  double (*reference)(const Operands&) = nullptr;  ///< Pointwise only.
  std::string_view cuda;                           ///< The same as a CUDA expression over floats.

  /// Whether its result depends on where the output's elements lie, as a dropout mask does.
  [[nodiscard]] bool uses_offset() const { return cuda.contains("offset"); }
};

std::vector<PrimitiveInfo> pointwise_functions();
const PrimitiveInfo& primitive_named(std::string_view name);

using Attributes = std::map<std::string, std::vector<double>, std::less<>>;

struct Primitive {
  const PrimitiveInfo* info = nullptr;
  TensorIds inputs;
  TensorIds outputs;
  Attributes attributes;

  [[nodiscard]] Kind kind() const { return info->kind; }
  [[nodiscard]] bool is(std::string_view name) const { return info->name == name; }
  [[nodiscard]] double number(std::string_view name, double fallback = 0) const;
  /// The attribute's values, or `fallback` where it is left out.
  [[nodiscard]] Shape integers(std::string_view name, const Shape& fallback) const;

  bool operator==(const Primitive&) const = default;
};

bool is_conv(Kind kind);
bool is_pool(Kind kind);
bool is_gather(Kind kind);
bool is_reduction(Kind kind);

}  // namespace opcost
