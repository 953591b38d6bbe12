#include "graph/ops/common.hpp"

namespace opcost {
namespace {

/// Up to this many rows, an embedding's gradient is a product with one-hot rows. A scatter would have too
/// many additions queue up on each row.
constexpr int64_t kMostOneHotRows = 512;
/// Kernels carry row numbers as floats.
constexpr int64_t kMostEmbeddings = 1 << 24;

/// `x` in this shape, with its rows or its columns contiguous as the libraries need them.
TensorId as_matrices(Lowering& lowering, TensorId x, const Shape& shape) {
  x = reshape(lowering, x, shape);
  const Shape strides = lowering.type(x).strides;
  return strides.back() <= 1 || strides[strides.size() - 2] <= 1 ? x : arrange(lowering, x, Layout::nchw);
}

TensorId transposed(Lowering& lowering, TensorId matrix) {
  const TensorType type = lowering.type(matrix);
  return lowering.view(
      matrix, type.permuted(type.rank() == 2 ? std::vector<size_t>{1, 0} : std::vector<size_t>{0, 2, 1}));
}

/// Of two matrices or two batches of them, with the bias added in the same step.
TensorId product(Lowering& lowering, TensorId a, TensorId b, std::optional<TensorId> bias = {}) {
  Shape shape = lowering.shape(a);
  shape.back() = lowering.shape(b).back();
  const Attributes attributes = lowering.with_precision(a);
  const TensorId y = lowering.tensor(TensorType::packed(lowering.dtype(a), shape));
  Primitive multiply{&primitive_named("matmul"), {a, b}, {y}, attributes};
  if (bias) {
    multiply.outputs = {lowering.tensor(lowering.type(y).as(DType::fp32))};
    lowering.emit({multiply, {&primitive_named("add"), {multiply.outputs[0], *bias}, {y}, {}}});
  } else {
    lowering.emit({multiply});
  }
  lowering.differentiate(y, a, [=, &lowering](TensorId dy) {
    return lowering.emit("matmul", {dy, transposed(lowering, b)}, lowering.dense(a), attributes);
  });
  lowering.differentiate(y, b, [=, &lowering](TensorId dy) {
    return lowering.emit("matmul", {transposed(lowering, a), dy}, lowering.dense(b), attributes);
  });
  // Rules run in reverse, so this sum comes straight after the step that gives dy, and may be fused with it.
  if (bias) {
    lowering.differentiate(
        y, *bias, [&lowering, bias](TensorId dy) { return gradient_step(lowering, *bias, "copy", {dy}); });
  }
  return y;
}

/// Every row of `x` times one matrix.
TensorId times_matrix(Lowering& lowering, TensorId x, TensorId matrix, std::optional<TensorId> bias = {}) {
  Shape shape = lowering.shape(x);
  const TensorId rows = as_matrices(lowering, x, {element_count(shape) / shape.back(), shape.back()});
  shape.back() = lowering.shape(matrix).back();
  return reshape(lowering, product(lowering, rows, matrix, bias), shape);
}

TensorIds linear(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType input = lowering.type(inputs[0]);
  require_rank(node, input.shape, 1, kMaxRank, "features on its last axis");
  const int64_t outputs = node.attribute("out_features").integer(1);
  const auto parameter = [&](const char* name, const Shape& shape) {
    return lowering.parameter(name, TensorType::packed(input.dtype, shape),
                              initial_range(input.shape.back()));
  };
  const TensorId w = swap_axes(lowering, parameter("weight", {outputs, input.shape.back()}), 0, 1);
  if (!node.attribute("bias").boolean()) return {times_matrix(lowering, inputs[0], w)};
  return {times_matrix(lowering, inputs[0], w, at_rank(lowering, parameter("bias", {outputs}), 2))};
}

TensorIds matmul_node(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  for (const TensorId input : inputs)
    require_rank(node, lowering.shape(input), 2, kMaxRank, "matrices on its last two axes");
  return {matmul(lowering, inputs[0], inputs[1])};
}

/// The row of a packed matrix for each of the indices, as a matrix.
TensorId look_up(Lowering& lowering, TensorId matrix, TensorId indices) {
  const TensorType table = lowering.type(matrix);
  const int64_t count = lowering.elements(indices);
  const int64_t rows = table.shape[0];
  lowering.limit_indices(indices, rows);
  const TensorId ids = reshape(lowering, arrange(lowering, indices, Layout::nchw), {count, 1});
  const TensorId y =
      lowering.emit("embedding", {matrix, ids}, TensorType::packed(table.dtype, {count, table.shape[1]}));
  lowering.differentiate(y, matrix, [=, &lowering](TensorId dy) {
    if (rows > kMostOneHotRows) return lowering.emit("embedding_wgrad", {dy, ids}, table);
    const TensorId chosen =
        lowering.emit("one_hot", {ids}, TensorType::packed(table.dtype, {count, rows}), {{"axis", {1}}});
    return lowering.emit("matmul", {transposed(lowering, chosen), dy}, table);
  });
  return y;
}

TensorIds embedding(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const TensorType table = lowering.given_type({node.attribute("num_embeddings").integer(1, kMostEmbeddings),
                                                node.attribute("embedding_dim").integer(1)});
  const TensorId rows = look_up(lowering, lowering.parameter("weight", table, {-0.5, 0.5}), inputs[0]);
  Shape shape = lowering.shape(inputs[0]);
  shape.push_back(table.shape[1]);
  return {reshape(lowering, rows, shape)};
}

TensorIds index_select(Lowering& lowering, const Node& node, const TensorIds& inputs) {
  const size_t axis = read_axis(node.attribute("dim"), lowering.rank(inputs[0]));
  const TensorId x = arrange(lowering, swap_axes(lowering, inputs[0], 0, axis), Layout::nchw);
  Shape shape = lowering.shape(x);
  if (shape[0] > kMostEmbeddings) reject("axis {} is over the limit of 2^24 elements for index_select", axis);
  const TensorId rows =
      look_up(lowering, reshape(lowering, x, {shape[0], element_count(shape) / shape[0]}), inputs[1]);
  shape[0] = lowering.shape(rows)[0];
  const TensorId y = swap_axes(lowering, reshape(lowering, rows, shape), 0, axis);
  return {reshape(lowering, y, with_axis_replaced(lowering.shape(y), axis, lowering.shape(inputs[1])))};
}

}  // namespace

TensorId matmul(Lowering& lowering, TensorId a, TensorId b) {
  const Shape left = lowering.shape(a);
  const Shape right = lowering.shape(b);
  if (left.back() != right[right.size() - 2])
    reject("matrices {} and {} do not multiply", to_string(left), to_string(right));
  if (right.size() == 2) return times_matrix(lowering, a, as_matrices(lowering, b, right));

  Shape batch = broadcast({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2});
  const auto stacked = [&](TensorId x, const Shape& own) {
    Shape full = batch;
    full.insert(full.end(), own.end() - 2, own.end());
    return as_matrices(lowering, expand(lowering, x, full),
                       {element_count(batch), own[own.size() - 2], own.back()});
  };
  a = stacked(a, left);
  b = stacked(b, right);
  batch.insert(batch.end(), {left[left.size() - 2], right.back()});
  return reshape(lowering, product(lowering, a, b), batch);
}

std::vector<Operator> matrix_operators() {
  return {
      {"linear", linear, {{"out_features"}, flag("bias", true)}, true},
      {"matmul", matmul_node, {}, false, 2, 2},
      {.name = "embedding",
       .lower = embedding,
       .attributes = {{"num_embeddings"}, {"embedding_dim"}},
       .has_weight = true,
       .index_input = 0},
      {.name = "index_select",
       .lower = index_select,
       .attributes = {{"dim"}},
       .least_inputs = 2,
       .most_inputs = 2,
       .index_input = 1},
  };
}

}  // namespace opcost
