#pragma once

#include <vector>

#include "graph/problem.hpp"

namespace opcost {

/// The longest axis that is resized, pooled adaptively or padded with its own elements.
constexpr int64_t kMaxResampledSize = 1 << 20;

struct Tap {
  int64_t position = 0;
  double weight = 1;
};

/// What each output position reads along one axis of a resampling. Slicing, padding, resizing and adaptive
/// pooling are all products of such maps, and their gradients are the transposes.
class AxisMap {
 public:
  AxisMap(const Problem& problem, const Primitive& primitive, size_t axis);

  [[nodiscard]] std::vector<Tap> taps(int64_t position) const;
  [[nodiscard]] bool is_identity() const;

  // Without a table, position p reads (p * step + start) / divisor, where that is whole and within the input.
  int64_t start = 0;
  int64_t step = 1;
  int64_t divisor = 1;
  std::vector<std::vector<Tap>> table;
  int64_t input_size;
  int64_t output_size;

 private:
  void transpose();
};

}  // namespace opcost
