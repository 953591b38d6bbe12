#include "graph/ops/common.hpp"

#include <cmath>

namespace opcost {
namespace {

/// Far above any real window, and low enough that products of two cannot overflow.
constexpr int64_t kMaxWindow = int64_t{1} << 30;

std::vector<Value> per_axis(const Value& value, size_t rank) {
  const std::vector<Value> given = value.one_or_many();
  if (given.size() == 1 && !given[0].is_list()) return std::vector(rank, given[0]);
  if (given.size() != rank) {
    reject_at(value.line, "'{}' has {} values, but the input has {} spatial axes", value.key, given.size(),
              rank);
  }
  return given;
}

Shape read_sizes(const Value& value, size_t rank) {
  Shape sizes;
  for (const Value& item : per_axis(value, rank)) sizes.push_back(item.integer(1, kMaxWindow));
  return sizes;
}

void read_padding(const Value& value, const Shape& input, Window& window) {
  const std::string word = fold(value.text);
  const std::vector<Value> given = per_axis(word == "valid" ? Value::scalar("0") : value, window.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    if (word == "same") {
      const int64_t size = input[axis + 2];
      const int64_t last_start = (size - 1) / window.stride[axis] * window.stride[axis];
      const int64_t total = std::max<int64_t>(0, last_start + window.extent(axis) - size);
      window.before.push_back(total / 2);
      window.after.push_back(total - total / 2);
      continue;
    }
    const std::vector<Value> sides = given[axis].one_or_many();
    if (given[axis].is_list() && sides.size() != 2)
      given[axis].expected("a number or a [before, after] pair");
    window.before.push_back(sides.front().integer(0, kMaxWindow));
    window.after.push_back(sides.back().integer(0, kMaxWindow));
  }
}

/// `x` seen as another type over the same elements.
TensorId alias(Lowering& lowering, TensorId x, const TensorType& type) {
  const TensorId y = lowering.view(x, type);
  lowering.differentiate(y, x, [&lowering, x](TensorId dy) { return lowering.view(dy, lowering.type(x)); });
  return y;
}

/// `x` with axes of size 1 put in front.
TensorId at_rank(Lowering& lowering, TensorId x, size_t rank) {
  TensorType type = lowering.type(x);
  if (type.rank() == rank) return x;
  type.strides.insert(type.strides.begin(), rank - type.rank(), 0);
  type.shape.insert(type.shape.begin(), rank - type.rank(), 1);
  return alias(lowering, x, type);
}

}  // namespace

TensorId arrange(Lowering& lowering, TensorId x, Layout layout) {
  const TensorType type = lowering.type(x);
  if (type.is_packed(layout)) return x;
  const TensorId y = lowering.emit("copy", {x}, TensorType::packed(type.dtype, type.shape, layout));
  lowering.differentiate(y, x, [](TensorId dy) { return dy; });
  return y;
}

TensorId reshape(Lowering& lowering, TensorId x, const Shape& shape) {
  const TensorType type = lowering.type(x);
  if (type.shape == shape) return x;
  return alias(lowering, arrange(lowering, x, Layout::nchw), TensorType::packed(type.dtype, shape));
}

void differentiate_addend(Lowering& lowering, TensorId sum, TensorId addend) {
  lowering.differentiate(sum, addend, [&lowering, addend](TensorId dy) {
    const TensorType type = lowering.type(addend);
    return type.shape == lowering.type(dy).shape ? dy : lowering.emit("sum", {dy}, type);
  });
}

TensorId add(Lowering& lowering, TensorId a, TensorId b) {
  const Shape shape = broadcast(lowering.type(a).shape, lowering.type(b).shape);
  a = at_rank(lowering, a, shape.size());
  b = at_rank(lowering, b, shape.size());
  // The larger comes first and sets the layout, so that a + b and b + a are one problem.
  if (lowering.type(b).elements() > lowering.type(a).elements()) std::swap(a, b);
  const TensorId sum = lowering.emit("add", {a, b}, lowering.type(a).resized(shape));
  differentiate_addend(lowering, sum, a);
  differentiate_addend(lowering, sum, b);
  return sum;
}

TensorId along_channels(Lowering& lowering, TensorId vector, TensorId x) {
  Shape shape(lowering.type(x).rank(), 1);
  shape[1] = lowering.type(vector).elements();
  return reshape(lowering, vector, shape);
}

Range initial_range(int64_t fan_in) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan_in));
  return {-bound, bound};
}

size_t read_axis(const Node& node, std::string_view attribute, size_t rank) {
  const auto axes = static_cast<int64_t>(rank);
  return (node.attribute(attribute).integer(-axes, axes - 1) + axes) % axes;
}

size_t spatial_rank(const Node& node, const Shape& input) {
  if (input.size() < 3 || input.size() > 5) {
    reject("{} needs an input of batch, channels and 1 to 3 spatial axes, but has {}", node.op->name,
           to_string(input));
  }
  return input.size() - 2;
}

Window read_window(const Node& node, const Shape& input, bool dilated) {
  const size_t rank = spatial_rank(node, input);
  const Value& stride = node.attribute("stride");
  Window window;
  window.kernel = read_sizes(node.attribute("kernel_size"), rank);
  window.stride = stride.text.empty() && !stride.children ? window.kernel : read_sizes(stride, rank);
  window.dilation = dilated ? read_sizes(node.attribute("dilation"), rank) : Shape(rank, 1);
  read_padding(node.attribute("padding"), input, window);
  return window;
}

}  // namespace opcost
