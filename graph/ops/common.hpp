// What several families of operators share. Each function that takes a Lowering is differentiable.
#pragma once

#include "graph/error.hpp"
#include "graph/lowering.hpp"
#include "graph/operator.hpp"
#include "graph/window.hpp"

namespace opcost {

// shape.cpp
/// `x` packed in this layout, copied only if it is not already.
TensorId arrange(Lowering& lowering, TensorId x, Layout layout);
/// A view where memory allows it, and else a copy.
TensorId reshape(Lowering& lowering, TensorId x, const Shape& shape);
TensorId permute(Lowering& lowering, TensorId x, const std::vector<size_t>& order);
TensorId swap_axes(Lowering& lowering, TensorId x, size_t a, size_t b);
/// `x` with axes of size 1 put in front.
TensorId at_rank(Lowering& lowering, TensorId x, size_t rank);
/// A vector of one value a channel, seen at the rank of `x`.
TensorId along_channels(Lowering& lowering, TensorId vector, TensorId x);
TensorId expand(Lowering& lowering, TensorId x, const Shape& shape);

// pointwise.cpp
/// A pointwise function of one tensor that has a `_grad` twin.
TensorId activate(Lowering& lowering, const std::string& function, TensorId x,
                  const Attributes& attributes = {});
TensorId scale(Lowering& lowering, TensorId x, double factor);
TensorId shift(Lowering& lowering, TensorId x, double amount);
/// "add", "sub", "mul" or "div", broadcasting.
TensorId combine(Lowering& lowering, const std::string& function, TensorId a, TensorId b);
TensorId dropout(Lowering& lowering, TensorId x, double probability);
/// One step that gives `target`'s gradient: a pointwise function, summed over where `target` was broadcast.
TensorId gradient_step(Lowering& lowering, TensorId target, std::string_view function,
                       const TensorIds& inputs, const Attributes& attributes = {});
/// The gradient, or zeros in its place.
TensorId or_zeros(Lowering& lowering, std::optional<TensorId> gradient, TensorId tensor);

// matrix.cpp, norm.cpp, reduction.cpp, resample.cpp
TensorId matmul(Lowering& lowering, TensorId a, TensorId b);
/// "softmax" or "log_softmax".
TensorId softmax(Lowering& lowering, const std::string& function, TensorId x, size_t axis,
                 bool causal = false);
/// "sum", "mean", "max" or "min", to a shape with size 1 on the reduced axes.
TensorId reduce(Lowering& lowering, const std::string& function, TensorId x, const Shape& kept);
/// One of the primitives of Kind::resample.
TensorId resample(Lowering& lowering, const std::string& primitive, TensorId x, const Shape& shape,
                  Attributes attributes = {});

// attributes.cpp
/// PyTorch's default for weights and biases.
Range initial_range(int64_t fan_in);
Attributes::mapped_type numbers(const Shape& values);
/// Counted from the end where negative.
size_t read_axis(const Value& value, size_t rank);
/// Any number that fp32 holds.
double read_float(const Value& value);
/// One of the attribute's words.
std::string read_word(const Node& node, std::string_view attribute);
/// One value for each of `rank` axes, or one for all.
std::vector<std::reference_wrapper<const Value>> per_axis(const Value& value, size_t rank);
Shape read_sizes(const Value& value, size_t rank, int64_t least = 1);
/// A number or a [before, after] pair.
std::pair<int64_t, int64_t> read_sides(const Value& value);
void require_rank(const Node& node, const Shape& input, size_t least, size_t most, std::string_view axes);
/// Rejects an input that is not batch, channels and one to three spatial axes.
size_t spatial_rank(const Node& node, const Shape& input);
/// From `kernel_size`, `stride` (the kernel where empty), `padding` and, if `dilated`, `dilation`.
Window read_window(const Node& node, const Shape& input, bool dilated);

inline const AttributeSpec kPadding = {"padding", "0", {"same", "valid"}};

}  // namespace opcost
