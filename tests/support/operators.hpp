#pragma once

#include <functional>
#include <string>

#include <fmt/format.h>

#include "graph/tensor.hpp"

namespace opcost::test {

using Draw = std::function<int64_t(int64_t least, int64_t most)>;

constexpr int kOperatorKinds = 12;

/// The fields of a valid operator with odd sizes of up to about `size`.
inline std::string odd_operator(int64_t kind, int64_t size, const Draw& draw) {
  const int64_t kernel = draw(1, 3);
  const int64_t dilation = draw(1, 2);
  const int64_t groups = draw(1, 3);
  Shape shape = {draw(2, 3), groups * draw(1, size)};
  for (int64_t axes = draw(1, 3), axis = 0; axis < axes; ++axis)
    shape.push_back(kernel * dilation + draw(0, size / axes));
  const std::string input = to_string(shape);
  const int64_t stride = draw(1, 3);
  const std::string window =
      fmt::format("kernel_size: {}, stride: {}, padding: {}", kernel, stride, draw(0, kernel / 2));
  const int64_t first = draw(0, 1);
  const int64_t second = draw(0, 1);
  const int64_t outputs = draw(1, size);
  const Names forms = {
      fmt::format("conv, {}, dilation: {}, groups: {}, out_channels: {}, bias: {}", window, dilation, groups,
                  groups * outputs, first),
      fmt::format("linear, out_features: {}, bias: {}", outputs, first),
      fmt::format("max_pool, {}, dilation: {}, ceil_mode: {}", window, dilation, first),
      fmt::format("avg_pool, {}, ceil_mode: {}, count_include_pad: {}", window, first, second),
      "global_avg_pool",
      "batch_norm",
      "relu",
      "relu6",
      "flatten",
      "dropout, p: 0.3",
      fmt::format("softmax, dim: {}", draw(0, std::ssize(shape) - 1)),
  };
  if (kind < std::ssize(forms)) return fmt::format("op: {}, input: {}", forms[kind], input);
  Shape other = shape;
  for (int64_t& axis : other) axis = draw(0, 1) == 0 ? 1 : axis;
  return fmt::format("op: add, inputs: [{}, {}]", input,
                     to_string(Shape(other.begin() + first, other.end())));
}

}  // namespace opcost::test
