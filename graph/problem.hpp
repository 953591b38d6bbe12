#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "graph/primitive.hpp"

namespace opcost {

/// An internal tensor passes from one primitive to the next and need never reach memory.
enum class Role { input, output, internal };

/// One timeable piece of GPU work: a small graph of primitives, in order.
struct Problem {
  std::vector<TensorType> tensors;
  std::vector<Role> roles;
  std::vector<Primitive> primitives;

  TensorId add(TensorType type, Role role);
  [[nodiscard]] TensorIds with_role(Role role) const;
  /// The primitive that it is known by: the first that is not pointwise, if there is one.
  [[nodiscard]] const Primitive& lead() const;
  /// The input whose place its last output takes, if it adds into one.
  [[nodiscard]] std::optional<TensorId> accumulator() const;
  /// Null for an input.
  [[nodiscard]] const Primitive* producer(TensorId tensor) const;
  [[nodiscard]] const TensorType& input(const Primitive& primitive, size_t index = 0) const;
  [[nodiscard]] const TensorType& output(const Primitive& primitive, size_t index = 0) const;

  /// Twice the multiply-adds of its convolutions, matrix products, attention and recurrent layers.
  [[nodiscard]] double flops() const;
  /// Every input read once and every output written once.
  [[nodiscard]] int64_t bytes() const;
  /// The most terms that are summed into one element.
  [[nodiscard]] int64_t reduction_length() const;
  [[nodiscard]] bool allows_tf32() const;
  /// Whether it hands on or takes opaque bytes, and so must use the same algorithm as the other side.
  [[nodiscard]] bool is_tied() const;
  /// The type that its arithmetic is known by: "tf32", or that of its first floating-point tensor.
  [[nodiscard]] std::string dtype_name() const;
  /// Test values for an input.
  [[nodiscard]] Range range_of(TensorId input) const;

  bool operator==(const Problem&) const = default;
};

/// Readable, canonical text: problems have equal keys exactly when they are the same work.
std::string to_key(const Problem& problem);
Problem parse_key(std::string_view key);

/// For a problem of pointwise work and reductions only, puts the axes in memory order and joins those that
/// every tensor treats as one. No element moves. Other problems are left as they are.
void join_axes(Problem& problem);

/// The same work with composite primitives spelled out.
/// Tensors keep their ids.
Problem decompose(const Problem& problem);

}  // namespace opcost
