// Differentiable building blocks, and attribute readers, that several families of operators share.
#pragma once

#include "graph/error.hpp"
#include "graph/lowering.hpp"
#include "graph/operator.hpp"
#include "graph/window.hpp"

namespace opcost {

/// `x` packed in this layout, copied only if it is not already.
TensorId arrange(Lowering& lowering, TensorId x, Layout layout);
/// A view where memory allows it, and else a copy.
TensorId reshape(Lowering& lowering, TensorId x, const Shape& shape);
/// The broadcasting sum.
TensorId add(Lowering& lowering, TensorId a, TensorId b);
/// Records the gradient of a tensor that was broadcast and added to make `sum`.
void differentiate_addend(Lowering& lowering, TensorId sum, TensorId addend);
/// A vector of one value a channel, seen at the rank of `x`.
TensorId along_channels(Lowering& lowering, TensorId vector, TensorId x);

/// PyTorch's default for weights and biases.
Range initial_range(int64_t fan_in);

/// An axis attribute, counted from the end where negative.
size_t read_axis(const Node& node, std::string_view attribute, size_t rank);
/// Rejects an input that is not batch, channels and one to three spatial axes.
size_t spatial_rank(const Node& node, const Shape& input);
/// From `kernel_size`, `stride` (the kernel where empty), `padding` and, if `dilated`, `dilation`.
Window read_window(const Node& node, const Shape& input, bool dilated);

inline const AttributeSpec kPadding = {"padding", "0", {"same", "valid"}};

}  // namespace opcost
