#pragma once

#include <optional>
#include <vector>

#include "graph/problem.hpp"

namespace opcost {

/// How our one general kernel walks a problem of pointwise work, reductions or gathers.
///
/// Every tensor lies over one index space, whose axes are either kept or looped. A thread stays at one
/// position of the kept axes, where it holds the narrow values (a channel's mean, say) in registers, and
/// steps through the looped ones, where the wide values are. Reductions are over the looped axes.
struct Space {
  Problem problem;  ///< Decomposed, and with its axes joined.
  Shape shape;
  std::vector<size_t> kept;  ///< Outermost first, like `looped`.
  std::vector<size_t> looped;
  size_t inner = 0;   ///< The axis along which a thread takes several elements at once.
  int64_t lanes = 1;  ///< How many.
  int64_t reductions = 0;
  bool gathers = false;

  /// Whether the last step along the inner axis has fewer elements than lanes.
  [[nodiscard]] bool is_ragged() const { return shape[inner] % lanes != 0; }
  [[nodiscard]] bool inner_is_kept() const { return !kept.empty() && kept.back() == inner; }
  /// The positions along an axis, in steps of `lanes` on the inner one.
  [[nodiscard]] int64_t steps(size_t axis) const {
    return axis == inner ? (shape[axis] + lanes - 1) / lanes : shape[axis];
  }
  [[nodiscard]] int64_t steps(const std::vector<size_t>& axes) const;
  [[nodiscard]] std::vector<size_t> axes() const;
  [[nodiscard]] bool is_wide(TensorId tensor) const;
};

/// The elements in one 16-byte load.
int64_t widest_lanes(const Problem& problem);
/// How many elements along an axis of `shape` every tensor allows a thread to take at once.
int64_t lanes_along(const Problem& problem, const Shape& shape, size_t axis);

/// None for a problem that this kernel cannot do, such as a convolution.
std::optional<Space> space_of(const Problem& problem);

}  // namespace opcost
