#include "graph/tensor.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "graph/error.hpp"

namespace opcost {
namespace {

/// `axis_at` gives the axes from the outermost in memory to the innermost.
template <class AxisAt>
Shape strides_in_order(const Shape& shape, AxisAt axis_at) {
  element_count(shape);
  Shape strides(shape.size());
  int64_t stride = 1;
  for (size_t place = shape.size(); place-- > 0;) {
    strides[axis_at(place)] = stride;
    stride *= shape[axis_at(place)];
  }
  return strides;
}

size_t axis_in(Layout layout, size_t rank, size_t place) {
  if (layout == Layout::nchw || place == 0) return place;
  return place + 1 == rank ? 1 : place + 1;
}

}  // namespace

std::vector<size_t> all_axes(size_t rank) {
  std::vector<size_t> axes(rank);
  std::ranges::iota(axes, 0);
  return axes;
}

int64_t size_of(DType dtype) {
  constexpr std::array<int64_t, 7> kBytes = {4, 2, 2, 1, 4, 8, 1};
  return kBytes.at(std::to_underlying(dtype));
}

bool is_floating(DType dtype) { return dtype == DType::fp32 || dtype == DType::fp16 || dtype == DType::bf16; }

int64_t element_count(const Shape& shape) {
  if (shape.size() > kMaxRank) reject("a tensor has {} axes, over the limit of {}", shape.size(), kMaxRank);
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 1) reject("every size must be at least 1, but a shape is {}", to_string(shape));
    if (__builtin_mul_overflow(count, size, &count) || count > kMaxElements)
      reject("shape {} is over the limit of 2^40 elements", to_string(shape));
  }
  return count;
}

std::string to_string(const Shape& shape) {
  std::string text = "[";
  for (const int64_t size : shape)
    text.append(text.size() > 1 ? "," : "").append(fmt::format_int(size).c_str());
  return text + "]";
}

Shape packed_strides(const Shape& shape, Layout layout) {
  return strides_in_order(shape, [&](size_t place) { return axis_in(layout, shape.size(), place); });
}

Shape broadcast(const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  const Shape& other = a.size() >= b.size() ? b : a;
  for (size_t axis = 0; axis < other.size(); ++axis) {
    int64_t& size = result[result.size() - other.size() + axis];
    if (size != other[axis] && size != 1 && other[axis] != 1) {
      reject("shapes {} and {} do not match", to_string(a), to_string(b));
    }
    size = std::max(size, other[axis]);
  }
  return result;
}

Shape with_axis_replaced(Shape shape, size_t axis, const Shape& sizes) {
  shape.insert_range(shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis)), sizes);
  return shape;
}

bool advance(Shape& point, const Shape& shape) {
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (++point[axis] < shape[axis]) return true;
    point[axis] = 0;
  }
  return false;
}

TensorType TensorType::strided(DType dtype, Shape shape, Shape strides) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) strides[axis] = 0;
  }
  return {dtype, std::move(shape), std::move(strides)};
}

TensorType TensorType::packed(DType dtype, const Shape& shape, Layout layout) {
  return strided(dtype, shape, packed_strides(shape, layout));
}

TensorType TensorType::resized(const Shape& other) const {
  const std::vector<size_t> order = axis_order();
  return strided(dtype, other, strides_in_order(other, [&](size_t place) { return order[place]; }));
}

std::optional<TensorType> TensorType::reshaped(const Shape& other) const {
  // From the innermost axes out, the new ones must use up each evenly spaced run of the old ones exactly.
  Shape result(other.size());
  size_t axis = rank();
  int64_t left = 1;
  int64_t stride = 0;
  for (size_t target = other.size(); target-- > 0;) {
    while (left % other[target] != 0) {
      if (axis-- == 0) return std::nullopt;
      if (shape[axis] == 1) continue;
      if (left == 1) stride = strides[axis];
      if (strides[axis] != stride * left) return std::nullopt;
      left *= shape[axis];
    }
    result[target] = stride;
    stride *= other[target];
    left /= other[target];
  }
  return strided(dtype, other, result);
}

TensorType TensorType::permuted(const std::vector<size_t>& order) const {
  TensorType result{dtype, Shape(order.size()), Shape(order.size())};
  for (size_t axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = shape[order[axis]];
    result.strides[axis] = strides[order[axis]];
  }
  return result;
}

int64_t TensorType::span() const { return 1 + offset(shape) - offset(Shape(rank(), 1)); }

int64_t TensorType::offset(const Shape& point) const {
  return std::inner_product(point.begin(), point.end(), strides.begin(), int64_t{0});
}

bool TensorType::is_packed(Layout layout) const {
  int64_t stride = 1;
  for (size_t place = rank(); place-- > 0;) {
    const size_t axis = axis_in(layout, rank(), place);
    if (strides[axis] != (shape[axis] == 1 ? 0 : stride)) return false;
    stride *= shape[axis];
  }
  return true;
}

std::vector<size_t> TensorType::axis_order() const {
  std::vector<size_t> order = all_axes(rank());
  std::ranges::sort(
      order, {}, [&](size_t axis) { return std::pair(shape[axis] == 1 ? INT64_MIN : -strides[axis], axis); });
  return order;
}

}  // namespace opcost
