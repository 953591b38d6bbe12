#pragma once

#include <optional>
#include <vector>

#include "graph/problem.hpp"
#include "tuner/cuda/cudnn_descriptor.hpp"

namespace opcost {

/// A problem as cuDNN operations. A tensor's unique id is its id in the problem.
struct CudnnGraph {
  std::vector<Descriptor> operations;
  /// Scalars that are passed by value at launch. Their unique ids follow those of the problem's tensors.
  std::vector<float> constants;
};

/// cuDNN wants a stride for an axis of size 1 too.
Shape strides_without_zeros(const TensorType& type);

/// None for a problem with a primitive that cuDNN's graph API lacks.
std::optional<CudnnGraph> to_cudnn_graph(const Problem& problem);

}  // namespace opcost
